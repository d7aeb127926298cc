package monitor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
)

// Sweeper ends the sessions that runs have left on servers.
type Sweeper struct {
	Log       history.Log
	Dialer    sqlserver.Dialer
	Directory *identity.Directory
}

// Predecessors says whose sessions to end before, or after, a run's own work.
type Predecessors struct {
	Server   config.Server
	Instance string
	// Task, unless it is empty, leaves out the runs of other tasks.
	Task   string
	Ending sqlserver.Ending
	// Warn hears of sessions that cannot be seen or killed.
	Warn func(string)
}

// SweepPredecessors ends the sessions that ended runs may have left on an instance. It goes
// on past those that still roll back at the Ending's time, and reports the last of them.
func (s Sweeper) SweepPredecessors(ctx context.Context, which Predecessors) error {
	marks, err := s.Log.MarksLeft()
	if err != nil {
		return err
	}
	var rollingBack error
	for _, mark := range marks {
		if mark.Instance != which.Instance || which.Task != "" && mark.Task != which.Task {
			continue
		}
		err := s.Sweep(ctx, which.Server, mark, which.Ending)
		switch {
		case errors.Is(err, sqlserver.ErrNotEnded):
			rollingBack = fmt.Errorf("run %d: %w", mark.Run, err)
			continue
		case errors.Is(err, sqlserver.ErrBlind), errors.Is(err, sqlserver.ErrUnkillable):
			which.Warn(fmt.Sprintf("run %d may have left a session on the server: %v", mark.Run, err))
		case err != nil:
			return err
		}
		if err := s.Log.ForgetMark(mark); err != nil {
			return err
		}
	}
	return rollingBack
}

// Sweep returns when no session with a mark is left on a server. It has
// connections of its own, since it kills all that bear the mark.
func (s Sweeper) Sweep(ctx context.Context, server config.Server, mark history.Mark, ending sqlserver.Ending) error {
	defer ending.Report(nil)
	pool, err := server.Pool(s.Dialer)
	if err != nil {
		return err
	}
	defer pool.Close()
	pool.WillRetry()
	facts, err := pool.Server(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	if instance := s.Directory.Instance(pool.Address(), facts); instance != s.Directory.Current(mark.Instance) {
		return fmt.Errorf("run %d was on %s, but %s is %s", mark.Run, mark.Instance, pool.Address(), instance)
	}
	databases, err := s.scopes(facts, mark.Run)
	if err != nil {
		return err
	}
	var blind error
	for _, database := range databases {
		err := pool.EndAll(ctx, database, mark.Token, ending)
		azureMaster := database == "" && facts.Edition == sqlserver.AzureDatabase // which shows no sessions, and runs no steps
		switch {
		case err == nil, sqlserver.Has(err, sqlserver.CannotOpenDatabase):
		case !errors.Is(err, sqlserver.ErrBlind):
			return err
		case !azureMaster:
			blind = err
		}
	}
	return blind
}

// scopes lists the databases from which a run's sessions can be seen. Azure SQL Database shows one's at a time.
func (s Sweeper) scopes(facts sqlserver.Server, run int64) ([]string, error) {
	databases := []string{""}
	if facts.Edition != sqlserver.AzureDatabase {
		return databases, nil
	}
	_, tables, err := s.Log.Sum(run, history.Deferred)
	for _, t := range tables {
		unfinished := t.Left || t.Outcome == history.Failed
		if unfinished && !slices.Contains(databases, t.Database) {
			databases = append(databases, t.Database)
		}
	}
	return databases, err
}
