package dispatcher_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state/history"
)

const groupCopies = `task: backup, databases: user, options: {directory: '\\nas\b', copy_only: true}`

// expectNoMaintenance checks that a server was sent no maintenance statement, not even one that it refused.
func (w *world) expectNoMaintenance(server *simulator.Server) {
	w.Helper()
	if at := slices.IndexFunc(server.Events(), simulator.Event.Maintenance); at >= 0 {
		w.Errorf("%s was sent %s", server.Name(), server.Events()[at].SQL)
	}
}

// expectDatabases checks in which databases, in the order of their names, a statement has succeeded.
func (w *world) expectDatabases(server *simulator.Server, statement, want string) {
	w.Helper()
	var names []string
	for _, e := range finished(server, statement) {
		names = append(names, e.Database)
	}
	slices.Sort(names)
	if got := strings.Join(slices.Compact(names), " "); got != want {
		w.Errorf("%s on %s in %q, want %q", statement, server.Name(), got, want)
	}
}

func standardGroup() []estate.Estate {
	replicas := group(1)
	replicas[0].Server.Edition, replicas[1].Server.Edition = estate.Standard, estate.Standard
	return replicas
}

func TestThePrimaryOfAStandardGroupTakesEveryBackup(t *testing.T) {
	inWorldAt(t, 1, standardGroup(), func(w *world) {
		w.expectFailure(w.alone(1, "copy", groupCopies), "Standard edition", "add the primary")
		for _, keys := range []string{groupCopies, groupFulls, groupLogs, groupDiffs} {
			w.expectOutcomes(w.jobs("backup", keys), succeeded, succeeded)
			w.expectOutcomes(w.alone(1, "alone", keys), succeeded)
		}
		if taken := finished(w.servers[0], "BACKUP"); len(taken) != 4 {
			w.Errorf("the primary took %+v", taken)
		}
		w.expectNoMaintenance(w.servers[1])
	})
}

func TestThePrimaryOfAStandardGroupTakesEveryCheck(t *testing.T) {
	for _, options := range []string{"", "replicas: secondary", "replicas: preferred-backup"} {
		inWorldAt(t, 1, standardGroup(), func(w *world) {
			w.expectFailure(w.alone(1, "check", checksWith(options)), "Standard edition")
			w.expectOutcomes(w.jobs("check", checksWith(options)), succeeded, succeeded)
			w.expectDatabases(w.servers[0], "DBCC CHECKDB", "Shop")
			w.open() // a state that knows nothing of that check
			w.expectOutcomes(w.alone(1, "check", checksWith(options)), succeeded)
			w.expectNoMaintenance(w.servers[1])
		})
	}
}

// distributed gives the global primary A and its secondary B, then the forwarder C and its secondary D.
func distributed() []estate.Estate {
	replicas := append(group(1), group(1)...)
	for i, name := range []string{"C", "D"} {
		far := &replicas[2+i]
		far.Server.Name, far.Databases[0].Group = name, "Far"
		far.Server.Groups = []estate.Group{{Name: "Far", Primary: "C", Replicas: []estate.Replica{{Name: "C", Readable: true}, {Name: "D"}}}}
	}
	for _, e := range replicas {
		e.Server.Groups[0].Distributed = estate.Distributed{Name: "Both", Primary: "AG", Secondary: "Far"}
	}
	return replicas
}

func TestTheFarSideOfADistributedGroupLeavesTheChainAlone(t *testing.T) {
	inWorldAt(t, 1, distributed(), func(w *world) {
		w.expectFailure(w.alone(2, "logs", groupLogs), "distributed availability group")
		w.servers[0].AddFault(estate.Fault{Match: "BACKUP DATABASE", Error: 1205, Times: 1}) // so that the others must wait for it
		for _, keys := range []string{groupFulls, groupLogs, groupDiffs, "task: reindex", fullScan, checksWith("replicas: primary")} {
			w.expectOutcomes(w.jobs("everywhere", keys), succeeded, succeeded, succeeded, succeeded)
		}
		w.expectOutcomes(w.alone(2, "logs", groupLogs), succeeded)
		w.expectDatabases(w.servers[1], "BACKUP LOG", "Shop")
		w.expectNoMaintenance(w.servers[2])
		w.expectNoMaintenance(w.servers[3])
	})
}

func TestAForwarderTakesCopiesAndIfAskedLogBackups(t *testing.T) {
	inWorldAt(t, 1, distributed(), func(w *world) {
		w.expectOutcomes(w.alone(0, "full", groupFulls), succeeded)
		w.expectOutcomes(w.alone(2, "copy", groupCopies), succeeded)
		w.expectDatabases(w.servers[2], "COPY_ONLY", "Shop")
		w.expectOutcomes(w.alone(2, "logs", `task: backup, options: {directory: '\\nas\b', type: log, forwarder_logs: true}`), succeeded)
		w.expectDatabases(w.servers[2], "BACKUP LOG", "Shop")
	})
}

func TestAGeoSecondaryIsNotWrittenTo(t *testing.T) {
	for _, edition := range []string{estate.AzureDatabase, estate.AzureInstance} {
		e := shop(nil, second)
		e.Server.Edition, e.Databases[0].GeoSecondary = edition, true
		inWorld(t, e, func(w *world) {
			for _, keys := range []string{fullScan, "task: reindex", `task: sql, options: {statement: "UPDATE STATISTICS dbo.T1"}`} {
				w.expect(w.start("write", keys), succeeded, history.Counts{Skipped: 1})
			}
			w.expectNoMaintenance(w.server)
			w.expect(w.start("check", checksWith("")), succeeded, history.Counts{Done: 1})
		})
	}
}

func TestAContainedGroupsSystemDatabasesGetLogBackups(t *testing.T) {
	for listener, system := range map[string]string{"": "AG_master AG_msdb Shop", "AG": "Shop master msdb"} {
		e := group(1)[0]
		e.Server.Groups[0].Contained, e.Server.ThroughListener = true, listener
		inWorld(t, e, func(w *world) {
			fulls, logs := w.jobs("full", `task: backup, options: {directory: '\\nas\b'}`), w.jobs("logs", groupLogs)
			w.expectOutcomes(fulls, succeeded)
			w.expectOutcomes(logs, succeeded)
			w.expectDatabases(w.server, `BACKUP LOG [`, system)
			w.expectDatabases(w.server, `\CLUSTER$AG\`, system)
			w.expectOutcomes(w.jobs("diff", groupDiffs+", databases: 'ag:AG'"), succeeded)
			w.expectDatabases(w.server, "DIFFERENTIAL", system)
			w.expectOutcomes(w.jobs("check", checksWith("")), succeeded)
			w.expectDatabases(w.server, "DBCC", "Shop")

			w.server.AddFault(estate.Fault{Match: "master] TO", Error: 3202})
			w.pass(3 * time.Hour)
			w.expectOutcomes(logs, failed)
			w.expectOverdue(w.overdue(fulls, logs), "master: the last log backup")
		})
	}
}

func TestBackupsExpireThroughAContainedGroupsListener(t *testing.T) {
	e := group(1)[0]
	e.Server.Groups[0].Contained, e.Server.ThroughListener = true, "AG"
	inWorld(t, e, func(w *world) {
		for range 2 {
			w.expectOutcomes(w.jobs("full", `task: backup, databases: Shop, options: {directory: '\\nas\b', keep_chains: 1}`), succeeded)
			w.pass(time.Minute)
		}
		if files := w.server.Files(); len(files) != 1 {
			w.Errorf("files: %+v", files)
		}
	})
}

func TestTheDistributorIsASystemDatabase(t *testing.T) {
	e := shop(nil, second)
	e.Databases = append(e.Databases, estate.Database{Name: "Relay", Distributor: new(true)},
		estate.Database{Name: "distribution", Distributor: new(false), Recovery: estate.Simple})
	inWorld(t, e, func(w *world) {
		w.expectOutcomes(w.jobs("full", "task: backup, databases: system"), succeeded)
		w.expectDatabases(w.server, "BACKUP DATABASE", "Relay master model msdb")
		w.expectOutcomes(w.jobs("check", checksWith("")), succeeded)
		w.expectDatabases(w.server, "DBCC", "Shop distribution")
		w.expectOutcomes(w.jobs("logs", groupLogs+", databases: [user, -Shop]"), succeeded)
		w.expectDatabases(w.server, "BACKUP LOG", "Relay") // whose log would grow without
	})
}

func TestAmazonKeepsTheBackupsAndSystemDatabasesOfRDS(t *testing.T) {
	e := shop(nil, second)
	e.Server.AmazonRDS = true
	inWorld(t, e, func(w *world) {
		w.expectFailure(w.jobs("full", "task: backup"), "Amazon RDS")
		w.expectFailure(w.jobs("master", "task: checkdb, databases: master"), "Amazon RDS")
		w.expectNoMaintenance(w.server)
		w.expect(w.start("check", "task: checkdb"), succeeded, history.Counts{Done: 1})
		w.expect(w.start("pattern", "task: checkdb, databases: '%'"), succeeded, history.Counts{Done: 1})
	})
}

func TestAStepReadsNoViewOfTheAvailabilityGroups(t *testing.T) {
	var reads []int
	for _, tables := range [][]int64{{second}, {second, second, second, second}} {
		inWorld(t, replicated(shop(nil, tables...)), func(w *world) {
			w.expect(w.start("stats", fullScan), succeeded, history.Counts{Done: len(tables)})
			reads = append(reads, len(slices.DeleteFunc(w.server.Events(), func(e simulator.Event) bool {
				return !strings.Contains(e.SQL, "sys.availability_")
			})))
		})
	}
	if reads[0] == 0 || reads[0] != reads[1] {
		t.Errorf("%d reads for one table, and %d for four", reads[0], reads[1])
	}
}

func TestAReplicaThatShowsNoBackupsIsGreenOnTheRecord(t *testing.T) {
	inWorldAt(t, 1, standardGroup(), func(w *world) {
		apart := simtest.Start(w.T, standardGroup()[1], simulator.Options{Speed: 1}) // as in a process of its own
		w.servers[1] = apart
		w.aliases.Store(apart.Address(), apart)
		w.expectOutcomes(w.jobs("full", groupFulls), succeeded, succeeded)
	})
}
