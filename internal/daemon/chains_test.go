package daemon

import (
	"testing"
	"time"

	"github.com/maintd/maintd/state/history"
)

const chained = `
jobs:
  first: {<<: *stats, schedule: "0 22 * * *"}
  then: {<<: *stats, after: first}
  anyway: {<<: *stats, after: {job: first, always: true}}
`

func TestWhichOutcomesAreFollowed(t *testing.T) {
	for outcome, followers := range map[history.RunOutcome][]string{
		history.Succeeded:  {"4 22:00 then after", "4 22:00 anyway after"},
		history.RunFailed:  {"4 22:00 anyway after"},
		history.Incomplete: {"4 22:00 anyway after"},
		history.RunAborted: nil,
	} {
		t.Run(string(outcome), func(t *testing.T) {
			inWorld(t, "4 21:00", chained, func(w *world) {
				w.ends("first", outcome)
				w.until("4 23:00")
				w.downUntil("4 23:30")
				w.wantRuns(append(followers, "4 22:00 first schedule")...)
			})
		})
	}
}

func TestChainsGoByServer(t *testing.T) {
	const yaml = `
jobs:
  first: {<<: *stats, server: all, schedule: "0 22 * * *"}
  second: {<<: *stats, server: all, after: first}
  third: {<<: *stats, after: second}`
	inWorld(t, "4 21:00", yaml, func(w *world) {
		w.takes("first", time.Hour)
		w.until("5 01:00")
		w.wantRuns("4 22:00 first schedule", "4 23:00 second after", "4 23:00 third after", "4 22:00 first@b schedule", "4 22:00 second@b after")
	})
}

func TestAFollowerWaitsForItsWindowAcrossARestart(t *testing.T) {
	const yaml = night + `jobs: {first: {<<: *stats, schedule: "0 12 * * mon"}, then: {<<: *stats, after: first, window: night}}`
	inWorld(t, "4 11:00", yaml, func(w *world) {
		w.until("4 13:00")
		w.downUntil("4 14:00")
		w.until("6 12:00")
		w.wantRuns("4 12:00 first schedule", "4 22:00 then after")
	})
	inWorld(t, "4 11:00", yaml, func(w *world) {
		w.until("4 13:00")
		w.downUntil("5 23:00")
		w.wantRuns("4 12:00 first schedule")
		w.wantEvents("then on a missed a start")
	})
}

func TestAChainOutlivesAnInterruption(t *testing.T) {
	inWorld(t, "4 21:00", chained, func(w *world) {
		w.takes("first", time.Hour)
		w.until("4 22:30")
		w.downUntil("4 23:00")
		w.until("5 01:00")
		w.wantRuns("4 22:00 first schedule", "4 23:00 first resume", "5 00:00 then after", "5 00:00 anyway after")
	})
}

func TestARunThatEndedAsTheDaemonStoppedIsFollowedOnce(t *testing.T) {
	inWorld(t, "4 21:00", chained, func(w *world) {
		w.takes("first", time.Hour)
		w.until("4 22:30")
		w.stop()
		w.runs[0].Outcome = history.Succeeded
		w.downUntil("4 23:00")
		w.until("4 23:10")
		w.downUntil("4 23:20")
		w.wantRuns("4 22:00 first schedule", "4 23:00 then after", "4 23:00 anyway after")
	})
}

func TestAJobEndsWhenAllItsPartsHave(t *testing.T) {
	const yaml = night + `
jobs:
  first: {<<: *stats, schedule: "0 12 * * *", overrides: {databases: Big, window: night}}
  then: {<<: *stats, after: first}`
	inWorld(t, "4 11:00", yaml, func(w *world) {
		w.until("4 13:00")
		w.downUntil("4 14:00")
		w.until("5 11:00")
		w.ends("first", history.RunFailed)
		w.until("6 11:00")
		w.wantRuns("4 12:00 first schedule", "4 22:00 first/night schedule", "4 22:00 then after",
			"5 12:00 first schedule", "5 22:00 first/night schedule")
	})
}

func TestARunThatWentOnWithoutTheDaemonIsFollowedWhenItEnds(t *testing.T) {
	inWorld(t, "4 21:00", chained, func(w *world) {
		w.stop()
		w.until("4 22:10")
		w.takes("first", 30*time.Minute)
		w.runs = []history.Run{{ID: 1, Job: "first", Server: "a", Trigger: "schedule", Outcome: history.Running, Started: january("4 22:00")}}
		w.start()
		w.until("4 23:00")
		w.wantRuns("4 22:00 first schedule", "4 22:30 then after", "4 22:30 anyway after")
		w.wantEvents()
	})
}
