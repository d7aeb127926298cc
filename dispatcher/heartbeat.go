package dispatcher

import (
	"errors"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// beatKind is the kind of fact that holds the runs for which a job's heartbeat was last called.
const beatKind = "heartbeat"

// runsByPart holds a run for each part of a job on each server.
type runsByPart map[string]int64

func partKey(server, part string) string { return server + "\n" + part }

// beat calls the job's dead-man monitor once the latest run of each of its parts,
// on each of its servers, has succeeded. A run by hand may be of one server
// alone, so it does not count the runs that the last call stood for.
func (r *Run) beat(run history.Run) error {
	if r.job.Heartbeat == nil || !run.Whole() {
		return nil
	}
	r.d.beating.Lock()
	defer r.d.beating.Unlock()
	succeeded, err := r.d.latestSuccesses(run.Job)
	if err != nil {
		return err
	}
	beats, err := tasks.Recall[runsByPart](tasks.Input{Memory: r.d.history}, beatKind)
	if err != nil {
		return err
	}
	counted := beats[run.Job]
	if counted[partKey(run.Server, run.Part)] == run.ID {
		return nil // another that ended at the same time has called it
	}
	if outdone, err := r.d.history.FailedSince(run); outdone || err != nil {
		return err
	}
	for _, fellow := range r.job.Fellows() {
		key := partKey(fellow.Server.Name, fellow.Part)
		if succeeded[key] == 0 || r.request.Trigger.attended() && succeeded[key] == counted[key] {
			return nil
		}
	}
	return r.d.broker.Write(func(tx *broker.Tx) error {
		return errors.Join(
			history.SaveFacts(tx.Tx, tasks.Fact{Kind: beatKind, Key: run.Job, Value: tasks.Encode(succeeded)}),
			r.d.options.Notifier.Beat(tx, r.job.Receivers, r.job.Name, *r.job.Heartbeat),
		)
	})
}

// latestSuccesses leaves out the parts whose latest run is no success.
func (d *Dispatcher) latestSuccesses(job string) (runsByPart, error) {
	latest, err := d.history.Latest("")
	succeeded := runsByPart{}
	for _, run := range latest {
		if run.Job == job && run.Outcome == history.Succeeded {
			succeeded[partKey(run.Server, run.Part)] = run.ID
		}
	}
	return succeeded, err
}
