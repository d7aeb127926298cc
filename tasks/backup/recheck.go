package backup

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/tasks"
)

// recheckInterval outlasts a verification, so that a log job does not queue behind one.
const recheckInterval = 24 * time.Hour

// addRecheck has a full backup in doubt verified again, if this job relies on it.
// The step goes to the queue of full backups, where it cannot run beside the first verification.
func (p *planner) addRecheck() error {
	if p.Type == chain.Full || len(p.plan.Work) == 0 {
		return nil
	}
	latest, err := p.in.Backups.Latest(keyOf(p.in))
	at := slices.IndexFunc(latest, func(r recovery.Record) bool { return r.Type == chain.Full && !r.CopyOnly })
	if at < 0 {
		return err
	}
	full := latest[at]
	if full.Gone || !full.InDoubt() || full.Fork() != p.state.Fork {
		return nil
	}
	recheck := tasks.Step{Kind: verifyStep, Target: full.Path(), Reason: "its verification has not passed",
		Pages: int64(p.state.Size / msdb.PageSize), Intent: tasks.Encode(intent{Backup: &full, Recheck: true})}
	first := &p.plan.Work[0]
	due := p.in.Now.Sub(cmp.Or(full.Rechecked, full.Recorded)) > recheckInterval || full.OfFirstRelease() && full.Rechecked.IsZero()
	switch kind := first.Steps[0].Kind; {
	case kind == "backup-"+string(chain.Diff) && p.state.IsBase(full.Backup):
		first.Steps = slices.Insert(first.Steps, 0, recheck)
	case kind == "backup-"+string(chain.Log) && due:
		p.plan.Work = append(p.plan.Work, tasks.Work{Queue: tasks.Backups, Steps: []tasks.Step{recheck}})
	}
	return nil
}

// recheck fails only for damage. What else keeps a backup from being verified has failed its own job.
func (t *Task) recheck(ctx context.Context, x tasks.Execution, full recovery.Record) (tasks.Result, error) {
	r := t.runner(x)
	kept, found, err := x.Backups.Find(r.key, full.Tag)
	if err != nil {
		return r.result, err
	}
	if !found || !kept.InDoubt() {
		r.result.Skipped = "it needs no verification any more"
		return r.result, nil
	}
	damaged, failure := r.verifyCopies(ctx, kept)
	if damaged || failure == nil || r.files.Broken(ctx) {
		return r.result, failure
	}
	r.result.Skipped = kept.Path() + " still cannot be verified: " + failure.Error()
	r.warn(r.result.Skipped)
	r.change(r.key.SetRechecked(full.Tag, x.Now))
	return r.result, nil
}
