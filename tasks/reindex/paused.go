package reindex

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
	"github.com/maintd/maintd/tasks/internal/statistics"
	"github.com/maintd/maintd/value"
)

// residue is recorded before a resumable rebuild is sent. The server keeps the
// statement's text, and that is how a paused rebuild is known to be ours.
type residue struct {
	Job       string    `json:"job"`
	At        time.Time `json:"at"`
	Statement string    `json:"statement"`
	Fix       fix       `json:"fix"`
}

func residueKey(table, index int32) string { return fmt.Sprintf("%d/%d", table, index) }

func (f fix) residueKey() string { return residueKey(f.Table.ID, f.Target.Index) }

// recordResidue records that this job is about to start or resume the rebuild.
func (f fix) recordResidue(x tasks.Execution, statement string) error {
	r := residue{Statement: statement, Fix: f}
	if f.Resume {
		earlier, err := tasks.Recall[residue](x.Input, tasks.Residue)
		if err != nil {
			return err
		}
		r = earlier[f.residueKey()]
	}
	r.Job = x.Job
	r.At = x.Now
	r.Fix.Instead = nil
	return x.Memory.Record(x.Fact(tasks.Residue, f.residueKey(), tasks.Encode(r)))
}

// operation is a resumable index operation that is running or paused.
type operation struct {
	table, index int32
	name, text   string
	paused       bool
	percent      float64
	// ours is nil for someone else's.
	ours *residue
}

func (op operation) key() string { return residueKey(op.table, op.index) }

func (op operation) inTheWay() string {
	state := "running"
	owner := "someone else"
	if op.paused {
		state = "paused"
	}
	if op.ours != nil {
		owner = fmt.Sprintf("job %q", op.ours.Job)
	}
	return fmt.Sprintf("%s has a resumable operation on %s, %s at %.0f%%; the table is left alone until that is finished or aborted",
		owner, sqlserver.Name(op.name), state, op.percent)
}

// resumption is the fix that finishes one of our own paused rebuilds.
func (op operation) resumption(table catalog.Ref) fix {
	f := op.ours.Fix
	f.Table = table
	f.Target.Name = op.name
	f.Resume = true
	f.Pages = op.left(f.Pages)
	return f
}

// left is how many of an index's pages it has yet to copy.
func (op operation) left(pages int64) int64 { return int64(float64(pages) * (100 - op.percent) / 100) }

// covers reports whether the fix works on a target, or on a part of it.
func (f fix) covers(t target) bool {
	return t.Index == f.Target.Index && (t.Partition == f.Target.Partition || f.Target.Partition == 0)
}

// pausedAs reports whether an operation is this very rebuild, paused.
func (f fix) pausedAs(op operation) bool {
	return f.Resumable && op.paused && op.ours != nil && op.index == f.Target.Index && op.ours.Fix.Target.Partition == f.Target.Partition
}

const operationsQuery = `SELECT object_id, index_id, name, ISNULL(sql_text, N''), CASE WHEN state = 1 THEN 1 ELSE 0 END, percent_complete
FROM sys.index_resumable_operations`

// readOperations lists the operations on a table or, with 0, in the database.
func readOperations(ctx context.Context, s *sqlserver.Session, in tasks.Input, table int32) ([]operation, error) {
	if !canResume(in.Server) {
		return nil, nil
	}
	query := operationsQuery
	if table != 0 {
		query += " WHERE object_id = @p1"
	}
	operations, err := sqlserver.Query(ctx, s, query, func(op *operation) []any {
		return []any{&op.table, &op.index, &op.name, &op.text, &op.paused, &op.percent}
	}, table)
	if err != nil || len(operations) == 0 {
		return nil, err
	}
	residues, err := tasks.Recall[residue](in, tasks.Residue)
	for i, op := range operations {
		if r, ok := residues[op.key()]; ok && r.Statement == strings.Trim(op.text, "; \r\n") {
			operations[i].ours = &r
		}
	}
	return operations, err
}

// readAllOperations also returns the facts that forget residue with no operation left.
func readAllOperations(ctx context.Context, s *sqlserver.Session, in tasks.Input) (operations []operation, forget []tasks.Fact, err error) {
	residues, err := tasks.Recall[residue](in, tasks.Residue)
	if err != nil {
		return nil, nil, err
	}
	operations, err = readOperations(ctx, s, in, 0)
	for key, r := range residues {
		// A recent one may be another job's, whose statement still waits for its lock.
		onServer := slices.ContainsFunc(operations, func(op operation) bool { return op.ours != nil && op.key() == key })
		if !onServer && in.Now.Sub(r.At) > r.Fix.Wait+time.Hour {
			forget = append(forget, in.Fact(tasks.Residue, key, nil))
		}
	}
	return operations, forget, err
}

// Inspect finds out whether an interrupted rebuild finished, or is paused.
func (t *Task) Inspect(ctx context.Context, x tasks.Execution) (result tasks.Result, done bool, err error) {
	if x.Step.Measures || x.Step.Kind == reorganize || statistics.IsStep(x.Step) {
		return result, false, nil
	}
	f, err := tasks.Decode[fix](x.Step.Intent)
	if err != nil {
		return result, false, err
	}
	operations, err := readOperations(ctx, x.Session, x.Input, f.Table.ID)
	if at := slices.IndexFunc(operations, f.pausedAs); at >= 0 {
		err = f.reportPause(ctx, x, operations[at], &result)
	}
	if err != nil || len(operations) > 0 {
		return result, false, err
	}
	partitions, gone, err := lookUp(ctx, x.Session, f.Table, f.Target)
	done = err == nil && gone == "" && f.Target.replaced(partitions)
	if done {
		result.Facts = f.finished(ctx, x, t.settingsFor(x.Database, x.Schema, x.Table))
	}
	return result, done, err
}

// afterFailure deals with the rebuild that a failure has left paused, and adds that to the error.
func (j *repairJob) afterFailure(ctx context.Context, failure error) error {
	operations, err := readOperations(ctx, j.x.Session, j.x.Input, j.Table.ID)
	if err != nil {
		return fmt.Errorf("%w; the rebuild may be left paused", failure)
	}
	at := slices.IndexFunc(operations, j.pausedAs)
	if at < 0 {
		return failure
	}
	if sqlserver.Has(failure, errsNoSpace...) { // its copy is what the application now lacks
		if err := j.discard(ctx); err != nil {
			j.warn(err.Error())
		} else {
			return fmt.Errorf("%w; its paused copy was discarded, to free the space", failure)
		}
	}
	_ = j.reportPause(ctx, j.x, operations[at], &j.result) // only the time of its discarding is then unknown
	return fmt.Errorf("%w; the rebuild stays %s", failure, j.result.Output)
}

// errsNoSpace say that a filegroup is full, or that a database of Azure has reached its size.
var errsNoSpace = []int32{1101, 1105, 40544}

// discard aborts the job's own paused rebuild.
func (j *repairJob) discard(ctx context.Context) error {
	_, err := j.x.Exec(ctx, j.alter()+" ABORT")
	if err != nil && !sqlserver.Has(err, errNothingPending) {
		return fmt.Errorf("the paused rebuild of %s could not be discarded: %w", j.describe(j.x.Database), err)
	}
	j.result.Facts = append(j.result.Facts, j.x.Fact(tasks.Residue, j.residueKey(), nil))
	return nil
}

// reportPause leaves the percentage out of its warnings, so that a run gives each only once.
func (f fix) reportPause(ctx context.Context, x tasks.Execution, op operation, result *tasks.Result) error {
	result.Output = fmt.Sprintf("paused at %.0f%%", op.percent)
	result.Warnings = append(result.Warnings, fmt.Sprintf("the rebuild of %s was paused; until maintd resumes it, or you run %s ABORT, "+
		"it keeps its copy and makes schema changes on the table fail", f.describe(x.Database), f.alter()))
	discarded, err := f.discardWarning(ctx, x)
	result.Warnings = append(result.Warnings, discarded...)
	return err
}

const discardQuery = `SELECT CAST(value AS int) FROM sys.database_scoped_configurations ` +
	`WHERE name = N'PAUSED_RESUMABLE_INDEX_ABORT_DURATION_MINUTES'`

// discardWarning warns if the server may throw the paused rebuild away before the next run.
func (f fix) discardWarning(ctx context.Context, x tasks.Execution) ([]string, error) {
	minutes, err := sqlserver.Column[int](ctx, x.Session, discardQuery)
	if len(minutes) == 0 || minutes[0] == 0 { // it is kept for ever
		return nil, err
	}
	kept := time.Duration(minutes[0]) * time.Minute
	next := "the job has no schedule to resume it"
	if !x.NextRun.IsZero() {
		// The pause came after the step began, so this errs towards a warning.
		if x.NextRun.Sub(x.Now) < kept {
			return nil, nil
		}
		next = "the job next runs at " + x.NextRun.Format("2006-01-02 15:04 MST")
	}
	return []string{fmt.Sprintf("the server discards the rebuild of %s once it has been paused for %s, and %s; "+
		"run the job before then, or raise the database's PAUSED_RESUMABLE_INDEX_ABORT_DURATION_MINUTES",
		f.describe(x.Database), value.Duration(kept), next)}, nil
}

const errNothingPending = 10638

// Abandon aborts the job's paused rebuilds in a database.
func (t *Task) Abandon(ctx context.Context, in tasks.Input) (discarded []string, err error) {
	residues, err := tasks.Recall[residue](in, tasks.Residue)
	if err != nil {
		return nil, err
	}
	s, err := in.Pool.Catalog(ctx, in.Database.Name)
	if err != nil {
		return nil, err
	}
	defer s.Release()
	operations, err := readOperations(ctx, s, in, 0)
	if err != nil {
		return nil, err
	}
	for key, r := range residues {
		if r.Job != in.Job {
			continue
		}
		if at := slices.IndexFunc(operations, func(op operation) bool { return op.ours != nil && op.key() == key }); at >= 0 {
			f := operations[at].resumption(r.Fix.Table)
			if _, failure := s.Exec(ctx, f.alter()+" ABORT"); failure != nil && !sqlserver.Has(failure, errNothingPending) {
				where := "there"
				if in.Database.Secondary {
					where = "on the availability group's primary"
				}
				err = errors.Join(err, fmt.Errorf("a paused rebuild is left in %s; run %s ABORT %s: %w",
					sqlserver.Name(in.Database.Name), f.alter(), where, failure))
				continue
			}
			discarded = append(discarded, "the paused rebuild of "+f.describe(in.Database))
		}
		err = errors.Join(err, in.Memory.Record(in.Fact(tasks.Residue, key, nil)))
	}
	return discarded, err
}
