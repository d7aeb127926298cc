package reindex

import (
	"context"
	"fmt"
	"slices"

	"github.com/maintd/maintd/internal/mssql"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

// repair runs a rebuild or a reorganize. Hours may have passed since it was
// planned, so it first makes sure that it is still right.
func repair(ctx context.Context, x tasks.Execution, settings *Settings) (result tasks.Result, err error) {
	f, err := tasks.Decode[fix](x.Step.Intent)
	if err != nil {
		return result, err
	}
	if result.Skipped, err = f.reconsider(ctx, x); result.Skipped != "" || err != nil {
		return result, err
	}
	if f.Action != reorganize && !f.Resume {
		var release func()
		if result, release, err = f.needRoom(ctx, x); result.Skipped != "" || err != nil {
			return result, err
		}
		defer release()
	}
	// The lock timeout must not cut the low-priority wait short.
	if err := settings.SetLockTimeout(ctx, x.Session, f.Wait); err != nil {
		return result, err
	}
	statement := f.statement(x.Grant.Cores)
	if f.Resumable {
		if err := f.claim(x, statement); err != nil {
			return result, err
		}
	}
	if _, err := x.Exec(ctx, statement); err != nil {
		return result, f.explain(ctx, x, err)
	}
	result.Facts = f.finished(ctx, x)
	return result, nil
}

// reconsider says why the fix is no longer wanted, or is empty. It sets
// f.Resume if an earlier attempt left the rebuild paused.
func (f *fix) reconsider(ctx context.Context, x tasks.Execution) (reason string, err error) {
	partitions, reason, err := lookUp(ctx, x.Session, f.Table, f.Target)
	if reason != "" || err != nil {
		return reason, err
	}
	operations, err := readOperations(ctx, x.Session, x.Input, f.Table.ID)
	switch {
	case err != nil:
		return "", err
	case slices.ContainsFunc(operations, f.pausedAs):
		f.Resume = true
	case len(operations) > 0 && operations[0].ours != nil:
		return "", mssql.Mark(mssql.Busy, fmt.Errorf("the rebuild of %s has to finish first", mssql.Name(operations[0].name)))
	case len(operations) > 0:
		return operations[0].inTheWay(), nil
	case f.Resume:
		return "the rebuild is no longer paused: it was finished or discarded", nil
	case f.Target.replaced(partitions):
		return "it has been rebuilt or switched since it was measured", nil
	}
	return "", nil
}

// lookUp reads a target's table as it is now, and says why the target must be
// left alone, if so. A rebuild would enable an index that a load has disabled.
func lookUp(ctx context.Context, s *mssql.Session, table catalog.Ref, t target) (partitions catalog.Partitions, reason string, err error) {
	type row struct {
		id       int32
		name     string
		disabled bool
	}
	rows, err := mssql.Query(ctx, s, "SELECT index_id, ISNULL(name, N''), is_disabled FROM sys.indexes WHERE "+table.Condition(),
		func(r *row) []any { return []any{&r.id, &r.name, &r.disabled} })
	if err != nil {
		return nil, "", err
	}
	at := slices.IndexFunc(rows, func(r row) bool { return r.id == t.Index && r.name == t.Name })
	switch {
	case len(rows) == 0:
		return nil, "the table no longer exists", catalog.ConfirmAbsence(ctx, s)
	case at < 0:
		return nil, "the index no longer exists", nil
	case rows[at].disabled:
		return nil, catalog.IndexDisabled, nil
	case slices.ContainsFunc(rows, func(r row) bool { return r.disabled && t.Type == heap }):
		return nil, heapWouldEnable, nil
	}
	if partitions, err = catalog.ReadPartitions(ctx, s, table.ID); err == nil && int(t.Partition) > len(partitions.Of(t.Index)) {
		reason = "the partition no longer exists"
	}
	return partitions, reason, err
}

// explain tells a dropped object from a missing permission, which the server reports alike.
func (f fix) explain(ctx context.Context, x tasks.Execution, failure error) error {
	switch mssql.Classify(failure) {
	case mssql.Vanished:
		_, reason, err := lookUp(ctx, x.Session, f.Table, f.Target)
		if err != nil {
			return err
		}
		if reason == "" {
			return f.Table.StillThere(failure)
		}
	case mssql.Exhausted:
		if f.Resumable {
			return fmt.Errorf("%w; the rebuild stays paused and keeps its space until the next run resumes it, or you run %s ABORT", failure, f.alter())
		}
	}
	return failure
}

// finished returns the facts that stand once the fix has succeeded.
func (f fix) finished(ctx context.Context, x tasks.Execution) (facts []tasks.Fact) {
	if f.Resumable {
		facts = append(facts, x.Fact(tasks.Residue, f.residueKey(), nil))
	}
	partitions, err := catalog.ReadPartitions(ctx, x.Session, f.Table.ID)
	if err != nil { // the fix stands; without a stamp, the next run measures again
		return append(facts, x.Fact(measuredFact, f.Target.key(f.Table.ID), nil))
	}
	for i, t := range append([]target{f.Target}, f.Also...) {
		if i == 0 || t.replaced(partitions) {
			facts = append(facts, t.fact(x.Input, f.Table.ID, t.stampAt(partitions), figures{Pages: t.Pages, Fixed: true}))
		}
	}
	return facts
}
