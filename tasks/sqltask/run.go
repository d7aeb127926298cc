package sqltask

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

const maxOutput = 1 << 20

// Run sends the batches in order on one session, and stops at the first that fails.
func (t *Task) Run(ctx context.Context, x tasks.Execution) (tasks.Result, error) {
	planned, err := tasks.Decode[intent](x.Step.Intent)
	if err != nil || planned.Digest != t.digest {
		return tasks.Result{}, errors.New("the script has changed since this run began, and was not sent; run the job again")
	}
	if t.script.perTable {
		if gone, err := planned.Table.Gone(ctx, x.Session); err != nil {
			return tasks.Result{}, err
		} else if gone {
			return tasks.Result{Skipped: "the table no longer exists"}, nil
		}
	}
	if err := t.limits().SetLockTimeout(ctx, x.Session, 0); err != nil {
		return tasks.Result{}, err
	}

	defer x.Session.Close() // the script may leave settings, locks or temporary tables behind
	x.Sent(t.script.render(planned.Table.Name))
	var output transcript
	err = t.send(ctx, x.Session, planned.Table.Name, &output)
	if !x.Session.Lost() {
		// Whoever cancelled wants the server free, which it is only after the rollback.
		open := rollBack(context.WithoutCancel(ctx), x.Session)
		if err == nil {
			err = open
		}
	}
	return tasks.Result{Output: output.String()}, t.judge(ctx, err)
}

func (t *Task) send(ctx context.Context, s *sqlserver.Session, table string, output *transcript) error {
	for _, b := range t.script.batches {
		text := b.render(table)
		for range b.times {
			messages, err := s.Script(ctx, text)
			output.add(messages)
			if err != nil && len(t.script.batches) > 1 {
				return fmt.Errorf("the batch at line %d: %w", b.line, err)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// rollBack returns nil only if the script left no transaction open.
func rollBack(ctx context.Context, s *sqlserver.Session) error {
	var open int
	switch err := s.Row(ctx, "SELECT @@TRANCOUNT", &open); {
	case errors.Is(err, sql.ErrNoRows):
		return errors.New("the script ended with NOEXEC, PARSEONLY or FMTONLY on, so it may not have done its work")
	case err != nil:
		return fmt.Errorf("cannot tell whether the script committed its work: %w", err)
	case open == 0:
		return nil
	}
	_, err := s.Script(ctx, "ROLLBACK TRANSACTION;")
	return errors.Join(errors.New("the script left a transaction open, so that work was rolled back; end it with COMMIT"), err)
}

// judge sets the class of a script's error. Its numbers may be about any object
// or database, so none of them makes the step a skip.
func (t *Task) judge(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		return err
	}
	switch class := sqlserver.Classify(err); {
	case class == sqlserver.Corrupt, t.Repeatable && (class == sqlserver.Busy || class == sqlserver.Transient):
		return err
	case t.Repeatable && class == sqlserver.Away: // the delivery must count, or it would be sent without end
		return sqlserver.Mark(sqlserver.Transient, err)
	}
	return sqlserver.Mark(sqlserver.Permanent, err)
}

// transcript keeps the start of what the server said.
type transcript struct {
	text    strings.Builder
	dropped int
}

func (t *transcript) add(messages []string) {
	for _, message := range messages {
		if t.text.Len() >= maxOutput {
			t.dropped++
		} else {
			t.text.WriteString(message + "\n")
		}
	}
}

func (t *transcript) String() string {
	if t.dropped > 0 {
		return fmt.Sprintf("%s(%d further messages were not kept)", t.text.String(), t.dropped)
	}
	return strings.TrimSuffix(t.text.String(), "\n")
}
