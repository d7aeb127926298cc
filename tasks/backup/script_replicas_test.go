package backup

import (
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/simulator/estate"
)

func (l *lab) setLag(lag time.Duration) {
	l.server.Change(func(s *estate.Server) { s.Groups[0].Replica(s.Name).LagSeconds = int(lag.Seconds()) })
}

func (l *lab) sources() []func(restore.Request) (restore.Script, error) {
	return []func(restore.Request) (restore.Script, error){l.fromServer, l.fromRecord}
}

func (l *lab) withoutRecord(r restore.Request) (restore.Script, error) {
	return restore.FromServer(l.t.Context(), l.Base.Pool, l.Base.Peers, restore.Own{}, r)
}

// logsAround has a replica take log backups before and after a moment.
func (l *lab) logsAround() moment {
	l.run("log")
	l.run("log")
	m := l.markMoment()
	l.run("log")
	l.run("log")
	return m
}

func TestStopIsWrittenByThePrimarysClock(t *testing.T) {
	for _, offset := range []int{300, -300} {
		inGroup(t, func(a, b *lab) {
			b.setOffset(offset)
			a.run("full")
			m := b.logsAround()
			for _, build := range a.sources() {
				a.expectMoment(build, m)
			}
			a.expectGap(a.withoutRecord, restore.Request{Database: "Shop", To: m.at, As: "Copy"}, "primary's time zone")
			a.editRecords(asFormat1)
			for _, build := range a.sources() {
				a.expectGap(build, restore.Request{Database: "Shop", To: m.at.Add(-time.Minute), As: "Copy"}, "primary's time zone")
			}
		})
	}
}

// All backups have one zone here, and the log has another.
func TestStopAfterAFailoverToAnotherZone(t *testing.T) {
	for _, primaryInJob := range []bool{true, false} {
		inGroup(t, func(a, b *lab) {
			b.setOffset(300)
			a.run("full")
			a.server.FailOver("AG", "B")
			b.server.FailOver("AG", "B")
			peers := a.Base.Peers
			if !primaryInJob {
				a.Base.Peers = nil
			}
			m := a.logsAround()
			a.Base.Peers = peers
			for _, build := range a.sources() {
				if primaryInJob {
					a.expectMoment(build, m)
				} else {
					a.expectGap(build, restore.Request{Database: "Shop", To: m.at, As: "Copy"}, "primary's time zone")
				}
			}
		})
	}
}

func TestStopInAGroupOfOneZoneNeedsNoWordFromThePrimary(t *testing.T) {
	inGroup(t, func(a, b *lab) {
		a.run("full")
		b.Base.Peers = nil
		m := b.logsAround()
		for _, build := range append(a.sources(), a.withoutRecord) {
			a.expectMoment(build, m)
		}
		a.Base.Peers = nil
		a.expectMoment(a.fromServer, m)
	})
}

func TestScriptGoesOnPastTheLogsOfALaggingSecondary(t *testing.T) {
	inGroup(t, func(a, b *lab) {
		a.run("full")
		b.run("log")
		b.setLag(5 * time.Minute)
		time.Sleep(10 * time.Minute)
		m := b.markMoment()
		b.run("log")

		latest, err := a.fromRecord(restore.Request{Database: "Shop", As: "Copy"})
		if a.must(err); !latest.Reaches.Before(m.at.Add(-time.Minute)) {
			t.Errorf("it claims a transaction that the secondary lacked:\n%s", latest.SQL)
		}
		a.says(a.expectMoment(a.fromServer, m).SQL, "\nBACKUP LOG [Shop]")
		if short, err := a.fromRecord(restore.Request{Database: "Shop", To: m.at, As: "Copy"}); err == nil {
			_, err = a.restored(short)
			a.says(err, "end before the time")
		}

		for range 5 {
			b.run("log")
		}
		for _, build := range append(a.sources(), a.withoutRecord) {
			a.expectMoment(build, m)
		}
	})
}

func TestIdleDatabaseOnASecondaryReachesTheStartOfItsLogBackup(t *testing.T) {
	inGroup(t, func(a, b *lab) {
		a.run("full")
		b.run("log")
		time.Sleep(time.Hour)
		m := moment{time.Now().Truncate(time.Second), a.server.Commits("Shop")}
		time.Sleep(time.Minute)
		b.must(b.Run(b.use("log"), "Shop").Err)
		if script := a.expectMoment(a.fromRecord, m); strings.Contains(script.SQL, "RAISERROR") {
			t.Error(script.SQL)
		}
	})
}
