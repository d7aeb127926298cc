// Package retention decides which of maintd's backups no job needs any more, and deletes them.
//
// A mistake here loses data. When unsure, the code keeps the file and says so.
package retention

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/state/history"
)

// Job is one job's retention of one database on one server.
type Job struct {
	Name  string
	Terms recovery.Terms
	// Siblings are the terms of the config's other jobs that back the database up.
	Siblings []recovery.Terms
	Database inventory.Database
	Server   inventory.Replica
	Peers    inventory.Peers
	// SharesMsdb is set in a contained availability group, whose other replicas need not be asked.
	SharesMsdb bool
	// Now is by maintd's clock.
	Now     time.Time
	Catalog recovery.Catalog
	// Memory tells where corruption was found.
	Memory history.Memory
}

func (j Job) key() recovery.Key {
	return recovery.Key{Instance: j.Server.Instance, Database: j.Database.Name}
}

// Result is what retention did. Its Changes must be saved after an error too.
type Result struct {
	Verdict
	// Deleted lists the files that are gone.
	Deleted []string
	Changes recovery.Changes
}

// Run deletes the expired files, oldest first. Two jobs may do so at once: both
// judge from the same records, and a file that is gone counts as deleted.
// The Result is nil if it came to no verdict.
func (j Job) Run(ctx context.Context, files media.FileSystem) (*Result, error) {
	basis, err := j.basis()
	if err != nil {
		return nil, err
	}
	quiet, err := j.Catalog.QuietPeriod(j.key(), j.Name)
	if err != nil {
		return nil, err
	}
	if quiet.Covers(basis, j.Now) {
		return &Result{Verdict: Verdict{Policy: quiet.Policy, Hold: quiet.Hold}}, nil
	}

	verdict, err := j.Judge(ctx, files.Session, nil)
	if err != nil {
		return nil, err
	}
	result := &Result{Verdict: verdict}
	for _, r := range verdict.disowned {
		result.Changes = append(result.Changes, j.key().Put(*r))
	}
	if err := result.deleteExpired(ctx, files); err != nil {
		return result, err
	}
	if verdict.quietFor > 0 {
		quiet = recovery.QuietPeriod{
			Basis: basis, From: j.Now, Until: j.Now.Add(verdict.quietFor), Policy: verdict.Policy, Hold: verdict.Hold,
		}
		result.Changes = append(result.Changes, j.key().SetQuietPeriod(j.Name, quiet))
	}
	return result, nil
}

// deleteExpired forgets the backups of which no file is left.
func (r *Result) deleteExpired(ctx context.Context, files media.FileSystem) error {
	var failures []error
	for batch := range slices.Chunk(r.Expired, media.BatchSize) {
		after, failed := files.Remove(ctx, recovery.PathsOf(batch))
		failures = append(failures, failed...)
		for _, old := range batch {
			for _, path := range old.AllPaths() {
				if after[path] == media.Absent {
					r.Deleted = append(r.Deleted, path)
				}
			}
			if after.All(old.AllPaths(), media.Absent) {
				r.Changes = append(r.Changes, old.Forget(old.Tag))
			}
		}
		if len(failures) >= media.MaxRemovalFailures || files.Broken(ctx) {
			break
		}
	}
	return errors.Join(append(failures, context.Cause(ctx))...)
}
