package starter

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
	"github.com/maintd/maintd/tasks/checkdb"
	"github.com/maintd/maintd/tasks/reindex"
	"github.com/maintd/maintd/tasks/updatestats"
)

var definitions = []tasks.Definition{updatestats.Definition, reindex.Definition, backup.Definition, checkdb.Definition}

func TestProposals(t *testing.T) {
	const upkeep, everything = "stats indexes check", "stats indexes check full diff logs"
	edition := func(name string) func(*estate.Estate) { return func(e *estate.Estate) { e.Server.Edition = name } }
	asItIs := func(*estate.Estate) {}
	noSysadmin := func(e *estate.Estate) { e.Server.Denied = []string{"CONTROL SERVER"} }
	blind := func(e *estate.Estate) { e.Server.Denied = []string{"VIEW ANY DEFINITION"} }
	const full = `BACKUP DATABASE Shop TO DISK = N'E:\x.bak'`
	t.Setenv(config.PasswordVariable, simulator.Password)
	for _, test := range []struct {
		name                  string
		edit                  func(*estate.Estate)
		before, enabled, says string
	}{
		{"Enterprise", asItIs, "", everything, "keep: 14d"},
		{"Standard", edition(estate.Standard), "", everything, "cannot rebuild online"},
		{"Express", edition(estate.Express), "", everything, "max_readers: 2"},
		{"Azure SQL Database", edition(estate.AzureDatabase), "", upkeep, "Azure takes"},
		{"Managed Instance", edition(estate.AzureInstance), "", upkeep, "Azure takes"},
		{"Amazon RDS", func(e *estate.Estate) { e.Server.AmazonRDS = true }, "", upkeep, "Amazon RDS takes"},
		{"simple recovery", func(e *estate.Estate) { e.Databases[0].Recovery = "simple" }, "", upkeep + " full diff", "No database needs log backups"},
		{"no sysadmin", noSysadmin, "", everything, "folder: ''"},
		{"another tool", func(e *estate.Estate) { e.Databases[0].Name = "a\nb: c" }, "BACKUP DATABASE [a\nb: c] TO DISK = N'E:\\x.bak'", upkeep, "another tool took a full backup"},
		{"another tool's full, unlisted", func(e *estate.Estate) { noSysadmin(e); e.Databases[0].Recovery = "simple" }, full, upkeep, "a full backup that msdb does not show"},
		{"another tool's log, unlisted", noSysadmin, full + `; BACKUP LOG Shop TO DISK = N'E:\x.trn'`, upkeep, "a log backup that msdb does not show"},
		{"hidden bases", blind, "", upkeep, "lacks VIEW ANY DEFINITION"},
		{"someone's copy", asItIs, `BACKUP DATABASE Shop TO DISK = N'E:\x.bak' WITH COPY_ONLY`, everything, ""},
		{"availability group", func(e *estate.Estate) {
			e.Server.Name, e.Databases[0].Group = `1A\Sales`, "G"
			e.Server.Groups = []estate.Group{{Name: "G", Primary: `1A\Sales`, Replicas: []estate.Replica{{Name: `1A\Sales`}, {Name: "B"}}}}
		}, "", upkeep, "server: all"},
	} {
		t.Run(test.name, func(t *testing.T) {
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			e := simtest.Shop(2000)
			test.edit(&e)
			server := simtest.Start(t, e, simulator.Options{Speed: 1e6})
			if test.before != "" {
				_, err := simtest.Open(t, server.DSN(), server).Exec(test.before)
				must(err)
			}
			if strings.HasSuffix(test.name, "unlisted") {
				server.PruneBackupHistory(server.Now().Add(time.Hour))
			}
			target, err := config.ServerAt(server.DSN())
			must(err)
			pool := sqlserver.NewPool(target.DSN, server)
			defer pool.Close()
			proposal, err := Propose(t.Context(), pool, target)
			must(err)
			c, err := config.Parse(config.Source{Path: "maintd.yaml", Text: []byte(proposal.Text)}, definitions)
			must(err)

			var enabled []string
			for _, job := range slices.DeleteFunc(c.Jobs, func(j config.Job) bool { return !j.Enabled }) {
				enabled = append(enabled, job.Name)
				preview, err := planner.PreviewJob(t.Context(), job, planner.PreviewOptions{Dialer: server, Measure: true})
				if must(err); len(preview.Tables) == 0 || len(preview.Problems) > 0 || slices.ContainsFunc(preview.Skips, func(s planner.PlannedSkip) bool { return s.Fails }) {
					t.Errorf("%s would do nothing, or fail: %+v", job.Name, preview)
				}
			}
			if strings.Join(enabled, " ") != test.enabled || len(c.Warnings) > 0 ||
				!strings.Contains(proposal.Text, test.says) || strings.Contains(proposal.Text, simulator.Password) {
				t.Errorf("enabled %q, warnings %q:\n%s", enabled, c.Warnings, proposal.Text)
			}
		})
	}
}
