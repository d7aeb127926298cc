package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/checkdb"
)

const (
	errNotRecorded    = 3009 // the backup succeeded, but msdb has no record of it
	errOtherBackup    = 3023
	errNoBase         = 3035
	errTooManyBlocks  = 3063
	errCannotOpen     = 3201
	errSimpleRecovery = 4208
	errNoChain        = 4214

	// lockPatience outlasts most backups by other tools. Nobody queues behind a waiting backup.
	lockPatience = 5 * time.Minute
	// logLockPatience is short, as a finished backup also waits for its row in
	// msdb, and keeps a reader from other databases meanwhile.
	logLockPatience = 5 * time.Second
)

// errsBeforeWriting are those that end a backup before it has written anything.
var errsBeforeWriting = []int32{sqlserver.LockTimedOut, errOtherBackup, errNoBase, errCannotOpen, errSimpleRecovery, errNoChain, errServiceManaged}

// processed is message 3014, which only a finished backup sends. It tells what
// an error in msdb hides: the driver gives only the first failing statement's numbers.
var processed = regexp.MustCompile(`^BACKUP [A-Z ]+ successfully processed \d+ pages`)

// noPath is how error 3201 quotes the system's error for a directory that does not exist.
var noPath = regexp.MustCompile(`system error [23]\b`)

// runner carries out one backup step and collects its result.
type runner struct {
	*Task
	x      tasks.Execution
	files  fileSystem
	began  time.Time
	result tasks.Result
	// step is the ID of a backup step's intent.
	step string
	// patient is set in a step that no backup waits for.
	patient bool
	// position is where this replica stood as the backup began.
	position position
	// since is a backup known to be later than the attempts being settled, or nil.
	since *record
	// settled holds the tags of the attempts that this step has settled.
	settled map[string]bool
}

func (t *Task) runner(x tasks.Execution) *runner {
	return &runner{Task: t, x: x, files: fileSystem{x.Session, x.Server}, began: time.Now(), settled: map[string]bool{}}
}

func (t *Task) backUp(ctx context.Context, x tasks.Execution, step intent) (tasks.Result, error) {
	r := t.runner(x)
	r.step = step.ID
	err := r.backUp(ctx, step)
	if err != nil && step.Type == chain.Full && ctx.Err() == nil {
		r.remember(x.Fact(failureFact, "", tasks.Encode(x.Now)))
	}
	return r.result, err
}

func (r *runner) backUp(ctx context.Context, step intent) error {
	x, o := r.x, r.optionsFor(step.Type, r.x.Input)
	// A partial full backup may take the room that this one needs. A log backup waits for nothing.
	if step.Type != chain.Log {
		done, err := r.settleAll(ctx, func(a attempt) bool { return a.Type != chain.Log })
		if done || err != nil {
			return err
		}
	}
	if x.Database.Replicated && !o.allowedOnSecondary() {
		if db, err := tasks.ReadRole(ctx, x.Session, x.Server, x.Database.Name); err != nil {
			return err
		} else if db.Secondary {
			return errors.New("this replica has stopped being the primary since the run began; run the job again")
		}
	}
	st, err := readState(ctx, x.Session, x.Database.Name)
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
	if a.Outcome == succeeded && len(sqlserver.Numbers(err)) > 0 {
		r.noteLSNs(ctx, &a, st)
	}
	if a.Outcome == succeeded && a.Lag != nil {
		a.Lag = measureLag(ctx, x.Input, r.position)
	}
	r.remember(a.fact(x.Input))
	if a.Outcome != succeeded && sqlserver.Classify(err) == sqlserver.Corrupt {
		// Recorded at once, since another job's retention may be about to begin.
		err = errors.Join(err, x.Memory.Record(checkdb.FoundBy(x.Input, statement)))
	}
	if a.Outcome != succeeded && r.files.broken(ctx) {
		return err // the statement may still be running: Settle looks once it is not
	}
	err = r.conclude(ctx, a, st, withCause(err, unprepared))
	if sqlserver.Has(err, errTooManyBlocks) {
		return r.widen(step, err)
	}
	return err
}

// withCause adds why a directory could not be made, if that is why the backup failed.
func withCause(failure, unprepared error) error {
	switch {
	case !sqlserver.Has(failure, errCannotOpen):
	case !sqlserver.Denied(unprepared):
		return errors.Join(failure, unprepared)
	case noPath.MatchString(failure.Error()):
		return fmt.Errorf("%w\nonly a sysadmin can create that directory; create it, or set folder: ''", failure)
	}
	return failure
}

// checkBase reports whether a backup that depends on the base, or on its lack, is still wanted.
func (r *runner) checkBase(ctx context.Context, step intent, st state) (proceed bool, err error) {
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
	ruledOut, err := recallRecords(in.Memory, groupScope(in), in.Database.Name, unusableFact)
	at := slices.IndexFunc(ruledOut, func(bad record) bool { return st.isBase(bad.backup) })
	if at < 0 {
		return true, err
	}
	p := &planner{Task: r.Task, in: in, session: r.x.Session, state: st}
	r.result.Skipped = badBase + ruledOut[at].Unusable
	err = p.withoutBase(ctx, r.result.Skipped)
	r.adoptPlan(p.plan)
	return false, err
}

// adoptPlan passes on what was planned in place of this step.
func (r *runner) adoptPlan(plan tasks.Plan) {
	r.result.More = append(r.result.More, plan.Work...)
	r.result.Skips = append(r.result.Skips, plan.Skips...)
	r.result.Warnings = append(r.result.Warnings, plan.Warnings...)
}

// noteLSNs places a log backup that msdb failed to record between the ends of the
// chain before and after it. That serves a login which may not read its header.
func (r *runner) noteLSNs(ctx context.Context, a *attempt, before state) {
	if a.Type != chain.Log || !a.movesMarker() || !a.SeesMarker {
		return
	}
	after, err := readState(ctx, r.x.Session, r.x.Database.Name)
	if err != nil || after.fork != before.fork || after.logStart.Before(before.logStart) {
		return
	}
	a.Set = before.nextLog()
	a.Last = after.logStart
	a.Started, a.Finished = before.now.Truncate(time.Second), after.now.Truncate(time.Second)
	a.BulkLogged = r.x.Database.Recovery == "bulk_logged" // it may be
}

func outcomeOf(messages []string, err error) outcome {
	switch {
	case err == nil, sqlserver.Has(err, errNotRecorded), slices.ContainsFunc(messages, processed.MatchString):
		return succeeded
	case !sqlserver.Has(err, sqlserver.Terminating): // it may be msdb's error, after a backup that is whole
		return ""
	case sqlserver.Denied(err), sqlserver.Has(err, errsBeforeWriting...):
		return notBegun
	}
	return failed
}

// prepare picks names that no file has, and records them before they are used.
// A directory that cannot be made may exist all the same, and on Linux BACKUP
// makes it. So that error, in unprepared, counts only if the backup fails.
func (r *runner) prepare(ctx context.Context, o *Task, step intent, st state) (a attempt, unprepared, err error) {
	x := r.x
	a = attempt{Step: step.ID, Marker: st.marker(step.Type)}
	a.record = record{Tag: newTag(), Job: x.Job, Group: x.Database.Group, Recorded: x.Now, Checksum: o.Checksum, Unverified: o.Verify}
	a.System = x.Database.System()
	a.Type, a.CopyOnly, a.Access, a.Started = step.Type, o.CopyOnly, o.access(), st.now
	if x.Database.Replicated && o.allowedOnSecondary() {
		r.position = readPosition(ctx, x.Pool, x.Database.Name)
	}
	if r.position.isSecondary(x.Database) {
		a.Lag = &lag{}
	}
	// A secondary's marker may trail the primary's.
	a.SeesMarker = st.fork.ID != "" && (st.seesFiles || step.Type == chain.Log) && a.Lag == nil
	if a.Copies, err = (naming{o, x.Input, step.Site, st.now, a.Tag, o.stripes(x.Server, step.Size)}).paths(); err != nil {
		return a, nil, err
	}
	for _, directory := range directories(a.Copies) {
		err := r.files.createDirectory(ctx, directory)
		if err != nil && r.files.broken(ctx) {
			return a, nil, err
		}
		unprepared = cmp.Or(unprepared, err)
	}
	taken, err := r.files.holdFiles(ctx, a.paths())
	if err != nil {
		return a, nil, err
	}
	for _, path := range a.paths() {
		if taken[path] {
			return a, nil, sqlserver.Mark(sqlserver.Transient, fmt.Errorf("%s exists already", path))
		}
	}
	// This only narrows the search for the backup's row, so the backup does without it.
	a.After, _ = sqlserver.Glance(ctx, x.Pool, "msdb", lastBackupID)

	patience := lockPatience
	if step.Type == chain.Log {
		patience = logLockPatience
	}
	// At the session's low priority, the backup's row in msdb would lose every deadlock.
	if _, err := x.Session.Exec(ctx, sqlserver.LockTimeoutSQL(patience)+" SET DEADLOCK_PRIORITY NORMAL;"); err != nil {
		return a, nil, err
	}
	return a, unprepared, x.Memory.Record(a.fact(x.Input), x.Fact(termsFact, x.Job, tasks.Encode(r.terms())))
}

// conclude settles a backup whose statement has ended, with failure or nil.
// Nothing that goes wrong here undoes a success: a later step settles what is left.
func (r *runner) conclude(ctx context.Context, a attempt, st state, failure error) error {
	written, err := r.settle(ctx, a)
	if err != nil {
		r.warn(err.Error())
	}
	if written == nil && a.Outcome == succeeded {
		written = &a.record
	}
	taken := written != nil && (a.Outcome == succeeded || written.ID != "")
	if !taken && a.Type == chain.Log && sqlserver.Has(failure, sqlserver.LockTimedOut, errOtherBackup) {
		return sqlserver.Mark(sqlserver.Away, failure) // it comes again, for as long as another backup would wait
	}
	if err := r.settleLater(a.Type, written); err != nil {
		r.warn("cannot tell what earlier backups left: " + err.Error())
	}
	if taken && a.Type == chain.Full && (written.ID == "" || written.Unusable != "") {
		r.countBadFull()
	}
	switch {
	case !taken:
		return r.refused(ctx, st, failure)
	case written.Unusable != "":
		return fmt.Errorf("the server cannot read %s, which it has just written", a.Copies[0][0])
	case len(sqlserver.Numbers(failure)) > 0:
		r.warn("the backup is whole, but msdb failed to record it: " + failure.Error())
	}
	r.follow(*written)
	return nil
}

// follow sends the steps that come after a successful backup.
func (r *runner) follow(written record) {
	if written.Unverified {
		verify := tasks.Step{Kind: verifyStep, Target: written.Copies[0][0], Pages: r.x.Step.Pages, Intent: tasks.Encode(intent{Backup: &written})}
		r.sendAfter(written.Type, verify)
		return
	}
	var steps []tasks.Step
	if r.retains() {
		steps = append(steps, r.retention(nil))
	}
	if written.Type == chain.Full && written.ID != "" {
		r.remember(r.x.Fact(badFullsFact, "", nil))
	}
	if written.Type == chain.Full {
		r.remember(r.x.Fact(failureFact, "", nil))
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
func (r *runner) refused(ctx context.Context, st state, err error) error {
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
	r.adoptPlan(p.plan)
	r.result.Skipped = r.fullInstead(r.x.Database, missing)
	r.warn(r.result.Skipped)
	return nil
}

func (r *runner) remember(facts ...tasks.Fact) { r.result.Facts = append(r.result.Facts, facts...) }

func (r *runner) warn(warning string) { r.result.Warnings = append(r.result.Warnings, warning) }
