package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/state"
)

// RunOutcome says how a run ended.
type RunOutcome string

const (
	Running     RunOutcome = "running"
	Succeeded   RunOutcome = "succeeded"
	RunFailed   RunOutcome = "failed"
	RunAborted  RunOutcome = "aborted"
	Incomplete  RunOutcome = "incomplete"  // work was deferred
	Interrupted RunOutcome = "interrupted" // maintd stopped or died
)

// Run is one job on one server, from its plan to its end.
type Run struct {
	ID  int64  `json:"id"`
	Job string `json:"job"`
	// Part is set when the job's databases have different windows, and names this run's.
	Part   string `json:"part,omitempty"`
	Task   string `json:"task"`
	Server string `json:"server"`
	// Instance is the server's @@SERVERNAME, with a number if another had that
	// name first. It is empty if the server was never reached.
	Instance string `json:"instance"`
	// Trigger says what started it: manual, schedule, after, resume or retry.
	Trigger string `json:"trigger"`
	// Partial is set for a run by hand with other databases or options than its
	// job's. Like the retry of one table, it does not stand for the job.
	Partial bool       `json:"partial,omitempty"`
	Outcome RunOutcome `json:"outcome"`
	// Detail says why it did not succeed.
	Detail  string    `json:"detail,omitempty"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	// WindowClose is also set by a time limit.
	WindowOpen  time.Time `json:"window_open,omitzero"`
	WindowClose time.Time `json:"window_close,omitzero"`
	Readers     int       `json:"readers"`
	Cores       int       `json:"cores"`
	// SessionsLeft is set for an ended run whose sessions are not known to be gone.
	SessionsLeft bool `json:"sessions_left,omitempty"`
	// Totals are zero until it ends.
	Totals

	// Spec rebuilds the job. Token marks its sessions, until they are known to be gone.
	Spec  string `json:"-"`
	Token string `json:"-"`
}

// Elapsed is how long the run took, or has taken so far.
func (r Run) Elapsed() time.Duration {
	if r.Ended.IsZero() {
		return time.Since(r.Started)
	}
	return r.Ended.Sub(r.Started)
}

// Whole reports whether the run stands for its job.
func (r Run) Whole() bool { return !r.Partial && r.Trigger != "retry" }

// whole is Whole in SQL.
const whole = "cause NOT IN ('retry', 'partial')"

// BeginRun records a run as running, and sets its ID.
func BeginRun(tx *state.Tx, r *Run) error {
	r.Outcome = Running
	cause := r.Trigger
	if r.Partial {
		cause = "partial"
	}
	return tx.QueryRow(`INSERT INTO runs (job, part, task, server, cause, spec, outcome, started, window_open, window_close)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id`,
		r.Job, r.Part, r.Task, r.Server, cause, r.Spec, r.Outcome,
		micros(r.Started), micros(r.WindowOpen), micros(r.WindowClose)).Scan(&r.ID)
}

// SaveRun records what has been learnt of a run since it began.
func SaveRun(tx *state.Tx, r Run) error {
	totals, err := json.Marshal(r.Totals)
	if err != nil {
		return err
	}
	return exec(tx, `UPDATE runs SET instance = ?, token = ?, outcome = ?, detail = ?, ended = ?, readers = ?, cores = ?, totals = ?
WHERE id = ?`,
		r.Instance, r.Token, r.Outcome, r.Detail, micros(r.Ended), r.Readers, r.Cores, string(totals), r.ID)
}

// SaveAborting records that a run is being aborted, so that it is not resumed if its owner dies before it has ended.
func (l Log) SaveAborting(run int64, detail string) error {
	return l.store.Write(func(tx *state.Tx) error {
		return exec(tx, "UPDATE runs SET aborting = TRUE, detail = ? WHERE id = ?", detail, run)
	})
}

// Aborting reports whether SaveAborting was called for a run.
func (l Log) Aborting(run int64) (bool, error) {
	flags, err := state.Column[bool](l.store, "SELECT aborting FROM runs WHERE id = ?", run)
	return slices.Contains(flags, true), err
}

// Filter narrows runs or steps. Fields that are zero match everything.
type Filter struct {
	Run         int64
	Job, Server string
	// Outcome is a RunOutcome for Runs, and an Outcome for Steps.
	Outcome string
	// Since and Until bound the run's start.
	Since, Until time.Time
	// Before leaves out the run of that number and all later ones.
	Before int64
	// Database, Schema and Table apply to steps, and ignore ASCII letter case.
	Database, Schema, Table string
	// Limit is the most rows to return, newest first.
	Limit int
}

func (f Filter) runConditions() *conditions {
	c := &conditions{}
	c.add(f.Run != 0, "r.id = ?", f.Run)
	c.add(f.Before != 0, "r.id < ?", f.Before)
	c.add(f.Job != "", "r.job = ?", f.Job)
	c.add(f.Server != "", "r.id IN (SELECT id FROM runs WHERE server = ? OR instance = ?)", f.Server, f.Server)
	c.add(!f.Since.IsZero(), "r.started >= ?", micros(f.Since))
	c.add(!f.Until.IsZero(), "r.started < ?", micros(f.Until))
	return c
}

func (f Filter) limit() string {
	if f.Limit <= 0 {
		return ""
	}
	return fmt.Sprintf(" LIMIT %d", f.Limit)
}

const latestStartFirst = " ORDER BY r.started DESC, r.id DESC"

// Runs lists runs, the latest start first.
func (l Log) Runs(f Filter) ([]Run, error) {
	c := f.runConditions()
	c.add(f.Outcome != "", "r.outcome = ?", f.Outcome)
	return l.runs("1"+c.text+latestStartFirst+f.limit(), c.args...)
}

// ErrNoRun is wrapped for a run that never was, or has been pruned.
var ErrNoRun = errors.New("there is no run")

// Run returns one run, or the newest if id is 0.
func (l Log) Run(id int64) (Run, error) {
	runs, err := l.runs("r.id = iif(?1, ?1, (SELECT max(id) FROM runs))", id)
	switch {
	case err != nil:
		return Run{}, err
	case len(runs) == 0 && id == 0:
		return Run{}, state.ErrNoState
	case len(runs) == 0:
		return Run{}, fmt.Errorf("%w %d; `maintd history` lists the runs", ErrNoRun, id)
	}
	return runs[0], nil
}

// Latest returns the newest whole run of each job on each server: with that
// outcome, unless it is empty.
func (l Log) Latest(outcome RunOutcome) ([]Run, error) {
	return l.runs(`r.id IN (`+newestOfEachSort+`
SELECT max(id) FROM newest CROSS JOIN runs USING (id) WHERE ?1 IN ('', outcome) AND `+whole+` GROUP BY job, server, part)
ORDER BY r.job, r.server`, outcome)
}

// LatestEndings returns, for each job on each server, the newest run that ended
// in each way, oldest first. Like Latest, it counts only whole runs.
func (l Log) LatestEndings() ([]Run, error) {
	return l.runs("r.id IN (" + newestOfEachSort + " SELECT id FROM newest) AND +outcome <> 'running' AND " + whole + " ORDER BY r.id")
}

// Interrupted lists the runs that were interrupted, and after which their job has not run again.
func (l Log) Interrupted() ([]Run, error) {
	return l.runs(`r.outcome = 'interrupted' AND r.id IN (` + newestOfEachSort + `,
last (id) AS (SELECT max(id) FROM newest CROSS JOIN runs USING (id) WHERE cause <> 'retry' GROUP BY job, server, part
 UNION SELECT max(id) FROM newest CROSS JOIN runs USING (id) WHERE ` + whole + ` GROUP BY job, server, part)
SELECT id FROM last) ORDER BY r.id`)
}

// newestOfEachSort finds the newest run for each key of runs_by_job. It hops
// down the index from key to key, so a long history costs no more than a short one.
var newestOfEachSort = func() string {
	key := []string{"job", "server", "part", "outcome", "cause"}
	last := func(where string, by []string) string {
		return fmt.Sprintf("(SELECT id FROM runs INDEXED BY runs_by_job WHERE %s ORDER BY %s DESC, id DESC LIMIT 1)",
			where, strings.Join(by, " DESC, "))
	}
	var hops []string
	same := ""
	for i, column := range key {
		hops = slices.Insert(hops, 0, last(same+column+" < p."+column, key[i:]))
		same += column + " = p." + column + " AND "
	}
	return fmt.Sprintf("WITH RECURSIVE newest (id) AS (SELECT %s UNION ALL SELECT coalesce(%s) "+
		"FROM newest CROSS JOIN runs AS p USING (id))",
		last("1", key), strings.Join(hops, ", "))
}()

// Series lists r and the runs of its job on its server before it, oldest first.
// Of the others, only whole runs count.
func (l Log) Series(r Run, count int) ([]Run, error) {
	return l.runs(`r.id IN (SELECT id FROM runs INDEXED BY runs_by_job
 WHERE job = ? AND server = ? AND part = ? AND (id < ?4 AND `+whole+` OR id = ?4) ORDER BY id DESC LIMIT ?5) ORDER BY r.id`,
		r.Job, r.Server, r.Part, r.ID, count)
}

// Previous returns the run of the same job on the same server before r, if any.
func (l Log) Previous(r Run) (Run, bool, error) {
	runs, err := l.runs("r.id = (SELECT max(id) FROM runs WHERE job = ? AND server = ? AND part = ? AND id < ?)",
		r.Job, r.Server, r.Part, r.ID)
	if len(runs) == 0 {
		return Run{}, false, err
	}
	return runs[0], true, nil
}

// FailedSince reports whether a later whole run of r's job on its server has failed already.
func (l Log) FailedSince(r Run) (bool, error) {
	later, err := l.runs("job = ? AND server = ? AND part = ? AND outcome = 'failed' AND id > ? AND "+whole+" LIMIT 1",
		r.Job, r.Server, r.Part, r.ID)
	return len(later) > 0, err
}

// Unended lists the runs still recorded as running.
func (l Log) Unended() ([]Run, error) {
	return l.runs("r.outcome = 'running' ORDER BY r.id")
}

// Unswept lists the ended runs whose sessions may still be on their server.
func (l Log) Unswept() ([]Run, error) {
	return l.runs("r.id IN (SELECT id FROM runs WHERE token <> '') AND r.outcome <> 'running' ORDER BY r.id")
}

func (l Log) runs(where string, args ...any) ([]Run, error) {
	return state.Query(l.store, "SELECT "+runColumns+" FROM runs AS r WHERE "+where, runFields, args...)
}

const runColumns = `id, job, part, task, server, instance,
 iif(cause = 'partial', 'manual', cause), cause = 'partial', spec, token, outcome, detail,
 started, ended, window_open, window_close,
 readers, cores, totals, token <> '' AND ended > 0`

func runFields(r *Run) []any {
	return []any{
		&r.ID, &r.Job, &r.Part, &r.Task, &r.Server, &r.Instance,
		&r.Trigger, &r.Partial, &r.Spec, &r.Token, &r.Outcome, &r.Detail,
		storedTime{&r.Started}, storedTime{&r.Ended}, storedTime{&r.WindowOpen}, storedTime{&r.WindowClose},
		&r.Readers, &r.Cores, storedTotals{&r.Totals}, &r.SessionsLeft,
	}
}

type storedTotals struct{ into *Totals }

func (s storedTotals) Scan(column any) error {
	text, _ := column.(string)
	return json.Unmarshal([]byte(text), s.into)
}
