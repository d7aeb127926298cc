package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/maintd/maintd/internal/fleet"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/recovery/health"
)

func (a *app) backupStatus(ctx context.Context, name string) error {
	servers, err := fleet.Ages(ctx, a.workspace, name)
	if err != nil {
		return err
	}
	err = a.print(struct {
		Servers []fleet.ServerAges `json:"servers"`
	}{servers}, func() { a.printAges(servers) })
	if err == nil && slices.ContainsFunc(servers, fleet.ServerAges.Fails) {
		return exitFailed
	}
	return err
}

func (a *app) printAges(servers []fleet.ServerAges) {
	table := terminal.NewTable("SERVER", "DATABASE", "FULL", "DIFF", "LOG", "GOOD CHECK", "STATE")
	for _, s := range servers {
		for _, age := range s.Databases {
			table.Add(s.Server, age.Database,
				terminal.Time(age.Full), terminal.Time(age.Diff), terminal.Time(age.Log), terminal.Time(age.Check), describeAge(age))
		}
	}
	table.Print(a.out, "")
	for _, s := range servers {
		if s.Error != "" {
			a.complain(s.Server + " was not read, so only maintd's own record of it is shown: " + s.Error)
		}
	}
}

func describeAge(age health.Age) string {
	reasons := strings.Join(age.Overdue, "; ")
	switch {
	case age.Corrupt:
		return "CORRUPT: " + reasons
	case reasons != "":
		return "OVERDUE: " + reasons
	}
	return cmp.Or(age.Exempt, "ok")
}
