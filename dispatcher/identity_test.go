package dispatcher_test

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/tasks"
)

const (
	keptFulls = "task: backup, databases: Shop, options: {keep_chains: 1}"
	checks    = "task: checkdb, databases: Shop"
)

// clones are two servers called TWIN.
func clones(pages ...int64) []estate.Estate {
	e := shop(nil, pages...)
	e.Server.Name = "TWIN"
	return []estate.Estate{e, e}
}

// lead makes the address of that name lead to a server, and returns its DSN.
func (w *world) lead(name string, to *simulator.Server) string {
	address := fmt.Sprint("127.0.0.2:", 1+crc32.ChecksumIEEE([]byte(name))%65535)
	w.aliases.Store(address, to)
	return strings.Replace(to.DSN(), to.Address(), address, 1)
}

// at reads a job whose config has only the server at that address.
func (w *world) at(address string, server *simulator.Server, name, keys string) []config.Job {
	return w.config(fmt.Sprintf("servers: {%s: {dsn: '%s', %s}}\njobs: {%s: {server: %[1]s, %[5]s}}", address, w.lead(address, server), w.limits, name, keys))
}

func (w *world) instanceAt(address string, server *simulator.Server) string {
	w.Helper()
	return w.expectOutcomes(w.at(address, server, "full", keptFulls), succeeded)[0].Instance
}

func restart(server *simulator.Server) {
	server.GoAway()
	server.ComeBack()
}

func (w *world) backupsOn(instance string) int {
	kept, err := recovery.NewCatalog(w.store).Kept(recovery.Key{Instance: instance, Database: "Shop"})
	w.must(err)
	return len(kept)
}

func TestClonesAreBothBackedUpAndKeepTheirOwnRecords(t *testing.T) {
	inWorldAt(t, 1, clones(second), func(w *world) {
		fulls, checks := w.jobs("full", keptFulls), w.jobs("check", checks)
		records := w.expectOutcomes(fulls, succeeded, succeeded)
		if instances := []string{records[0].Instance, records[1].Instance}; !slices.Contains(instances, "TWIN") || !slices.Contains(instances, "TWIN#2") {
			w.Fatal(instances)
		}
		w.server.ChangeTable("Shop", "dbo.T1", func(t *estate.Table) { t.Inconsistent = true })
		w.expectOutcomes(checks[:1], failed)
		w.expectOutcomes(checks[1:], succeeded)
		restart(w.servers[0])
		restart(w.servers[1])
		w.restart()
		w.expectOutcomes(fulls, succeeded, succeeded)
		if corrupt, sound := len(w.servers[0].Files()), len(w.servers[1].Files()); corrupt != 2 || sound != 1 {
			w.Errorf("the corrupt server has %d backups left, and the sound one %d", corrupt, sound)
		}
	})
}

func TestTwoNamesOfOneServerShareItsLimits(t *testing.T) {
	inWorldAt(t, 1, clones(10*second, 10*second, 10*second)[:1], func(w *world) {
		w.limits = "max_readers: 1"
		const always = "task: update-stats, options: {sample: full, only_modified: false}"
		first := w.startAs(dispatcher.Request{Job: w.at("name", w.server, "one", always)[0], Trigger: dispatcher.Manual})
		simtest.AwaitStarts(w, w.server, 1)
		restart(w.server) // so that only the other run's connection can show who it is
		other := w.expectOutcomes(w.at("alias", w.server, "other", always), succeeded)[0]
		if most := simtest.Overlap(w, w.server.Events()); first.Wait().Outcome != succeeded || most != 1 || other.Instance != "TWIN" {
			w.Errorf("%d statements at once, on %s", most, other.Instance)
		}
	})
}

func TestAnAddressIsTakenForAnotherServerUntilItIsShownToBeTheSame(t *testing.T) {
	inWorldAt(t, 1, clones(second), func(w *world) {
		original, clone := w.servers[0], w.servers[1]
		got := []string{w.instanceAt("name", original), w.instanceAt("alias", original), w.instanceAt("clone", clone)}
		restart(original)
		got = append(got, w.instanceAt("new", original))
		if w.backupsOn("TWIN#3") != 1 {
			w.Error("an address that is not proved has no records of its own")
		}
		got = append(got, w.instanceAt("name", original), w.instanceAt("new", original), w.instanceAt("clone", clone))
		if want := "TWIN TWIN TWIN#2 TWIN#3 TWIN TWIN TWIN#2"; strings.Join(got, " ") != want {
			w.Errorf("the instances were %s, want %s", got, want)
		}
		if w.backupsOn("TWIN#3") != 0 || len(original.Files()) != 1 {
			w.Errorf("the records were not joined, so these files stay: %+v", original.Files())
		}
	})
}

func TestAContainedGroupKeepsItsRecordsApartFromThoseOfItsInstance(t *testing.T) {
	e := group(1)[0]
	e.Server.Groups[0].Contained = true
	inWorld(t, e, func(w *world) {
		instanceAt := func(address string) string {
			return w.expectOutcomes(w.at(address, w.server, "check", "task: checkdb, databases: Shop"), succeeded)[0].Instance
		}
		instance := instanceAt("instance")
		w.server.Change(func(s *estate.Server) { s.ThroughListener = "AG" })
		if instanceAt("listener") == instance {
			w.Errorf("two masters have their records under %s", instance)
		}
	})
}

func TestAnAliasThatComesToLeadToACloneLosesTheRecords(t *testing.T) {
	inWorldAt(t, 1, clones(second), func(w *world) {
		jobs := w.config(fmt.Sprintf("servers: {name: {dsn: '%s'}, alias: {dsn: '%s'}}\njobs: {full: {server: all, %s}}",
			w.lead("name", w.server), w.lead("alias", w.server), keptFulls))
		slices.SortFunc(jobs, func(a, b config.Job) int { return strings.Compare(b.Server.Name, a.Server.Name) })
		w.expectOutcomes(jobs[:1], succeeded)
		before := w.expectOutcomes(jobs[1:], succeeded)[0].Instance
		w.lead("alias", w.servers[1])
		if after := w.expectOutcomes(jobs[1:], succeeded)[0].Instance; before != "TWIN" || after != "TWIN#2" || w.backupsOn("TWIN") != 1 {
			w.Errorf("the alias was %s, and is %s", before, after)
		}
	})
}

// asInFormat1 leaves the state as the first release would have: with every server under its name.
func (w *world) asInFormat1() {
	w.must(w.store.Write(func(tx *state.Tx) error {
		if _, err := tx.Exec("DELETE FROM facts WHERE kind LIKE 'identity%' OR kind = 'coverage'"); err != nil {
			return err
		}
		return identity.Merge(tx, "TWIN#2", "TWIN")
	}))
	w.restart()
}

func TestRecordsOfFormat1StayWithTheirServerThoughACloneComesFirst(t *testing.T) {
	inWorldAt(t, 1, clones(second), func(w *world) {
		fulls := w.jobs("full", keptFulls)
		w.expectOutcomes(fulls[:1], succeeded)
		w.asInFormat1()
		clone, original := w.expectOutcomes(fulls[1:], succeeded)[0], w.expectOutcomes(fulls[:1], succeeded)[0]
		if clone.Instance != "TWIN#2" || original.Instance != "TWIN" || len(w.server.Files()) != 1 {
			w.Errorf("the clone is %s, and the original is %s with %+v", clone.Instance, original.Instance, w.server.Files())
		}
	})
}

func TestRecordsOfFormat1StayWithARenamedEntry(t *testing.T) {
	inWorldAt(t, 1, clones(second), func(w *world) {
		w.instanceAt("old", w.server)
		w.asInFormat1()
		if instance := w.instanceAt("renamed", w.server); instance != "TWIN" || len(w.server.Files()) != 1 {
			w.Errorf("it is %s, with %+v", instance, w.server.Files())
		}
	})
}

func TestRecordsThatClonesSharedInFormat1AreSortedOut(t *testing.T) {
	inWorldAt(t, 1, clones(second), func(w *world) {
		fulls := w.jobs("full", "task: backup, databases: Shop")
		for _, server := range []int{0, 1, 1, 0, 1} {
			w.expectOutcomes(fulls[server:server+1], succeeded)
			w.pass(time.Minute)
		}
		w.servers[1].ChangeTable("Shop", "dbo.T1", func(t *estate.Table) { t.Inconsistent = true })
		w.expectOutcomes(w.jobs("check", checks)[1:], failed)
		w.asInFormat1()
		stats := w.jobs("stats", fullScan)
		w.expectOutcomes(stats[:1], succeeded)
		w.expectOutcomes(stats[1:], succeeded)
		damage, err := w.log.Recall("TWIN#2", "Shop", tasks.Corruption)
		if w.must(err); w.backupsOn("TWIN") != 2 || w.backupsOn("TWIN#2") != 3 || len(damage) != 1 {
			w.Errorf("%d and %d backups, and the findings %v", w.backupsOn("TWIN"), w.backupsOn("TWIN#2"), damage)
		}
	})
}

func TestServersThatAreProvedDifferentKeepTheirRecordsWhereverTheirAddressesLead(t *testing.T) {
	for name, move := range map[string]func(w *world){
		"one address is moved": func(w *world) { w.lead("prod", w.servers[1]) },
		"they are swapped":     func(w *world) { w.lead("prod", w.servers[1]); w.lead("clone", w.server) },
		"it is moved, and the clone restarts": func(w *world) {
			w.lead("prod", w.servers[1])
			restart(w.servers[1])
		},
	} {
		inWorldAt(t, 1, clones(second), func(w *world) {
			job := func(keys string) []config.Job {
				return w.config(fmt.Sprintf("servers: {prod: {dsn: '%s'}, clone: {dsn: '%s'}}\njobs: {job: {server: [prod, clone], %s}}",
					w.lead("prod", w.server), w.lead("clone", w.servers[1]), keys))
			}
			fulls, checks := job(keptFulls), job(checks)
			w.expectOutcomes(fulls[:1], succeeded)
			w.expectOutcomes(fulls[1:], succeeded)
			w.server.ChangeTable("Shop", "dbo.T1", func(t *estate.Table) { t.Inconsistent = true })
			w.expectOutcomes(checks[:1], failed)
			move(w)
			if moved := w.expectOutcomes(checks[:1], succeeded)[0]; moved.Instance == "TWIN" {
				w.Errorf("%s: the clone is taken for the original", name)
			}
			w.runEach(fulls[1:])
			back := w.expectOutcomes(job(keptFulls)[:1], succeeded)[0]
			if files := w.server.Files(); back.Instance != "TWIN" || len(files) < 2 {
				w.Errorf("%s: the corrupt original is now %s, with %+v", name, back.Instance, files)
			}
		})
	}
}

func TestAServerThatIsUpSinceBeforeAnotherStartedIsNeverMergedWithIt(t *testing.T) {
	inWorldAt(t, 1, clones(second), func(w *world) {
		w.pass(time.Minute)
		restart(w.servers[1])
		got := []string{w.instanceAt("prod", w.server), w.instanceAt("clone", w.servers[1]), w.instanceAt("prod", w.server)}
		got = append(got, w.instanceAt("prod", w.servers[1]), w.instanceAt("prod", w.server))
		if want := "TWIN TWIN#2 TWIN TWIN#2 TWIN"; strings.Join(got, " ") != want {
			w.Errorf("the instances were %s, want %s", got, want)
		}
	})
}

func TestRecordsOfFormat1GoToTheirEntryThoughADSNCameFirst(t *testing.T) {
	inWorldAt(t, 1, clones(second)[:1], func(w *world) {
		w.expectOutcomes(w.jobs("full", keptFulls), succeeded)
		w.asInFormat1()
		byHand, err := config.Request{DSN: w.server.DSN(), AdHoc: config.AdHoc{Task: "update-stats"}}.Jobs(allTasks)
		w.must(err)
		w.expectOutcomes(byHand, succeeded)
		if record := w.expectOutcomes(w.jobs("full", keptFulls), succeeded)[0]; record.Instance != "TWIN" || len(w.server.Files()) != 1 {
			w.Errorf("it is %s, with %+v", record.Instance, w.server.Files())
		}
		if again := w.expectOutcomes(byHand, succeeded)[0]; again.Instance != "TWIN" {
			w.Errorf("by hand it is still %s", again.Instance)
		}
	})
}
