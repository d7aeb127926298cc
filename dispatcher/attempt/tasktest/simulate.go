package tasktest

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

// Simulate runs a test on a fake clock, with a driver on a simulator of its own.
func Simulate(t *testing.T, e estate.Estate, test func(*testing.T, *Driver, *simulator.Server)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := simtest.Start(t, e, simulator.Options{})
		test(t, Connect(t, server.DSN(), server), server)
	})
}

// Servers lists each version in each edition, and early builds that lack options.
func Servers() map[string]estate.Server {
	servers := map[string]estate.Server{
		"2016-rtm":                  {Version: 2016, Build: 1601},
		"2017-rtm":                  {Version: 2017, Build: 1000},
		estate.AzureDatabase:        {Edition: estate.AzureDatabase},
		estate.AzureInstance:        {Edition: estate.AzureInstance},
		"azure-instance-continuous": {Edition: estate.AzureInstance, Continuous: true},
	}
	for _, version := range []int{2016, 2017, 2019, 2022, 2025} {
		for _, edition := range []string{estate.Enterprise, estate.Standard, estate.Express} {
			servers[fmt.Sprint(version, "-", edition)] = estate.Server{Version: version, Edition: edition}
		}
	}
	return servers
}

//go:embed kinds.json
var kinds []byte

// Kinds is an estate whose database Shop has a modified table for each kind of
// index, and each state that limits work on one. Names pick some of the tables.
func Kinds(t testing.TB, server estate.Server, names ...string) estate.Estate {
	t.Helper()
	e, err := estate.Parse(kinds)
	if err != nil {
		t.Fatal(err)
	}
	e.Server = server
	shop := &e.Databases[0]
	shop.Tables = slices.DeleteFunc(shop.Tables, func(table estate.Table) bool {
		tooNew := table.Name == "Ordered" && server.Version != 0 && server.Version < 2022
		return tooNew || len(names) > 0 && !slices.Contains(names, table.Name)
	})
	for i := range shop.Tables {
		shop.Tables[i].Rows, shop.Tables[i].Modified, shop.Tables[i].ColumnStatistics = 100_000, 20_000, 1
	}
	return e
}

// Refused lists the statements of any kind that a simulator answered with an error.
func Refused(server *simulator.Server) []simulator.Event {
	return slices.DeleteFunc(slices.Clone(server.Events()), func(e simulator.Event) bool { return e.Outcome != "error" })
}

// Skipped lists a run's skips and skipped steps, each as "table target: reason".
func (r Report) Skipped() (lines []string) {
	for _, skip := range r.Skips {
		lines = append(lines, fmt.Sprintf("%s %s: %s", skip.Table, skip.Target, skip.Reason))
	}
	for _, a := range r.Attempts {
		if a.Skipped != "" {
			lines = append(lines, fmt.Sprintf("%s %s: %s", a.Table, a.Step.Target, a.Skipped))
		}
	}
	return lines
}

// Expect fails the test unless each line holds the text at its place, and there are no more.
func Expect(t testing.TB, lines []string, texts ...string) {
	t.Helper()
	if !slices.EqualFunc(lines, texts, strings.Contains) {
		t.Errorf("got\n  %s\nwant\n  %s", strings.Join(lines, "\n  "), strings.Join(texts, "\n  "))
	}
}

// OnReplicaB puts an estate's first database into the group AG, and makes its
// server the replica B. The primary is A or B, or empty while the group is resolving.
func OnReplicaB(e estate.Estate, primary string) estate.Estate {
	e.Server.Name, e.Databases[0].Group = "B", "AG"
	e.Server.Groups = []estate.Group{{Name: "AG", Primary: primary, Replicas: []estate.Replica{{Name: "A"}, {Name: "B"}}}}
	return e
}
