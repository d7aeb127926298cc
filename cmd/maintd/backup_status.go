package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/maintd/maintd/internal/fleet"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
)

// serverAges is one server's part of `status --backups`.
type serverAges struct {
	Server string `json:"server"`
	// Error says why msdb was not read. Databases then come from maintd's own record.
	Error     string       `json:"error,omitempty"`
	Databases []backup.Age `json:"databases"`
}

func (s serverAges) fails() bool {
	return s.Error != "" || slices.ContainsFunc(s.Databases, func(age backup.Age) bool { return len(age.Overdue) > 0 })
}

func (a *app) backupStatus(ctx context.Context, name string) error {
	selected, all, err := fleet.Reach(ctx, a.workspace, name)
	if err != nil {
		return err
	}
	defer all.Close()
	result := make([]serverAges, len(selected))
	err = a.workspace.WithHistoryIfAny(func(log *history.Log) error {
		var reads sync.WaitGroup
		for i, server := range selected {
			reads.Go(func() { result[i] = readAges(ctx, server, all, log) })
		}
		reads.Wait()
		return nil
	})
	if err != nil {
		return err
	}
	err = a.print(struct {
		Servers []serverAges `json:"servers"`
	}{result}, func() { a.printAges(result) })
	if err == nil && slices.ContainsFunc(result, serverAges.fails) {
		return exitFailed
	}
	return err
}

func readAges(ctx context.Context, server fleet.Contact, all fleet.Fleet, log *history.Log) serverAges {
	limits, err := tasks.MaxAge(server.MaxAge), server.Err
	var ages []backup.Age
	var in tasks.Input
	if err == nil {
		in, err = all.Input(ctx, server, log)
	}
	if err == nil {
		if ages, err = backup.AgesFromServer(ctx, in); err == nil {
			return serverAges{Server: server.Name, Databases: ages}
		}
	}
	if log != nil {
		instance, recordErr := fleet.InstanceOf(*log, server.Name)
		if recordErr == nil {
			ages, recordErr = backup.AgesFromRecord(log, instance, limits, time.Now())
		}
		err = errors.Join(err, recordErr)
	}
	return serverAges{server.Name, err.Error(), append([]backup.Age{}, ages...)}
}

func (a *app) printAges(servers []serverAges) {
	table := terminal.NewTable("SERVER", "DATABASE", "FULL", "DIFF", "LOG", "GOOD CHECK", "STATE")
	for _, s := range servers {
		for _, age := range s.Databases {
			state, reasons := cmp.Or(age.Exempt, "ok"), strings.Join(age.Overdue, "; ")
			if age.Corrupt {
				state = "CORRUPT: " + reasons
			} else if reasons != "" {
				state = "OVERDUE: " + reasons
			}
			table.Add(s.Server, age.Database, terminal.Time(age.Full), terminal.Time(age.Diff), terminal.Time(age.Log), terminal.Time(age.Check), state)
		}
	}
	table.Print(a.out, "")
	for _, s := range servers {
		if s.Error != "" {
			a.complain(s.Server + " was not read, so only maintd's own record of it is shown: " + s.Error)
		}
	}
}
