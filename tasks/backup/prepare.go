package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
)

// prepare picks names that no file has, and records them before they are used.
// A directory that cannot be made may exist all the same, and on Linux BACKUP
// makes it. So that error, in unprepared, counts only if the backup fails.
func (r *runner) prepare(ctx context.Context, o *Task, step intent, st msdb.ChainState) (a recovery.Attempt, unprepared, err error) {
	x := r.x
	a = recovery.Attempt{Step: step.ID, Marker: st.Marker(step.Type)}
	a.Record = recovery.Record{Tag: media.NewTag(), Job: x.Job, Group: x.Database.Group, Recorded: x.Now}
	a.Checksum = o.Checksum
	a.Unverified = o.Verify
	a.System = x.Database.System()
	a.Type = step.Type
	a.CopyOnly = o.CopyOnly
	a.Access = o.access()
	a.Started = st.Now
	if x.Database.Replicated && o.allowedOnSecondary() {
		r.position = readPosition(ctx, x.Pool, x.Database.Name)
	}
	if r.position.isSecondary(x.Database) {
		a.Lag = &recovery.Lag{}
	}
	// A secondary's marker may trail the primary's.
	a.SeesMarker = st.Fork.ID != "" && (st.SeesFiles || step.Type == chain.Log) && a.Lag == nil
	a.Copies, err = o.naming(x.Input, step, st.Now, a.Tag).copies()
	if err != nil {
		return a, nil, err
	}
	for _, directory := range directories(a.Copies) {
		err := r.files.CreateDirectory(ctx, directory)
		if err != nil && r.files.Broken(ctx) {
			return a, nil, err
		}
		unprepared = cmp.Or(unprepared, err)
	}
	taken, err := r.files.Exist(ctx, a.AllPaths())
	if err != nil {
		return a, nil, err
	}
	for _, path := range a.AllPaths() {
		if taken[path] {
			return a, nil, sqlserver.Mark(sqlserver.Transient, fmt.Errorf("%s exists already", path))
		}
	}
	// This only narrows the search for the backup's row, so the backup does without it.
	a.After, _ = sqlserver.Glance(ctx, x.Pool, "msdb", msdb.LastBackupID)

	patience := lockPatience
	if step.Type == chain.Log {
		patience = logLockPatience
	}
	// At the session's low priority, the backup's row in msdb would lose every deadlock.
	if _, err := x.Session.Exec(ctx, sqlserver.LockTimeoutSQL(patience)+" SET DEADLOCK_PRIORITY NORMAL;"); err != nil {
		return a, nil, err
	}
	return a, unprepared, x.Backups.Save(r.key.PutAttempt(a), r.key.SetTerms(x.Job, r.terms()))
}

// withCause adds why a directory could not be made, if that is why the backup failed.
func withCause(failure, unprepared error) error {
	switch {
	case !sqlserver.Has(failure, msdb.CannotOpen):
	case !sqlserver.Denied(unprepared):
		return errors.Join(failure, unprepared)
	case noPath.MatchString(failure.Error()):
		return fmt.Errorf("%w\nonly a sysadmin can create that directory; create it, or set folder: ''", failure)
	}
	return failure
}
