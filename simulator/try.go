package simulator

import (
	"context"
	"slices"

	"github.com/maintd/maintd/simulator/tsql"
)

const throwCommand = "THROW"

func init() {
	statements["THROW"] = func(c *tsql.Cursor) statement {
		c.Expect("THROW")
		return statement{command: throwCommand, run: func(*request) error {
			return tsql.Errorf(10704, 15, "To rethrow an error, a THROW statement must be used inside a CATCH block.")
		}}
	}
}

// uncaught are the errors of compiling a statement, which no CATCH in the same batch sees.
var uncaught = []int{137, 207, 208, tsql.NumberUnsupported}

// parseTry follows BEGIN TRY. Its block holds plain statements, and a THROW must be the batch's last.
func parseTry(c *tsql.Cursor) statement {
	body := parseBlock(c)
	c.Expect("TRY", "BEGIN", "CATCH")
	handler := parseBlock(c)
	c.Expect("CATCH")
	throw := slices.IndexFunc(handler, func(st statement) bool { return st.command == throwCommand })
	if slices.ContainsFunc(body, func(st statement) bool { return st.then != nil }) || throw >= 0 && (throw < len(handler)-1 || !c.Done()) {
		c.Fail(tsql.Unsupported("this use of TRY"))
	}
	return statement{then: func(r *request) ([]statement, error) {
		err := r.try(body)
		all := tsql.All(err)
		fatal := slices.ContainsFunc(all, func(e *tsql.Error) bool { return e.Severity >= 20 })
		if len(all) == 0 || fatal || context.Cause(r.ctx) != nil || slices.Contains(uncaught, all[0].Number) {
			return nil, err
		}
		if throw >= 0 {
			handler[throw].run = func(*request) error { return err }
		}
		return handler, nil
	}}
}

// try runs statements up to the first that fails, and sends none of its errors.
func (r *request) try(body []statement) error {
	for _, st := range body {
		if err := r.runOne(st); err != nil {
			return err
		}
		r.conn.Done(0, r.rows)
	}
	return nil
}
