package checkdb

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/internal/mssql"
	"github.com/maintd/maintd/tasks"
)

// Run sends one DBCC command, and remembers what came of it.
func (t *Task) Run(ctx context.Context, x tasks.Execution) (tasks.Result, error) {
	c, err := tasks.Decode[check](x.Step.Intent)
	if err != nil {
		return tasks.Result{}, err
	}
	if err := t.limits().SetLockTimeout(ctx, x.Session, 0); err != nil {
		return tasks.Result{}, err
	}
	changed, err := speakEnglish(ctx, x.Session)
	if changed {
		defer x.Session.Close()
	}
	if err != nil {
		return tasks.Result{}, err
	}
	statement := c.statement(x.Database.Name, x.Grant.Cores)
	messages, err := x.Exec(ctx, statement)
	messages = slices.DeleteFunc(messages, routine.MatchString)
	result := tasks.Result{Output: strings.Join(messages, "\n")}
	if evidence := damage(messages, err); evidence != "" {
		// Recorded at once: backups must be kept even if this run is aborted now.
		found := x.Fact(tasks.Corruption, c.key(), tasks.Encode(finding{x.Now, c.effective(), statement}))
		err := fmt.Errorf("corruption found in database %s: %s", mssql.Name(x.Database.Name), evidence)
		return result, mssql.Mark(mssql.Corrupt, errors.Join(err, x.Memory.Record(found)))
	}
	if i := slices.IndexFunc(messages, gaveUp.MatchString); err == nil && i >= 0 {
		err = errors.New(messages[i])
	}
	if err != nil {
		return result, couldNotCheck(ctx, x, c, err)
	}
	if c.Partial {
		result.Warnings = []string{mssql.Name(x.Database.Name) + " has a filegroup offline, so this does not count as a good check"}
		return result, nil
	}
	return passed(x.Input, c, result)
}

// speakEnglish is needed since some of what DBCC says comes with no number to go by.
func speakEnglish(ctx context.Context, s *mssql.Session) (changed bool, err error) {
	var language int
	if err := s.Row(ctx, "SELECT @@LANGID", &language); err != nil || language == 0 {
		return false, err
	}
	_, err = s.Exec(ctx, "SET LANGUAGE us_english;")
	return true, err
}

const deadlocked = "A deadlock occurred while trying to lock this object"

var (
	// Without NO_INFOMSGS, these come for every table.
	routine = regexp.MustCompile(`^DBCC results for |^There are \d+ rows in |^DBCC execution completed`)
	// DBCC's last line counts what it found, whatever the errors' numbers.
	verdict = regexp.MustCompile(`^CHECK[A-Z]+ found (?:[1-9]\d* allocation errors and \d+|0 allocation errors and [1-9]\d*) consistency errors`)
	// Errors that precede a cancel or a broken connection arrive without their
	// numbers. Most name a page, as (file:page).
	damageText = regexp.MustCompile(`\(\d+:\d+\)|^(?:Table error|Database error|Check Catalog Msg|Object ID -?\d+, index ID)`)
	// DBCC reports these as mere information, though it left something unchecked.
	gaveUp = regexp.MustCompile(deadlocked + `|^The check statement was aborted|^DBCC cross-rowset check failed|could not output results`)
	// These mean damage when DBCC raises them, beside those of class Corrupt.
	damageNumbers = []int32{211, 605, 2511, 2533, 2534, 2537, 2575, 2576, 2579, 5242, 5243, 5250, 7984, 7985, 7986, 7987, 7988, 7995}
)

// damage returns the line that best shows that a check found corruption, or nothing.
func damage(messages []string, err error) string {
	for _, message := range slices.Backward(messages) {
		if verdict.MatchString(message) {
			return message
		}
	}
	var numbered []string
	if refusal, ok := errors.AsType[*mssql.Error](err); ok {
		for _, m := range refusal.All {
			one := &mssql.Error{All: []mssql.Message{m}}
			if mssql.Classify(one) == mssql.Corrupt || slices.Contains(damageNumbers, m.Number) {
				return one.Error()
			}
			numbered = append(numbered, m.Text)
		}
	}
	for _, message := range messages {
		if err != nil && damageText.MatchString(message) && !slices.Contains(numbered, message) {
			return message
		}
	}
	return ""
}

// couldNotCheck lets a check count as skipped only if its own subject is gone.
func couldNotCheck(ctx context.Context, x tasks.Execution, c check, err error) error {
	err = fmt.Errorf("could not check: %w", err)
	switch {
	case mssql.Denied(err):
		return mssql.Mark(mssql.Permanent, fmt.Errorf("%w; add the login to the database's db_owner role", err))
	case mssql.Has(err, 5245), strings.Contains(err.Error(), deadlocked): // it passed over a locked table
		return mssql.Mark(mssql.Busy, err)
	case mssql.Classify(err) != mssql.Vanished || mssql.Has(err, 911, 2520): // no such database
		return err
	case c.Scope == oneTable:
		if gone, _ := c.Object.Gone(ctx, x.Session); gone {
			return err
		}
	}
	return mssql.Mark(mssql.Permanent, err)
}

// passed adds the facts that follow from a good check.
func passed(in tasks.Input, c check, result tasks.Result) (tasks.Result, error) {
	var more []tasks.Fact
	var standing []finding
	var err error
	switch c.Scope {
	case systemCatalog:
		more, err = nextRound(in, c)
	case wholeDatabase:
		reached := c.Depth
		// Without a snapshot DBCC takes locks instead, and says what it left out.
		if !reached.TabLock && strings.Contains(result.Output, "will not check") {
			reached.TabLock = true
			result.Warnings = append(result.Warnings, mssql.Name(in.Database.Name)+": "+result.Output)
		}
		more, standing, err = clearFindings(in, reached)
	}
	if len(standing) > 0 {
		result.Warnings = append(result.Warnings, fmt.Sprintf("%s passed, but its backups are kept until a later whole check passes that is as thorough as the one that found corruption on %s: %s",
			mssql.Name(in.Database.Name), standing[0].Began.Format(time.DateOnly), standing[0].Command))
	}
	result.Facts = append(more, in.Fact(c.kind(), c.key(), tasks.Encode(in.Now)))
	return result, err
}
