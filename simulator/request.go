package simulator

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/tds"
	"github.com/maintd/maintd/simulator/tsql"
)

// statement is one parsed statement of a batch.
type statement struct {
	// kind is the journal's, Other if empty. command is sys.dm_exec_requests's.
	kind, command string
	// run is called holding the server's lock, which the request's work, sleep,
	// lock and query give up while they wait. A maintenance statement calls
	// enter as soon as it knows what it acts on.
	run func(r *request) error
	// then lists the statements to run next, for IF and BEGIN ... END.
	then func(r *request) ([]statement, error)
	// pretend does what a client expects of a success, for a fault that leaves out the rest. It may be nil.
	pretend func(r *request) error
	text    string
}

// statements parse by their first word, in upper case, which is still to be taken.
var statements = map[string]func(c *tsql.Cursor) statement{}

func parseStatement(c *tsql.Cursor) statement {
	mark := c.Mark()
	parse := statements[strings.ToUpper(c.Peek().Text)]
	switch {
	case c.Peek().Kind != tsql.Word:
		c.Unexpected()
		return statement{}
	case parse == nil:
		c.Fail(tsql.Unsupported("the statement %s", c.Peek().Text))
		return statement{}
	}
	st := parse(c)
	st.text, st.kind = c.Since(mark), cmp.Or(st.kind, Other)
	for c.Accept(";") {
	}
	return st
}

func parseBatch(text string) (batch []statement, err error) {
	c := tsql.NewCursor(text)
	for c.Accept(";") {
	}
	for !c.Done() {
		batch = append(batch, parseStatement(c))
	}
	return batch, c.Err()
}

// request is a batch at work.
type request struct {
	*session
	// ctx ends with errAttention, errKilled or errDropped, or a *tsql.Error given to interrupt.
	ctx       context.Context
	interrupt context.CancelCauseFunc
	started   time.Time
	variables catalog.Variables
	// statements counts those of the batch. sessionsSeen are the ids in use at its last IF.
	statements   int
	sessionsSeen []int

	statement statement
	entry     *Event // the statement's start, once it is in the journal
	rows      int    // that it returned, or -1
	raised    int    // how many of its errors have been sent already
	// percent is set by the statements whose progress the server reports.
	percent     func() float64
	rollingBack bool
}

// run carries a request out, and returns how its reply ends.
func (se *session) run(ctx context.Context, message tds.Request) tds.Status {
	r := &request{session: se, variables: catalog.Variables{}}
	r.ctx, r.interrupt = context.WithCancelCause(ctx)
	defer r.interrupt(nil)
	text, err := r.bind(message)
	var batch []statement
	if err == nil {
		batch, err = parseBatch(text)
	}
	if accepted := se.server.options.Accepted; accepted != nil && err == nil {
		accepted(r.declarations() + text)
	}

	s := se.server
	s.mu.Lock()
	defer s.mu.Unlock()
	if message.Reset {
		se.settings = defaultSettings()
		s.unlock(se, true)
	}
	r.started, se.request = s.now(), r
	defer func() { se.request = nil }()
	if err != nil {
		batch = []statement{{kind: Other, text: text, run: func(*request) error { return err }}}
	}
	r.statements = len(batch)
	return r.runAll(batch)
}

// bind returns the text to run, and declares the parameters of sp_executesql.
func (r *request) bind(message tds.Request) (string, error) {
	if message.Procedure == "" {
		return message.Batch, nil
	}
	if !strings.EqualFold(message.Procedure, "sp_executesql") || len(message.Arguments) == 0 {
		return "EXEC " + message.Procedure, nil
	}
	text, _ := message.Arguments[0].Value.(string)
	if len(message.Arguments) == 1 {
		return text, nil
	}
	declarations, _ := message.Arguments[1].Value.(string)
	c := tsql.NewCursor(declarations)
	var names []string
	c.List(func() {
		names = append(names, strings.ToLower(c.Take(tsql.Variable)))
		r.variables[names[len(names)-1]] = catalog.Variable{Type: catalog.ParseType(c)}
	})
	err := c.Err()
	for i, argument := range message.Arguments[2:] {
		if err == nil && i < len(names) {
			err = r.variables.Set(cmp.Or(strings.ToLower(argument.Name), names[i]), argument.Value)
		}
	}
	return text, err
}

// declarations is T-SQL that declares the parameters.
func (r *request) declarations() (text string) {
	for _, name := range slices.Sorted(maps.Keys(r.variables)) {
		text += "DECLARE " + name + " " + r.variables[name].Type.String() + "; "
	}
	return text
}

// endsBatch are the errors of name resolution, after which the rest of a batch is not run.
var endsBatch = []int{137, 207, 208, 911, 916, 924, 927, 942, 976, 1205, tsql.NumberUnsupported}

func (r *request) runAll(batch []statement) tds.Status {
	for len(batch) > 0 && r.ctx.Err() == nil {
		st := batch[0]
		batch = batch[1:]
		if st.then != nil {
			next, err := r.branch(st)
			if err == nil {
				batch = slices.Concat(next, batch)
				continue
			}
			st.run = func(*request) error { return err }
		}
		err := r.runOne(st)
		all := tsql.All(err)
		switch {
		case errors.Is(err, errDropped):
			r.socket.Close()
			return tds.Fatal
		case errors.Is(err, errKilled):
			all = append(all, errSessionKilled)
		}
		status := r.report(all)
		if status&tds.Fatal != 0 {
			return status
		}
		r.conn.Done(status, r.rows)
		raised := st.command == "RAISERROR"
		if !raised && len(all) > 0 && (r.options["XACT_ABORT"] || slices.Contains(endsBatch, all[0].Number)) {
			break
		}
	}
	if errors.Is(context.Cause(r.ctx), errKilled) {
		return r.report([]*tsql.Error{errSessionKilled})
	}
	return 0
}

var errSessionKilled = tsql.Errorf(596, 21, "Cannot continue the execution because the session is in the kill state.")

// report sends a statement's errors. From severity 20 they end the connection.
func (r *request) report(all []*tsql.Error) (status tds.Status) {
	r.lastError = 0
	for _, e := range all {
		if r.raised > 0 {
			r.raised--
		} else {
			r.conn.Message(e.Number, e.Severity, e.Message, r.server.name())
		}
		if e.Severity > 10 {
			status, r.lastError = status|tds.Failed, e.Number
		}
		if e.Severity >= 20 {
			status |= tds.Fatal
		}
	}
	return status
}

func (r *request) runOne(st statement) (err error) {
	r.statement, r.entry, r.rows, r.percent = st, nil, -1, nil
	inTransaction := r.transactions > 0
	err = r.carryOut(st)
	r.server.unlock(r.session, false)
	if inTransaction && r.transactions == 0 {
		r.unlockTables()
	}
	r.begin(r.db.Name, nil)

	end, all := *r.entry, tsql.All(err)
	end.Event, end.Outcome = "end", "ok"
	for _, stop := range []error{errAttention, errKilled, errDropped} {
		if errors.Is(err, stop) {
			end.Outcome = stop.Error()
		}
	}
	if err != nil && end.Outcome == "ok" {
		if len(all) == 0 {
			err = tsql.Unsupported("%v", err)
			all = tsql.All(err)
		}
		end.Outcome, end.Error = "error", all[0].Number
	}
	r.server.journal.add(end)
	return err
}

func (r *request) carryOut(st statement) (err error) {
	if !(Event{Kind: st.kind}).Maintenance() {
		err = r.enter(r.db.Name, nil)
	}
	if err == nil {
		err = st.run(r)
	}
	switch {
	case err == nil:
		r.snapshotIfBroken()
	case !errors.Is(err, errNoEffect):
		return err
	case st.pretend != nil:
		return st.pretend(r)
	}
	return nil
}

// begin writes the statement's start to the journal, once.
func (r *request) begin(database string, t *table) {
	if r.entry != nil {
		return
	}
	r.entry = &Event{Event: "start", SPID: r.id, Database: database, SQL: r.statement.text, Kind: r.statement.kind}
	if t != nil {
		r.entry.Object = t.FullName()
	}
	r.server.journal.add(*r.entry)
}

// enter says what the statement acts on, and applies any fault. The table may
// be nil, and may be gone afterwards.
func (r *request) enter(database string, t *table) error {
	if r.entry != nil {
		return nil
	}
	r.begin(database, t)
	return r.applyFault(t)
}

// enterTable opens the database of a name, and enters its table, which is nil if there is none.
func (r *request) enterTable(name tsql.ObjectName) (*database, *table, error) {
	db, err := r.open(name.Database)
	if err != nil {
		return nil, nil, err
	}
	t := db.table(name.Schema, name.Object)
	return db, t, r.enter(db.Name, t)
}

// notice sends a message of severity 10 or less at once.
func (r *request) notice(number int, text string) {
	r.conn.Message(number, 0, text, r.server.name())
	r.unlocked(func() { _ = r.conn.Flush() }) // a broken socket cancels the request
}

// raise sends an error at once. The statement goes on, and must return it ahead of any other.
func (r *request) raise(e *tsql.Error) error {
	r.conn.Message(e.Number, e.Severity, e.Message, r.server.name())
	r.raised++
	r.unlocked(func() { _ = r.conn.Flush() })
	return e
}

// unlocked gives up the server's lock while it waits.
func (r *request) unlocked(wait func()) {
	r.server.mu.Unlock()
	defer r.server.mu.Lock()
	wait()
}
