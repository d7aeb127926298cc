package reindex

import (
	"context"
	"errors"
	"slices"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

// repairJob is one attempt at a fix.
type repairJob struct {
	fix
	x        tasks.Execution
	settings *Settings
	// wholePages is Pages before what a paused rebuild has copied is taken off.
	wholePages int64
	// filegroups are those that a rebuild writes to.
	filegroups []int
	claim      *claim
	result     tasks.Result
}

// repair runs a rebuild or a reorganize.
func repair(ctx context.Context, x tasks.Execution, settings *Settings) (tasks.Result, error) {
	f, err := tasks.Decode[fix](x.Step.Intent)
	if err != nil {
		return tasks.Result{}, err
	}
	j := &repairJob{fix: f, x: x, settings: settings}
	err = j.start(ctx)
	// The paused copy must not keep the space: it is finished if that fits, or else discarded.
	for errors.Is(err, errFilegroupNearlyFull) && j.Resumable && !x.Session.Lost() {
		err = j.start(ctx)
	}
	// After a cancel or a lost connection, Settle looks.
	if err != nil && j.Resumable && ctx.Err() == nil && !x.Session.Lost() {
		err = j.afterFailure(ctx, err)
	}
	return j.result, err
}

func (j *repairJob) warn(text string) { j.result.Warnings = append(j.result.Warnings, text) }

// start sends the statement. Hours may have passed since it was planned, so it
// first makes sure that it is still right, and has room.
func (j *repairJob) start(ctx context.Context) (err error) {
	j.result.Skipped, err = j.reconsider(ctx)
	if j.result.Skipped != "" || err != nil {
		return err
	}
	j.claim, err = j.measureRoom(ctx)
	if err != nil {
		return err
	}
	data := j.claim.data
	log := j.claim.log
	if short := reserved.take(j.claim); short != nil {
		return j.makeDo(ctx, short)
	}
	defer reserved.release(j.claim)
	firstLook, err := j.judgeFiles(data, log)
	if err != nil {
		return err
	}
	// The lock timeout must not cut the low-priority wait short.
	if err := j.settings.SetLockTimeout(ctx, j.x.Session, j.Wait); err != nil {
		return err
	}
	statement := j.statement(j.x.Grant.Cores)
	if j.Resumable {
		if err := j.recordResidue(j.x, statement); err != nil {
			return err
		}
	}
	if err := j.execWatched(ctx, statement, firstLook); err != nil {
		return j.explain(ctx, j.x, err)
	}
	j.result.Facts = j.finished(ctx, j.x, j.settings)
	return nil
}

// reconsider says why the fix is no longer needed, or is empty. It brings
// Resume and Pages up to date.
func (j *repairJob) reconsider(ctx context.Context) (reason string, err error) {
	partitions, reason, err := lookUp(ctx, j.x.Session, j.Table, j.Target)
	if reason != "" || err != nil {
		return reason, err
	}
	operations, err := readOperations(ctx, j.x.Session, j.x.Input, j.Table.ID)
	if err != nil {
		return "", err
	}
	if j.Target.Type.btree() {
		j.Pages = j.Target.size(partitions).Scanned()
	}
	j.wholePages = j.Pages
	paused := slices.IndexFunc(operations, j.pausedAs)
	j.Resume = paused >= 0 // one that was discarded meanwhile starts afresh
	switch {
	case j.Resume:
		j.Pages = operations[paused].left(j.Pages)
	case len(operations) > 0:
		return "", sqlserver.Mark(sqlserver.Busy, errors.New(operations[0].inTheWay()))
	case j.Target.replaced(partitions):
		return "it has been rebuilt or switched since it was measured", nil
	}
	return "", nil
}

// lookUp reads a target as it is now, and says why the target must be
// left alone, if so. A rebuild would enable an index that a load has disabled.
func lookUp(ctx context.Context, s *sqlserver.Session, table catalog.Ref,
	t target) (partitions catalog.Partitions, reason string, err error) {
	type row struct {
		id       int32
		name     string
		disabled bool
	}
	rows, err := sqlserver.Query(ctx, s, "SELECT index_id, ISNULL(name, N''), is_disabled FROM sys.indexes WHERE "+catalog.SameTable,
		func(r *row) []any { return []any{&r.id, &r.name, &r.disabled} }, table.Args()...)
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
	partitions, err = t.readPartitions(ctx, s, table.ID)
	if err == nil && t.Partition > 0 && len(partitions.Of(t.Index)) == 0 {
		reason = "the partition no longer exists"
	}
	return partitions, reason, err
}

// explain tells a dropped object from a missing permission, which the server reports alike.
func (f fix) explain(ctx context.Context, x tasks.Execution, failure error) error {
	if sqlserver.Classify(failure) != sqlserver.Vanished {
		return failure
	}
	_, reason, err := lookUp(ctx, x.Session, f.Table, f.Target)
	switch {
	case err != nil:
		return err
	case reason == "":
		return f.Table.StillThere(failure)
	}
	return failure
}

// finished returns the facts that stand once the fix has succeeded.
func (f fix) finished(ctx context.Context, x tasks.Execution, settings *Settings) (facts []tasks.Fact) {
	if f.Action != reorganize && f.Target.Partition == 0 { // it has updated statistics
		facts = rememberModifications(ctx, x, settings, f.Table.ID)
	}
	if f.Resumable {
		facts = append(facts, x.Fact(tasks.Residue, f.residueKey(), nil))
	}
	partitions, err := f.Target.readPartitions(ctx, x.Session, f.Table.ID)
	if err != nil { // the fix stands; without a stamp, the next run measures again
		return append(facts, x.Fact(measuredFact, f.Target.key(f.Table.ID), nil))
	}
	for i, t := range append([]target{f.Target}, f.Also...) {
		wasRead := f.Target.Partition == 0 || t.Partition == f.Target.Partition
		if i == 0 || wasRead && t.replaced(partitions) {
			facts = append(facts, t.fact(x.Input, f.Table.ID, t.stampAt(partitions), figures{Pages: t.Pages, Fixed: true}))
		}
	}
	return facts
}
