package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/value"
)

const demoSpeed = 100

type demoRun struct {
	Readers          int     `json:"readers"`
	Tables           int     `json:"tables"`
	SimulatedSeconds float64 `json:"simulated_seconds"`
}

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
	e, err := estate.Sample("adventureworks")
	if err != nil {
		return err
	}
	a.note("Updating the modified statistics of AdventureWorks, 1,000 times its size, with FULLSCAN.")
	a.note("The server is simulated: %d cores, and %d times as fast as real time.", e.Server.Cores, demoSpeed)
	var runs []demoRun
	for _, readers := range []int{1, e.Server.Cores} {
		a.note("With %s:", terminal.Count(readers, "reader"))
		run, err := a.demoRun(ctx, e, readers)
		if err != nil {
			return err
		}
		runs = append(runs, demoRun{readers, run.Tables.Done, run.Elapsed().Seconds() * demoSpeed})
	}
	return a.print(struct {
		Runs []demoRun `json:"runs"`
	}{runs}, func() {
		table := terminal.NewTable("READERS", "TABLES", "SIMULATED TIME", "SPEED-UP")
		for _, run := range runs {
			table.Add(run.Readers, run.Tables, value.Rough(time.Duration(run.SimulatedSeconds)*time.Second), fmt.Sprintf("%.1fx", runs[0].SimulatedSeconds/run.SimulatedSeconds))
		}
		table.Print(a.out, "")
	})
}

// demoRun maintains a fresh server from a state directory of its own.
func (a *app) demoRun(ctx context.Context, e estate.Estate, readers int) (history.Run, error) {
	e.Server.Name = "DEMO"
	server, err := listen(e, simulator.Options{Speed: demoSpeed}, "127.0.0.1:0")
	if err != nil {
		return history.Run{}, err
	}
	defer server.Close()
	dir, err := os.MkdirTemp("", "maintd")
	if err != nil {
		return history.Run{}, err
	}
	defer os.RemoveAll(dir)

	apart := &app{out: a.out, errOut: a.errOut, json: a.json, workspace: a.workspace.Scratch(dir)}
	req := config.Request{DSN: server.DSN(), AdHoc: config.AdHoc{Task: "update-stats", Set: []string{"sample=full"}, Readers: readers}}
	var result runResult
	err = apart.withOwner(ctx, func(owner *control.Client) (err error) {
		result, err = apart.follow(!terminal.Is(a.errOut), func(report func(control.Report)) error {
			return owner.Run(ctx, control.RunRequest{Request: req}, false, report)
		})
		return err
	})
	if err != nil || len(result.Runs) == 0 || result.Runs[0].Outcome != history.Succeeded {
		return history.Run{}, apart.conclude(result, err)
	}
	run := result.Runs[0].Run
	a.note("  %s in %s of real time", terminal.Tally(run), value.Rough(run.Elapsed()))
	return run, nil
}
