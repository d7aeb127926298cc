package operate

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/updatestats"
)

func TestTheWorstRunGivesTheOutcome(t *testing.T) {
	type outcomes = []history.RunOutcome
	for _, c := range []struct {
		runs     outcomes
		problems []string
		want     history.RunOutcome
	}{
		{nil, nil, history.Succeeded},
		{outcomes{history.Succeeded, history.Incomplete}, nil, history.Incomplete},
		{outcomes{history.Incomplete}, []string{"it is already running"}, history.RunFailed},
		{outcomes{history.Incomplete, history.Interrupted}, nil, history.RunFailed},
		{outcomes{history.RunFailed, history.RunAborted}, nil, history.RunAborted},
	} {
		result := Result{Problems: c.problems}
		for _, outcome := range c.runs {
			result.Runs = append(result.Runs, EndedRun{Run: history.Run{Outcome: outcome}})
		}
		if got := result.Outcome(); got != c.want {
			t.Errorf("%v with the problems %q: got %s, want %s", c.runs, c.problems, got, c.want)
		}
	}
}

func TestAPausesScopeIsCheckedOnlyAgainstAUsableConfig(t *testing.T) {
	const usable = `
servers: {a: {dsn: 'sqlserver://a.example.com'}, b: {dsn: 'sqlserver://b.example.com'}}
groups: {both: {servers: [a, b]}}
jobs: {stats: {server: all, task: update-stats}}
`
	for name, c := range map[string]struct {
		config, job, server string
		// want is nil for a refusal.
		want []string
	}{
		"every server":         {usable, "stats", "", []string{""}},
		"a group":              {usable, "", "both", []string{"a", "b"}},
		"a misspelt job":       {usable, "stat", "a", nil},
		"a misspelt server":    {usable, "stats", "c", nil},
		"a config with errors": {usable + "wrong: 1", "stat", "c", []string{"c"}},
	} {
		path := filepath.Join(t.TempDir(), "maintd.yaml")
		if err := os.WriteFile(path, []byte(c.config), 0o600); err != nil {
			t.Fatal(err)
		}
		w := &workspace.Workspace{ConfigFlag: path, Tasks: []tasks.Definition{updatestats.Definition}}
		scope, err := ScopeOf(w, c.job, c.server)
		if c.want == nil {
			if _, refused := errors.AsType[control.UsageError](err); !refused {
				t.Errorf("%s: got %+v and %v, want a usage error", name, scope, err)
			}
		} else if err != nil || scope.job != c.job || !slices.Equal(scope.servers, c.want) {
			t.Errorf("%s: got %+v and %v, want the servers %q", name, scope, err, c.want)
		}
	}
}
