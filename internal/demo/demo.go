// Package demo lets a user try maintd on a simulated server.
package demo

import (
	"context"
	"os"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/operate"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/state/history"
)

// Speed is how many simulated seconds pass in a real one.
const Speed = 100

// Demo updates the statistics of AdventureWorks, with one reader and with many.
type Demo struct{ estate estate.Estate }

// New loads the demo's estate.
func New() (Demo, error) {
	e, err := estate.Sample("adventureworks")
	e.Server.Name = "DEMO"
	return Demo{e}, err
}

// Cores is how many the simulated server has.
func (d Demo) Cores() int { return d.estate.Server.Cores }

// Readers are the limits to compare.
func (d Demo) Readers() []int { return []int{1, d.Cores()} }

// Run maintains a fresh server from a state directory of its own.
func (d Demo) Run(ctx context.Context, w *workspace.Workspace, readers int, show operate.Show) (operate.Result, error) {
	server, err := Listen(d.estate, simulator.Options{Speed: Speed}, "127.0.0.1:0")
	if err != nil {
		return operate.Result{}, err
	}
	defer server.Close()
	dir, err := os.MkdirTemp("", "maintd")
	if err != nil {
		return operate.Result{}, err
	}
	defer os.RemoveAll(dir)

	job := config.AdHoc{Task: "update-stats", Set: []string{"sample=full"}, Readers: readers}
	req := control.RunRequest{Request: config.Request{DSN: server.DSN(), AdHoc: job}}
	var result operate.Result
	err = operate.With(ctx, w.Scratch(dir), func(o *operate.Operator) (err error) {
		result, err = o.Run(ctx, req, false, show)
		return err
	})
	return result, err
}

// Timing is how long one of the demo's runs took.
type Timing struct {
	Readers          int     `json:"readers"`
	Tables           int     `json:"tables"`
	SimulatedSeconds float64 `json:"simulated_seconds"`
}

// TimingOf converts a run's real time to the simulated server's.
func TimingOf(run history.Run, readers int) Timing {
	return Timing{Readers: readers, Tables: run.Tables.Done, SimulatedSeconds: run.Elapsed().Seconds() * Speed}
}
