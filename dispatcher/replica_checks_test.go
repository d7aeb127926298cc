package dispatcher_test

import (
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/state/history"
)

const day = 24 * time.Hour

func checksWith(options string) string {
	return "task: checkdb, databases: user, options: {" + options + "}"
}

// expectFailure runs a job that has one server, and checks what its failed step says.
func (w *world) expectFailure(job []config.Job, texts ...string) {
	w.Helper()
	steps, err := w.log.Steps(history.Filter{Run: w.expectOutcomes(job, failed)[0].ID, Outcome: string(history.Failed)})
	w.must(err)
	for _, text := range texts {
		if len(steps) == 0 || !strings.Contains(steps[0].Detail, text) {
			w.Errorf("no failure says %q: %+v", text, steps)
		}
	}
}

func TestACheckThatIsLeftToNobodyFails(t *testing.T) {
	inWorldAt(t, 1, group(1), func(w *world) {
		for options, server := range map[string]int{
			"replicas: primary": 1, "replicas: secondary": 0, "replicas: preferred-backup": 0, "updateability: read-write": 1,
		} {
			w.expectFailure(w.alone(server, "check", checksWith(options)), "the job checks only", "add one to this job's servers")
		}
		w.limits = "max_age: {check: off}"
		w.servers[0].GoAway()
		w.expectOutcomes(w.jobs("check", checksWith("replicas: primary"))[1:], succeeded)
	})
}

func TestACheckIsLeftToAReplicaOfTheJobThatAnswers(t *testing.T) {
	for options, checker := range map[string]int{"replicas: primary": 0, "replicas: secondary": 1, "replicas: preferred-backup": 1} {
		inWorldAt(t, 1, group(8), func(w *world) {
			proxy := w.proxy(w.servers[checker])
			other := w.jobs("check", checksWith(options))[1-checker:][:1]
			w.expectOutcomes(other, succeeded)
			proxy.Silence(true)
			began := time.Now()
			w.expectOutcomes(other, failed)
			if waited := time.Since(began); waited > 20*time.Second {
				w.Errorf("%s: waited %s for a silent replica", options, waited)
			}
		})
	}
}

func TestAReplicaIsFoundByALoginThatMayNotListThem(t *testing.T) {
	stranger := group(1)[1]
	stranger.Server.Groups[0].Name, stranger.Databases[0].Group = "Other", "Other" // with a database of the same name
	for _, c := range []struct {
		peer    estate.Estate
		outcome history.RunOutcome
	}{{group(1)[1], succeeded}, {stranger, failed}} {
		primary := group(1)[0]
		primary.Server.Denied = []string{"VIEW ANY DEFINITION"}
		inWorldAt(t, 1, []estate.Estate{primary, c.peer}, func(w *world) {
			w.expectOutcomes(w.jobs("check", checksWith("replicas: secondary"))[:1], c.outcome)
		})
	}
}

func TestACheckIsNotLeftToAReplicaThatSkipsItToo(t *testing.T) {
	inWorldAt(t, 1, group(1), func(w *world) {
		w.failOver("B")
		w.servers[1].FailOver("AG", "A") // each sees another primary, as when a third replica has that role
		w.expectOutcomes(w.jobs("check", checksWith("replicas: primary")), failed, failed)
	})
}

func TestASecondaryShowsThePrimarysCheck(t *testing.T) {
	replicas := group(1)
	replicas[0].Server.UTCOffsetMinutes, replicas[1].Server.UTCOffsetMinutes = -480, -480
	inWorldAt(t, 1, replicas, func(w *world) {
		onPrimary := *w
		onPrimary.open() // a state of its own
		onPrimary.expectOutcomes(w.alone(0, "check", checksWith("replicas: primary")), succeeded)
		onSecondary := w.alone(1, "check", checksWith("replicas: primary"))
		w.pass(15*day - time.Hour)
		w.expectOutcomes(onSecondary, succeeded)
		w.pass(2 * time.Hour)
		w.expectFailure(onSecondary, "max_age")
	})
}

func TestThePrimaryKnowsOfASecondarysCheckFromTheRecord(t *testing.T) {
	inWorldAt(t, 1, group(1), func(w *world) {
		w.expectOutcomes(w.alone(1, "there", checksWith("replicas: secondary")), succeeded)
		onPrimary := w.alone(0, "here", checksWith("replicas: secondary"))
		w.pass(14 * day)
		w.expectOutcomes(onPrimary, succeeded)
		w.pass(2 * day)
		w.expectOutcomes(onPrimary, failed)
	})
}
