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
// on each of its servers, has succeeded.
func (c concluder) beat(req Request, run history.Run) error {
	job := req.Job
	if job.Heartbeat == nil || !run.Whole() {
		return nil
	}
	succeeded, err := c.latestSuccesses(run.Job)
	if err != nil {
		return err
	}
	if outdone, err := c.history.FailedSince(run); outdone || err != nil {
		return err
	}
	// The last call is read in the commit that records the next, so runs that end together make one call.
	return c.broker.Write(func(tx *broker.Tx) error {
		fact := tasks.Fact{Kind: beatKind, Key: run.Job}
		counted, err := lastBeat(tx, fact)
		if err != nil || !beatIsDue(req, run, succeeded, counted) {
			return err
		}
		fact.Value = tasks.Encode(succeeded)
		return errors.Join(history.SaveFacts(tx.Tx, fact), c.notifier.Beat(tx, job.Receivers, job.Name, *job.Heartbeat))
	})
}

func lastBeat(tx *broker.Tx, fact tasks.Fact) (runsByPart, error) {
	value, err := history.ReadFact(tx.Tx, fact)
	if value == nil {
		return nil, err
	}
	return tasks.Decode[runsByPart](value)
}

// beatIsDue compares the latest successes with those that the last call stood for.
// A run by hand may be of one server alone, so it does not count those again.
func beatIsDue(req Request, run history.Run, succeeded, counted runsByPart) bool {
	if counted[partKey(run.Server, run.Part)] == run.ID {
		return false // another that ended at the same time has called it
	}
	for _, fellow := range req.Job.Fellows() {
		key := partKey(fellow.Server.Name, fellow.Part)
		if succeeded[key] == 0 || req.Trigger.attended() && succeeded[key] == counted[key] {
			return false
		}
	}
	return true
}

// latestSuccesses leaves out the parts whose latest run is no success.
func (c concluder) latestSuccesses(job string) (runsByPart, error) {
	latest, err := c.history.Latest("")
	succeeded := runsByPart{}
	for _, run := range latest {
		if run.Job == job && run.Outcome == history.Succeeded {
			succeeded[partKey(run.Server, run.Part)] = run.ID
		}
	}
	return succeeded, err
}
