package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// An attempt is resolved once its outcome is known: it becomes a record, or its files are removed.

// removalPatience is how long maintd keeps trying to read, or to remove, what an attempt left.
const removalPatience = 7 * 24 * time.Hour

// latestEnd dates a backup by maintd's clock, however long after it maintd learns of it.
func latestEnd(a recovery.Attempt, b recovery.Backup) time.Time {
	const slack = 2 * time.Second // for what comes before the statement, and for msdb's whole seconds
	return a.Recorded.Add(max(b.Finished.Sub(b.Started), 0) + slack)
}

// Inspect finds out whether a cancelled or lost backup finished, and removes its files if not.
func (t *Task) Inspect(ctx context.Context, x tasks.Execution) (tasks.Result, bool, error) {
	step, err := tasks.Decode[intent](x.Step.Intent)
	if err != nil || step.Type == "" { // only a backup has one
		return tasks.Result{}, false, err
	}
	r := t.runner(x)
	r.step = step.ID
	done, err := r.resolveAll(ctx, func(a recovery.Attempt) bool { return a.Step == step.ID })
	return r.result, done, err
}

// leftovers is the intent of a settle step.
type leftovers struct {
	// Tags names the attempts. Any other may be running.
	Tags []string `json:"tags"`
	// Since is the backup that was taken after them, which msdb may not list.
	Since *recovery.Record `json:"since,omitempty"`
}

// sendSettleStep sends a step for the attempts of a backup's queue that are left after it.
func (r *runner) sendSettleStep(kind chain.Type, taken *recovery.Record) error {
	attempts, err := r.x.Backups.Attempts(r.key)
	left := leftovers{Since: taken}
	for _, a := range attempts {
		if queueFor(a.Type) == queueFor(kind) && !r.resolved[a.Tag] {
			left.Tags = append(left.Tags, a.Tag)
		}
	}
	if len(left.Tags) > 0 {
		const reason = "the outcome of a backup is not on record"
		r.sendAfter(kind, tasks.Step{Kind: settleStep, Reason: reason, Intent: tasks.Encode(left)})
	}
	return err
}

// runSettleStep takes the time that a backup could not spare.
func (t *Task) runSettleStep(ctx context.Context, x tasks.Execution) (tasks.Result, error) {
	left, err := tasks.Decode[leftovers](x.Step.Intent)
	if err != nil {
		return tasks.Result{}, err
	}
	r := t.runner(x)
	r.patient = true
	r.since = left.Since
	_, err = r.resolveAll(ctx, func(a recovery.Attempt) bool { return slices.Contains(left.Tags, a.Tag) })
	return r.result, err
}

// resolveAll resolves the chosen attempts, and reports whether one of them did this step's work.
func (r *runner) resolveAll(ctx context.Context, chosen func(recovery.Attempt) bool) (done bool, err error) {
	attempts, err := r.x.Backups.Attempts(r.key)
	if err != nil {
		return false, err
	}
	for _, a := range attempts {
		if !chosen(a) {
			continue
		}
		written, err := r.resolve(ctx, a)
		switch {
		case err != nil && r.files.Broken(ctx):
			return false, err
		case err != nil:
			r.warn(err.Error())
		case written != nil && written.ID != "" && a.Step == r.step && !done:
			done = true
			r.result.Output = "The backup had finished: " + strings.Join(written.AllPaths(), ", ")
			r.follow(*written)
		}
	}
	return done, nil
}

// resolve turns an attempt into a record, or removes its files and returns nil.
// On an error the attempt stays.
func (r *runner) resolve(ctx context.Context, a recovery.Attempt) (written *recovery.Record, err error) {
	since, unread := r.readSince(ctx, a)
	if i := indexOf(a, since); i >= 0 {
		written, err = r.putOnRecord(a, since[i].Backup)
	} else {
		written, err = r.resolveFromFiles(ctx, a, since, unread)
	}
	if err != nil {
		return nil, fmt.Errorf("the backup to %s is not settled yet: %w", a.Path(), err)
	}
	r.change(r.key.ForgetAttempt(a.Tag))
	r.resolved[a.Tag] = true
	return written, nil
}

// readSince lists the database's backups from an attempt on. The attempt's own has all details.
func (r *runner) readSince(ctx context.Context, a recovery.Attempt) ([]msdb.Listed, error) {
	database := r.x.Database.Name
	condition := "s.backup_set_id > @p1 AND s.database_name = @p2"
	if a.After == 0 {
		days := max(int(r.x.Now.Sub(a.Recorded).Hours()/24), 0) + 2
		condition += fmt.Sprintf(" AND s.backup_finish_date > DATEADD(day, -%d, GETDATE())", days)
	}
	read := func(ctx context.Context, s *sqlserver.Session) ([]msdb.Listed, error) {
		since, err := msdb.ReadBackups(ctx, s, condition, a.After, database)
		i := indexOf(a, since)
		if i < 0 {
			return since, err
		}
		own := []*msdb.Listed{&since[i]}
		if err := errors.Join(msdb.AddFiles(ctx, s, database, own), msdb.AddKeys(ctx, s, database, own)); err != nil {
			return nil, err
		}
		return since, nil
	}
	if r.patient {
		return sqlserver.WithCatalog(ctx, r.x.Pool, func(s *sqlserver.Session) ([]msdb.Listed, error) { return read(ctx, s) })
	}
	return sqlserver.Glance(ctx, r.x.Pool, "msdb", read)
}

// indexOf finds an attempt's backup among those that msdb lists, or is -1.
func indexOf(a recovery.Attempt, listed []msdb.Listed) int {
	return slices.IndexFunc(listed, func(b msdb.Listed) bool { return a.Describes(b.Backup) })
}

// putOnRecord completes an attempt with what msdb or its header says.
func (r *runner) putOnRecord(a recovery.Attempt, b recovery.Backup) (*recovery.Record, error) {
	latest, err := r.x.Backups.Latest(r.key)
	if err != nil {
		return nil, err
	}
	written := a.Record
	written.Backup = b
	written.Copies = a.Copies
	written.Access = a.Access
	written.Unusable = cmp.Or(a.Unusable, b.Unusable)
	written.Recorded = value.Earliest(r.x.Now.Add(time.Since(r.began)), latestEnd(a, b))

	superseded := slices.ContainsFunc(latest, func(last recovery.Record) bool {
		return last.Type == b.Type && last.CopyOnly == b.CopyOnly && !b.Follows(last.Backup)
	})
	if superseded && a.Step != r.step {
		r.change(r.key.Put(written))
	} else {
		r.change(r.key.PutLatest(written))
	}
	return &written, nil
}
