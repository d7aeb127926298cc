package dispatcher

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// failuresTold is how many failed steps a notification names.
const failuresTold = 10

// concluder ends runs in history, whether their owner lived to see it or not.
type concluder struct {
	broker     *broker.Broker
	history    history.Log
	identities *identity.Registry
	notifier   *notify.Notifier
}

// conclude gives the steps that still wait their outcome, and tells the next run what they were.
func (c concluder) conclude(run history.Run, why *stop, found findings, receivers notify.Receivers) (history.Run, error) {
	unfinished := history.Deferred
	if why.outcome() == history.RunAborted {
		unfinished = history.Aborted
	}
	totals, tables, err := c.history.Sum(run.ID, unfinished)
	if err != nil {
		return run, err
	}
	run.Totals = totals
	run.Ended = time.Now()
	run.SessionsLeft = run.Token != ""
	run.Outcome, run.Detail = verdict(why, totals.Tables, found.problems)

	facts, err := c.factsAfter(run, tables, found.covered)
	if err != nil {
		return run, err
	}
	failures, err := c.history.Steps(history.Filter{Run: run.ID, Outcome: string(history.Failed), Limit: failuresTold})
	if err != nil {
		return run, err
	}
	return run, c.broker.Write(func(tx *broker.Tx) error {
		return errors.Join(
			history.EndWaiting(tx.Tx, run.ID, 0, unfinished, why.reason),
			history.SaveFacts(tx.Tx, facts...),
			history.SaveRun(tx.Tx, run),
			c.identities.MoveRecords(tx.Tx, run.Instance),
			c.tell(tx, receivers, run, why, failures),
		)
	})
}

// factsAfter are what later runs, and the alarms, must know of this one.
func (c concluder) factsAfter(run history.Run, tables []history.TableEnd, covered []history.Selected) ([]tasks.Fact, error) {
	facts, err := planner.LeftoverFacts(c.history, run, tables)
	if err != nil {
		return nil, err
	}
	if covered == nil {
		return facts, nil
	}
	coverage, err := c.history.Coverage(run)
	if err != nil {
		return nil, err
	}
	fact, err := coverage.After(run, covered, tables)
	return append(facts, fact), err
}

// verdict finds a run's outcome, and says why it is not a success.
func verdict(why *stop, tables history.Counts, problems []string) (history.RunOutcome, string) {
	outcome := why.outcome()
	var reasons []string
	if why.cause == outOfTime && tables.Deferred == 0 && tables.Done+tables.Skipped > 0 {
		outcome = history.Succeeded // the last step ended as the window closed
	} else if why.reason != "" {
		reasons = append(reasons, why.reason)
	}
	reasons = append(reasons, problems...)
	if tables.Failed > 0 {
		reasons = append(reasons, fmt.Sprintf("%d failed", tables.Failed))
	}
	if tables.Deferred > 0 {
		reasons = append(reasons, fmt.Sprintf("%d left for the next run", tables.Deferred))
	}
	switch {
	case outcome == history.RunAborted, outcome == history.Interrupted:
	case tables.Failed > 0 || len(problems) > 0:
		outcome = history.RunFailed
	case tables.Deferred > 0 && outcome == history.Succeeded:
		outcome = history.Incomplete
	}
	return outcome, strings.Join(reasons, "; ")
}

// tell notifies the receivers of a run that ended badly.
func (c concluder) tell(tx *broker.Tx, to notify.Receivers, run history.Run, why *stop, failures []history.Step) error {
	details := run.Detail
	for _, step := range failures {
		details += fmt.Sprintf("\n%s: %s", step.Object, cmp.Or(step.Detail, step.Kind))
	}
	switch {
	case run.Outcome == history.RunFailed, run.Tables.Failed > 0 && run.Outcome != history.RunAborted:
		return c.notifier.Queue(tx, to, notice(run, notify.Failure, "failed", details))
	case run.Outcome == history.Incomplete, why.cause == died:
		return c.notifier.Queue(tx, to, notice(run, notify.Unfinished, "left work unfinished", details))
	}
	return nil
}
