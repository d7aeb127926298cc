package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/demo"
	"github.com/maintd/maintd/internal/operate"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/value"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "demo",
		Short:   "Update statistics on a built-in simulated server, one reader against many",
		Example: "  maintd demo",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.demo(cmd.Context()) },
	}
}

func (a *app) demo(ctx context.Context) error {
	d, err := demo.New()
	if err != nil {
		return err
	}
	a.note("Updating the modified statistics of AdventureWorks, 1,000 times its size, with FULLSCAN.")
	a.note("The server is simulated: %d cores, and %d times as fast as real time.", d.Cores(), demo.Speed)
	var timings []demo.Timing
	for _, readers := range d.Readers() {
		a.note("With %s:", terminal.Count(readers, "reader"))
		result, err := a.follow(!terminal.Is(a.errOut), func(show operate.Show) (operate.Result, error) {
			return d.Run(ctx, a.workspace, readers, show)
		})
		if err != nil || result.Empty() || result.Outcome() != history.Succeeded {
			return a.conclude(result, err)
		}
		run := result.Runs[0].Run
		a.note("  %s in %s of real time", terminal.Tally(run), value.Rough(run.Elapsed()))
		timings = append(timings, demo.TimingOf(run, readers))
	}
	return a.print(struct {
		Runs []demo.Timing `json:"runs"`
	}{timings}, func() { a.printTimings(timings) })
}

func (a *app) printTimings(timings []demo.Timing) {
	table := terminal.NewTable("READERS", "TABLES", "SIMULATED TIME", "SPEED-UP")
	for _, t := range timings {
		elapsed := time.Duration(t.SimulatedSeconds) * time.Second
		speedUp := timings[0].SimulatedSeconds / t.SimulatedSeconds
		table.Add(t.Readers, t.Tables, value.Rough(elapsed), fmt.Sprintf("%.1fx", speedUp))
	}
	table.Print(a.out, "")
}
