package backup

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// noteLSNs places a log backup that msdb failed to record between the ends of the
// chain before and after it. That serves a login which may not read its header.
func (r *runner) noteLSNs(ctx context.Context, a *recovery.Attempt, before msdb.ChainState) {
	if a.Type != chain.Log || !a.MovesMarker() || !a.SeesMarker {
		return
	}
	after, err := msdb.ReadChainState(ctx, r.x.Session, r.x.Database.Name)
	if err != nil || after.Fork != before.Fork || after.LogStart.Before(before.LogStart) {
		return
	}
	a.Set = before.NextLog()
	a.Last = after.LogStart
	a.Started = before.Now.Truncate(time.Second)
	a.Finished = after.Now.Truncate(time.Second)
	a.BulkLogged = r.x.Database.Recovery == "bulk_logged" // it may be
}

func outcomeOf(messages []string, err error) recovery.Outcome {
	switch {
	case err == nil, sqlserver.Has(err, errNotRecorded), slices.ContainsFunc(messages, processed.MatchString):
		return recovery.Succeeded
	case !sqlserver.Has(err, sqlserver.Terminating): // it may be msdb's error, after a backup that is whole
		return recovery.NoAnswer
	case sqlserver.Denied(err), sqlserver.Has(err, errsBeforeWriting...):
		return recovery.NotBegun
	}
	return recovery.Failed
}

// conclude resolves a backup whose statement has ended, with failure or nil.
// Nothing that goes wrong here undoes a success: a later step resolves what is left.
func (r *runner) conclude(ctx context.Context, a recovery.Attempt, st msdb.ChainState, failure error) error {
	written, err := r.resolve(ctx, a)
	if err != nil {
		r.warn(err.Error())
	}
	if written == nil && a.Outcome == recovery.Succeeded {
		written = &a.Record
	}
	taken := written != nil && (a.Outcome == recovery.Succeeded || written.ID != "")
	if !taken && a.Type == chain.Log && sqlserver.Has(failure, sqlserver.LockTimedOut, errOtherBackup) {
		return sqlserver.Mark(sqlserver.Away, failure) // it comes again, for as long as another backup would wait
	}
	if err := r.sendSettleStep(a.Type, written); err != nil {
		r.warn("cannot tell what earlier backups left: " + err.Error())
	}
	if taken && a.Type == chain.Full && (written.ID == "" || written.Unusable != "") {
		r.countBadFull()
	}
	switch {
	case !taken:
		return r.refused(ctx, st, failure)
	case written.Unusable != "":
		return fmt.Errorf("the server cannot read %s, which it has just written", a.Path())
	case len(sqlserver.Numbers(failure)) > 0:
		r.warn("the backup is whole, but msdb failed to record it: " + failure.Error())
	}
	r.follow(*written)
	return nil
}

// follow sends the steps that come after a successful backup.
func (r *runner) follow(written recovery.Record) {
	if written.Unverified {
		r.sendAfter(written.Type, tasks.Step{
			Kind: verifyStep, Target: written.Path(), Pages: r.x.Step.Pages, Intent: tasks.Encode(intent{Backup: &written}),
		})
		return
	}
	var steps []tasks.Step
	if r.retains() {
		steps = append(steps, r.newRetentionStep(nil))
	}
	if written.Type == chain.Full && written.ID != "" {
		r.change(r.key.SetBadFulls(recovery.BadFulls{}))
	}
	if written.Type == chain.Full {
		r.change(r.key.SetFullFailed(time.Time{}))
		steps = append(steps, tidying(r.x.Input)...)
	}
	if len(steps) > 0 {
		r.result.More = append(r.result.More, tasks.Work{Queue: tasks.Expiry, Steps: steps})
	}
}

// sendAfter has a step follow a backup. That of a log backup goes to another
// queue, where the database's next one does not wait for it.
func (r *runner) sendAfter(kind chain.Type, step tasks.Step) {
	if kind == chain.Log {
		r.result.More = append(r.result.More, tasks.Work{Queue: tasks.LogVerification, Steps: []tasks.Step{step}})
	} else {
		r.result.Next = append(r.result.Next, step)
	}
}

// refused deals with a database whose chain changed after it was planned.
func (r *runner) refused(ctx context.Context, st msdb.ChainState, err error) error {
	missing := noBase
	switch {
	case sqlserver.Has(err, errSimpleRecovery):
		r.result.Skipped = simpleRecovery
		return nil
	case sqlserver.Has(err, errServiceManaged):
		r.result.Skipped = serviceManaged
		r.result.Skips = append(r.result.Skips, serviceManagedSkip(r.x.Database))
		return nil
	case !sqlserver.Has(err, errNoBase, errNoChain), r.x.Database.Secondary:
		return err
	case sqlserver.Has(err, errNoChain):
		missing = noChain
	}
	if refusal := r.refusesFull(missing); refusal != "" {
		return fmt.Errorf("%s: %w", refusal, err)
	}
	p := &planner{Task: r.Task, in: r.x.Input, session: r.x.Session, state: st}
	if err := p.addFull(ctx, missing, false); err != nil {
		return err
	}
	r.passOn(p.plan)
	r.result.Skipped = r.fullInstead(r.x.Database, missing)
	r.warn(r.result.Skipped)
	return nil
}
