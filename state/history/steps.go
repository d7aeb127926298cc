package history

import (
	"slices"
	"time"

	"github.com/maintd/maintd/state"
)

// Outcome says how a step ended.
type Outcome string

const (
	Waiting  Outcome = "waiting" // or running: its run has not ended
	Done     Outcome = "done"
	Skipped  Outcome = "skipped"
	Failed   Outcome = "failed"
	Deferred Outcome = "deferred" // left for the next run
	Aborted  Outcome = "aborted"
)

// Object is a table, or a whole database when Table is empty.
type Object struct {
	Database string `json:"database"`
	Schema   string `json:"schema,omitempty"`
	Table    string `json:"table,omitempty"`
}

// String names the object for people.
func (o Object) String() string {
	if o.Table == "" {
		return o.Database
	}
	return o.Database + "." + o.Schema + "." + o.Table
}

// Step is one planned step, or something that the plan skipped.
type Step struct {
	Run int64 `json:"run"`
	// Number counts from 1 within the run.
	Number int    `json:"number"`
	Job    string `json:"job"`
	Server string `json:"server"`
	// Conversation is 0 for what the plan skipped.
	Conversation int64 `json:"conversation,omitempty"`
	Object
	Kind   string `json:"kind,omitempty"`
	Target string `json:"target,omitempty"`
	// Reason gives the figures that led to the step.
	Reason string `json:"reason,omitempty"`
	Pages  int64  `json:"pages"`
	// Carried counts the earlier runs that left its table unfinished.
	Carried int       `json:"carried,omitempty"`
	Sent    time.Time `json:"sent"`
	Outcome Outcome   `json:"outcome"`
	// Detail is the error, or why the step was skipped, deferred or aborted.
	Detail string `json:"detail,omitempty"`
	// Attempt is the last one; Events hold the earlier ones.
	Attempt
}

// Attempt is one delivery of a step to a reader.
type Attempt struct {
	// Attempts counts the deliveries that were not refunded.
	Attempts int `json:"attempts"`
	// Started is zero for a step that never started.
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Reader counts from 1.
	Reader    int    `json:"reader,omitempty"`
	Cores     int    `json:"cores,omitempty"`
	Session   int    `json:"session,omitempty"`
	Statement string `json:"statement,omitempty"`
	Output    string `json:"output,omitempty"`
}

// Elapsed is 0 for an attempt that has not both started and ended.
func (a Attempt) Elapsed() time.Duration {
	if a.Started.IsZero() || a.Ended.IsZero() {
		return 0
	}
	return a.Ended.Sub(a.Started)
}

func stepID(run int64, number int) int64 { return run<<32 | int64(number) }

// ofRun is the condition for the steps of the run given as ?1.
const ofRun = "s.id BETWEEN ?1 << 32 AND (?1 << 32 | 0xFFFFFFFF)"

// AddStep records a step as it is planned.
func AddStep(tx *state.Tx, s Step) error {
	return exec(tx, `INSERT INTO steps
 (id, run, conversation, db, schema_name, table_name, kind, target, reason, pages, carried, sent, outcome, detail)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		stepID(s.Run, s.Number), s.Run, s.Conversation, s.Database, s.Schema, s.Table,
		s.Kind, s.Target, s.Reason, s.Pages, s.Carried, micros(s.Sent), s.Outcome, s.Detail)
}

// RemoveStep takes back a row that stood in for steps which are now recorded.
func RemoveStep(tx *state.Tx, run int64, number int) error {
	return exec(tx, "DELETE FROM steps WHERE id = ?", stepID(run, number))
}

// SaveAttempt records an attempt. With the outcome Waiting, another is to follow.
func SaveAttempt(tx *state.Tx, run int64, number int, outcome Outcome, detail string, a Attempt) error {
	return exec(tx, `UPDATE steps SET outcome = ?, detail = ?, attempts = ?, started = ?, ended = ?,
 reader = ?, cores = ?, session = ?, statement = ?, output = ? WHERE id = ?`,
		outcome, detail, a.Attempts, micros(a.Started), micros(a.Ended),
		a.Reader, a.Cores, a.Session, a.Statement, a.Output, stepID(run, number))
}

// SaveInterruption records what is known of a step whose owner died.
func SaveInterruption(tx *state.Tx, run int64, number int, outcome Outcome, detail string, attempts int) error {
	return exec(tx, "UPDATE steps SET outcome = ?1, detail = iif(?2 = '', detail, ?2), attempts = ?3 WHERE id = ?4",
		outcome, detail, attempts, stepID(run, number))
}

// EndWaiting gives one outcome to the waiting steps of a conversation or, if
// that is 0, of the whole run. A step keeps a detail that it already has.
func EndWaiting(tx *state.Tx, run, conversation int64, outcome Outcome, detail string) error {
	// OR FAIL spares SQLite a copy of every page: the caller's Write undoes a failure.
	const update = `UPDATE OR FAIL steps AS s SET outcome = ?2, detail = iif(detail = '', ?3, detail) WHERE outcome = 'waiting' AND `
	if conversation != 0 {
		return exec(tx, update+"conversation = ?4 AND +run = ?1", run, outcome, detail, conversation)
	}
	return exec(tx, update+ofRun, run, outcome, detail)
}

// Steps lists steps: the newest run first, and within it the last step first.
func (l Log) Steps(f Filter) ([]Step, error) {
	steps := []Step{}
	err := l.EachStep(f, func(s Step) { steps = append(steps, s) })
	return steps, err
}

// EachStep is Steps without holding them all in memory.
func (l Log) EachStep(f Filter, visit func(Step)) error {
	c := f.runConditions()
	c.add(f.Outcome != "", "s.outcome = ?", f.Outcome)
	c.add(f.Outcome == string(Waiting), "r.outcome = 'running'")
	c.add(f.notDone(), "s.outcome <> 'waiting' AND s.outcome <> 'done'") // or SQLite would not use that index
	c.add(f.Database != "", "s.db = ? COLLATE NOCASE", f.Database)
	c.add(f.Schema != "", "s.schema_name = ? COLLATE NOCASE", f.Schema)
	c.add(f.Table != "", "s.table_name = ? COLLATE NOCASE", f.Table)
	c.add(f.Run != 0, "s.id BETWEEN ? AND ?", stepID(f.Run, 0), stepID(f.Run+1, 0)-1)
	if index := f.stepIndex(); index != "" {
		return l.steps("steps AS s INDEXED BY "+index+" CROSS JOIN runs AS r ON r.id = s.run"+
			c.text+" ORDER BY s.id DESC"+f.limit(), visit, c.args...)
	}
	order := latestStartFirst
	if f.Server != "" { // its runs come by id, and any other order would sort all their steps
		order = " ORDER BY r.id DESC"
	}
	return l.steps("runs AS r CROSS JOIN steps AS s NOT INDEXED ON s.id BETWEEN r.id << 32 AND (r.id << 32 | 0xFFFFFFFF)"+
		c.text+order+", s.id DESC"+f.limit(), visit, c.args...)
}

func (f Filter) notDone() bool {
	return f.Outcome != "" && f.Outcome != string(Waiting) && f.Outcome != string(Done)
}

// stepIndex names the index that is likely to leave the fewest steps, if any applies.
func (f Filter) stepIndex() string {
	switch {
	case f.Table != "":
		return "steps_by_table"
	case f.notDone():
		return "steps_not_done"
	case f.Database != "":
		return "steps_by_db"
	case f.Schema != "":
		return "steps_by_schema"
	}
	return ""
}

// Trace returns the steps of a conversation in the order sent, and their events.
func (l Log) Trace(conversation int64) ([]Step, []Event, error) {
	steps, err := l.list("s.conversation = ? AND s.conversation <> 0 ORDER BY s.id", conversation)
	if err != nil {
		return nil, nil, err
	}
	events := []Event{}
	for _, s := range steps {
		more, err := l.events("run = ? AND step = ?", s.Run, s.Number)
		if err != nil {
			return nil, nil, err
		}
		events = slices.Concat(events, more)
	}
	return steps, events, nil
}

func (l Log) list(where string, args ...any) ([]Step, error) {
	steps := []Step{}
	err := l.steps("steps AS s CROSS JOIN runs AS r ON r.id = s.run WHERE "+where, func(s Step) { steps = append(steps, s) }, args...)
	return steps, err
}

func (l Log) steps(from string, visit func(Step), args ...any) error {
	return state.Each(l.store, "SELECT "+stepColumns+" FROM "+from, stepFields, visit, args...)
}

const stepColumns = `s.run, s.id & 0xFFFFFFFF, r.job, r.server, s.conversation, s.db, s.schema_name, s.table_name,
 s.kind, s.target, s.reason, s.pages, s.carried, s.sent, s.outcome, s.detail,
 s.attempts, s.started, s.ended, s.reader, s.cores, s.session, s.statement, s.output`

func stepFields(s *Step) []any {
	return []any{
		&s.Run, &s.Number, &s.Job, &s.Server, &s.Conversation, &s.Database, &s.Schema, &s.Table,
		&s.Kind, &s.Target, &s.Reason, &s.Pages, &s.Carried, storedTime{&s.Sent}, &s.Outcome, &s.Detail,
		&s.Attempts, storedTime{&s.Started}, storedTime{&s.Ended}, &s.Reader, &s.Cores, &s.Session, &s.Statement, &s.Output,
	}
}
