package main

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/demo"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
)

type simulatorFlags struct {
	estate, listen, journal string
	speed                   float64
}

func (a *app) simulatorCommand() *cobra.Command {
	var f simulatorFlags
	cmd := &cobra.Command{
		Use:     "simulator",
		Short:   "Serve a simulated SQL Server to try maintd on",
		Long:    "Print a DSN as the first line, and serve until interrupted.",
		Example: "  maintd simulator --estate adventureworks --listen 127.0.0.1:14330 --speed 100",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.simulate(cmd.Context(), f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.estate, "estate", "adventureworks",
		"an estate `FILE`, or one built in: "+strings.Join(estate.Samples(), ", "))
	flags.StringVar(&f.listen, "listen", "127.0.0.1:0", "the `ADDRESS` to listen on")
	flags.StringVar(&f.journal, "journal", "", "write a line of JSON for each login and statement to this `FILE`")
	flags.Float64Var(&f.speed, "speed", 1, "simulated seconds per real second")
	return cmd
}

func (a *app) simulate(ctx context.Context, f simulatorFlags) error {
	if !(f.speed > 0 && f.speed <= 1e6) {
		return usagef("--speed must be above 0, and at most 1000000")
	}
	e, err := demo.LoadEstate(f.estate)
	if err != nil {
		return control.Usage(err)
	}
	options := simulator.Options{Speed: f.speed}
	if f.journal != "" {
		journal, err := os.Create(f.journal)
		if err != nil {
			return control.Usage(err)
		}
		defer journal.Close()
		options.Journal = journal
	}
	server, err := demo.Listen(e, options, f.listen)
	if err != nil {
		return err
	}
	a.line("%s", server.DSN())
	a.note("Simulating %s at %gx; Ctrl-C stops it.", server.Name(), f.speed)
	<-ctx.Done()
	return server.Close()
}
