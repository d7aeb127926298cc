package backup

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/tasks"
)

// recheckInterval outlasts a verification, so that a log job does not queue behind one.
const recheckInterval = 24 * time.Hour

// inDoubt reports a backup whose verification was asked for, and has neither passed nor found damage.
func (r record) inDoubt() bool { return r.Unverified && r.Unusable == "" && len(r.Damaged) == 0 }

// addRecheck has a full backup in doubt verified again, if this job relies on it.
// The step goes to the queue of full backups, where it cannot run beside the first verification.
func (p *planner) addRecheck() error {
	if p.Type == chain.Full || len(p.plan.Work) == 0 {
		return nil
	}
	full, found, err := recallOne[record](p.in, latestFact, string(chain.Full))
	if !found || err != nil || !full.inDoubt() || full.Fork() != p.state.fork {
		return err
	}
	recheck := tasks.Step{Kind: verifyStep, Target: full.Copies[0][0], Reason: "its verification has not passed",
		Pages: int64(p.state.size / pageSize), Intent: tasks.Encode(intent{Backup: &full, Recheck: true})}
	first := &p.plan.Work[0]
	due := p.in.Now.Sub(cmp.Or(full.Rechecked, full.Recorded)) > recheckInterval || full.ofFormat1() && full.Rechecked.IsZero()
	switch kind := first.Steps[0].Kind; {
	case kind == "backup-"+string(chain.Diff) && p.state.isBase(full.backup):
		first.Steps = slices.Insert(first.Steps, 0, recheck)
	case kind == "backup-"+string(chain.Log) && due:
		p.plan.Work = append(p.plan.Work, tasks.Work{Queue: tasks.Backups, Steps: []tasks.Step{recheck}})
	}
	return nil
}

// recheck fails only for damage. What else keeps a backup from being verified has failed its own job.
func (t *Task) recheck(ctx context.Context, x tasks.Execution, full record) (tasks.Result, error) {
	r := t.runner(x)
	kept, found, err := recallOne[record](x.Input, fileFact, full.Tag)
	if err != nil {
		return r.result, err
	}
	if !found || !kept.inDoubt() {
		r.result.Skipped = "it needs no verification any more"
		// State format 1 did not note a pass in the latest record.
		return r.result, r.amendLatest(full, func(latest *record) { latest.Unverified = false })
	}
	damaged, failure := r.verifyCopies(ctx, kept)
	if damaged || failure == nil || r.files.broken(ctx) {
		return r.result, failure
	}
	r.result.Skipped = kept.Copies[0][0] + " still cannot be verified: " + failure.Error()
	r.warn(r.result.Skipped)
	return r.result, r.amendLatest(full, func(latest *record) { latest.Rechecked = x.Now })
}
