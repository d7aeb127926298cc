package backup

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/checkdb"
)

const (
	errNotRecorded    = 3009 // the backup succeeded, but msdb has no record of it
	errOtherBackup    = 3023
	errNoBase         = 3035
	errTooManyBlocks  = 3063
	errSimpleRecovery = 4208
	errNoChain        = 4214

	// lockPatience outlasts most backups by other tools. Nobody queues behind a waiting backup.
	lockPatience = 5 * time.Minute
	// logLockPatience is short, as a finished backup also waits for its row in
	// msdb, and keeps a reader from other databases meanwhile.
	logLockPatience = 5 * time.Second
)

// errsBeforeWriting are those that end a backup before it has written anything.
var errsBeforeWriting = []int32{
	sqlserver.LockTimedOut, errOtherBackup, errNoBase, msdb.CannotOpen, errSimpleRecovery, errNoChain, errServiceManaged,
}

// processed is message 3014, which only a finished backup sends. It tells what
// an error in msdb hides: the driver gives only the first failing statement's numbers.
var processed = regexp.MustCompile(`^BACKUP [A-Z ]+ successfully processed \d+ pages`)

// noPath is how error 3201 quotes the system's error for a directory that does not exist.
var noPath = regexp.MustCompile(`system error [23]\b`)

func (t *Task) backUp(ctx context.Context, x tasks.Execution, step intent) (tasks.Result, error) {
	r := t.runner(x)
	r.step = step.ID
	err := r.backUp(ctx, step)
	if err != nil && step.Type == chain.Full && ctx.Err() == nil {
		r.change(r.key.SetFullFailed(x.Now))
	}
	return r.result, err
}

func (r *runner) backUp(ctx context.Context, step intent) error {
	x := r.x
	o := r.optionsFor(step.Type, x.Input)
	// A partial full backup may take the room that this one needs. A log backup waits for nothing.
	if step.Type != chain.Log {
		done, err := r.resolveAll(ctx, func(a recovery.Attempt) bool { return a.Type != chain.Log })
		if done || err != nil {
			return err
		}
	}
	if x.Database.Replicated && !o.allowedOnSecondary() {
		db, err := inventory.ReadRole(ctx, x.Session, x.Server, x.Database.Name)
		if err != nil {
			return err
		}
		if db.Secondary {
			return errors.New("this replica has stopped being the primary since the run began; run the job again")
		}
	}
	st, err := msdb.ReadChainState(ctx, x.Session, x.Database.Name)
	if err != nil {
		return err
	}
	if proceed, err := r.checkBase(ctx, step, st); !proceed || err != nil {
		return err
	}
	a, unprepared, err := r.prepare(ctx, o, step, st)
	if err != nil {
		return err
	}

	statement := o.backupSQL(x.Server, x.Database.Name, step.Encrypted, a.Copies)
	messages, err := x.Exec(ctx, statement)
	r.result.Output = strings.Join(messages, "\n")
	a.Outcome = outcomeOf(messages, err)
	if a.Outcome == recovery.Succeeded && len(sqlserver.Numbers(err)) > 0 {
		r.noteLSNs(ctx, &a, st)
	}
	if a.Outcome == recovery.Succeeded && a.Lag != nil {
		a.Lag = measureLag(ctx, x.Input, r.position)
	}
	r.change(r.key.PutAttempt(a))
	if a.Outcome != recovery.Succeeded && sqlserver.Classify(err) == sqlserver.Corrupt {
		// Recorded at once, since another job's retention may be about to begin.
		err = errors.Join(err, x.Memory.Record(checkdb.FoundBy(x.Input, statement)))
	}
	if a.Outcome != recovery.Succeeded && r.files.Broken(ctx) {
		return err // the statement may still be running: Inspect looks once it is not
	}
	err = r.conclude(ctx, a, st, withCause(err, unprepared))
	if sqlserver.Has(err, errTooManyBlocks) {
		return r.widen(step, err)
	}
	return err
}

// checkBase reports whether a backup that depends on the base, or on its lack, is still wanted.
func (r *runner) checkBase(ctx context.Context, step intent, st msdb.ChainState) (proceed bool, err error) {
	in := r.x.Input
	if step.ForBase {
		missing, err := r.missingBase(ctx, r.x.Session, in, st)
		if err != nil {
			return false, err
		}
		if missing == "" {
			r.result.Skipped = "a full backup was taken meanwhile"
			return false, nil
		}
		reason, err := backingOff(in, missing)
		if reason != "" {
			return false, errors.New(reason)
		}
		return true, err
	}
	if step.Type != chain.Diff {
		return true, nil
	}
	ruledOut, err := in.Backups.Unusable(groupKeyOf(in))
	at := slices.IndexFunc(ruledOut, func(bad recovery.Record) bool { return st.IsBase(bad.Backup) })
	if at < 0 {
		return true, err
	}
	p := &planner{Task: r.Task, in: in, session: r.x.Session, state: st}
	r.result.Skipped = badBase + ruledOut[at].Unusable
	err = p.withoutBase(ctx, r.result.Skipped)
	r.passOn(p.plan)
	return false, err
}

// passOn passes on what was planned in place of this step.
func (r *runner) passOn(plan tasks.Plan) {
	r.result.More = append(r.result.More, plan.Work...)
	r.result.Skips = append(r.result.Skips, plan.Skips...)
	r.result.Warnings = append(r.result.Warnings, plan.Warnings...)
}
