package backup

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// contained has Shop in a contained group, seen from the instance or through a listener.
func contained(listener string) estate.Estate {
	e := shop()
	e.Server.Name, e.Server.ThroughListener, e.Databases[0].Group = "A", listener, "AG"
	e.Server.Groups = []estate.Group{{Name: "AG", Primary: "A", Contained: true, Replicas: []estate.Replica{{Name: "A"}}}}
	return e
}

func TestTheAgesOfEachKindOfSystemDatabase(t *testing.T) {
	withDistributor := shop()
	withDistributor.Databases = append(withDistributor.Databases, estate.Database{Name: "distribution"})
	for database, e := range map[string]estate.Estate{"distribution": withDistributor, "AG_master": contained(""), "master": contained("AG")} {
		inLab(t, e, func(l *lab) {
			l.must(l.Run(l.use("full", ""), database).Err)
			l.must(l.Run(l.use("logs", "type: log"), database).Err)
			time.Sleep(3 * day)
			l.Base.MaxAge = tasks.MaxAge{Diff: value.Duration(day), Log: value.Duration(day)}
			fromServer, err := l.agesFromServer()
			l.must(err)
			fromRecord, err := l.agesFromRecord()
			l.must(err)
			var overdue []string
			for _, age := range append(fromServer, fromRecord...) {
				if age.Database == database {
					overdue = append(overdue, age.Overdue...)
				}
			}
			if len(overdue) != 2 || overdue[0] != overdue[1] {
				t.Errorf("%s is overdue for %q, want its log alone from the server and from the record", database, overdue)
			}
			l.says(overdue, "the last log backup")
		})
	}
}

func TestNoAgeLimitAppliesOnAmazonRDS(t *testing.T) {
	e := shop()
	e.Server.AmazonRDS = true
	inLab(t, e, func(l *lab) {
		l.Base.MaxAge = tasks.MaxAge{Full: value.Duration(day)}
		ages, err := l.agesFromServer()
		l.must(err)
		l.says(ages, "Shop", "Amazon RDS takes its backups")
		for _, age := range ages {
			if len(age.Overdue) > 0 {
				t.Errorf("%+v", age)
			}
		}
	})
}

func TestAContainedMasterIsNeverRestoredOverTheInstances(t *testing.T) {
	inLab(t, contained("AG"), func(l *lab) {
		l.must(l.Run(l.use("full", ""), "master").Err)
		for _, build := range []func(restore.Request) (restore.Script, error){l.fromServer, l.fromRecord} {
			_, err := build(restore.Request{Database: "master"})
			l.says(err, "--as", "AG_master")
		}
		l.server.Commit("master")
		l.must(l.Run(l.use("logs", "type: log"), "master").Err)
		script, err := l.fromServer(restore.Request{Database: "master", As: "AG_master"})
		l.must(err)
		l.says(script.SQL, "RESTORE DATABASE [AG_master]", "RESTORE LOG [AG_master]")
	})
}

func TestAContainedMastersBackupsDoNotReplaceTheInstances(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := &simulator.Network{}
		instance, listener := newLab(t, contained(""), network), newLab(t, contained("AG"), network)
		listener.shareState(instance)
		for _, l := range []*lab{instance, listener, listener} {
			l.must(l.Run(l.use("full", `directory: '\\nas\b', keep_chains: 1`), "master").Err)
			time.Sleep(day)
		}
		listener.expectFiles(`\A\master\`, 1)
		listener.expectFiles(`$AG\master\`, 1)
	})
}
