// Package backup takes and verifies full, differential and log backups, puts them
// in the catalog, and has retention delete those that no restore needs any more.
//
// A mistake here loses data. When unsure, the code keeps the file and says so.
package backup

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// Definition introduces the task.
var Definition = tasks.Definition{
	Name: "backup",
	Help: "Take full, differential or log backups, verify them, and delete those that are no longer needed.",
	New:  func() tasks.Task { return defaults() },
}

// The kinds of step, beside backup-full, backup-diff and backup-log.
const (
	verifyStep    = "verify"
	retentionStep = "retention"
	witnessStep   = "replica-check"
	settleStep    = "settle"
	tidyStep      = "tidy"
)

// Profile gives log backups a queue of their own, so that nothing delays them.
func (t *Task) Profile() tasks.Profile {
	profile := tasks.Profile{Queue: queueFor(t.Type), Databases: "user", Finishes: true, FromMaster: true, WholeDatabases: true}
	if t.Type == chain.Full {
		profile.Databases = "all"
	}
	return profile
}

func queueFor(kind chain.Type) tasks.Queue {
	if kind == chain.Log {
		return tasks.LogBackups
	}
	return tasks.Backups
}

// intent describes a step. File names are not part of it: each attempt takes new ones.
type intent struct {
	// ID tells this step's attempts from those that a crash left behind.
	ID   string     `json:"id,omitempty"`
	Type chain.Type `json:"type,omitempty"`
	Size value.Size `json:"size,omitempty"`
	Site site       `json:"site,omitzero"`
	// Encrypted is set for a database under TDE.
	Encrypted bool `json:"encrypted,omitempty"`
	// ForBase marks a full backup that is wanted only while there is no base.
	ForBase bool `json:"for_base,omitempty"`
	// StandsIn marks a backup that is wanted only if no other replica has taken it during the run.
	StandsIn bool `json:"stands_in,omitempty"`
	// Backup is what a verify step reads. Recheck is set if an earlier run took it.
	Backup  *recovery.Record `json:"backup,omitempty"`
	Recheck bool             `json:"recheck,omitempty"`
	// Expired is what a previewed retention step would delete.
	Expired []string `json:"expired,omitempty"`
}

// Run carries out one step.
func (t *Task) Run(ctx context.Context, x tasks.Execution) (result tasks.Result, err error) {
	step, err := tasks.Decode[intent](x.Step.Intent)
	switch {
	case err != nil:
	case step.Recheck:
		result, err = t.recheck(ctx, x, *step.Backup)
	case x.Step.Kind == verifyStep:
		result, err = t.verify(ctx, x, *step.Backup)
	case x.Step.Kind == retentionStep:
		result, err = t.runRetention(ctx, x)
	case x.Step.Kind == witnessStep:
		result, err = t.witness(ctx, x)
	case step.StandsIn:
		result, err = t.standIn(ctx, x, step)
	case x.Step.Kind == settleStep:
		result, err = t.runSettleStep(ctx, x)
	case x.Step.Kind == tidyStep:
		result, err = t.tidy(ctx, x)
	default:
		result, err = t.backUp(ctx, x, step)
	}
	return result, mustFail(ctx, x.Input, err)
}

// mustFail keeps an error from passing as a skip or a deferral. Only a database
// that is really gone needs no backup.
func mustFail(ctx context.Context, in tasks.Input, err error) error {
	switch sqlserver.Classify(err) {
	case sqlserver.Vanished:
		_, again := inventory.ReadDatabase(ctx, in.Pool, in.Database.Name)
		if sqlserver.Classify(again) == sqlserver.Vanished {
			return again
		}
		return sqlserver.Mark(sqlserver.Permanent, err)
	case sqlserver.Unavailable:
		return sqlserver.Mark(sqlserver.Permanent, err)
	case sqlserver.Busy:
		return sqlserver.Mark(sqlserver.Transient, err)
	}
	return err
}

// Statement shows a step. The names are examples, as a run picks its own.
func (t *Task) Statement(in tasks.Input, step tasks.Step, _ tasks.Grant) string {
	planned, err := tasks.Decode[intent](step.Intent)
	if err != nil {
		return media.Comment(err.Error())
	}
	if step.Kind == witnessStep {
		return media.Comment("fails unless another replica has taken the backup by then")
	}
	if step.Kind == settleStep || step.Kind == tidyStep {
		return media.Comment(step.Reason)
	}
	if step.Kind == retentionStep {
		var lines []string
		for _, path := range planned.Expired {
			lines = append(lines, media.Comment("would delete "+path))
		}
		return cmp.Or(strings.Join(lines, "\n"), media.Comment("would delete nothing"))
	}
	if b := planned.Backup; b != nil {
		return verifyAllSQL(b.Copies, b.Checksum, b.Access)
	}
	o := t.optionsFor(planned.Type, in)
	copies, err := o.naming(in, planned, in.Now.In(planned.Site.zone()), planned.ID).copies()
	if err != nil {
		return media.Comment(err.Error())
	}
	if step.Kind == verifyStep {
		return verifyAllSQL(copies, o.Checksum, o.access())
	}
	var statements []string
	for _, directory := range directories(copies) {
		statements = append(statements, "EXEC "+media.CreateDirectoryCall(directory))
	}
	return strings.Join(append(statements, o.backupSQL(in.Server, in.Database.Name, planned.Encrypted, copies)), ";\n")
}

// optionsFor returns the options for a backup of that type. A full backup in
// place of another takes those of the database's full job, where there is one.
func (t *Task) optionsFor(kind chain.Type, in tasks.Input) *Task {
	if kind == t.Type {
		return t
	}
	full := *t
	full.Extension = ""
	for _, other := range siblings(in) {
		if other.Type == chain.Full && !other.CopyOnly {
			return other
		}
		if other.Type == chain.Full {
			full = *other
		}
	}
	full.Type = chain.Full
	full.CopyOnly = false
	return &full
}

// siblings lists the other backup jobs that cover the database.
func siblings(in tasks.Input) []*Task {
	if in.Siblings == nil {
		return nil
	}
	var found []*Task
	for _, task := range in.Siblings() {
		if other, ok := task.(*Task); ok {
			found = append(found, other)
		}
	}
	return found
}

// Destinations lists the URLs that the backup jobs among some tasks write to.
func Destinations(jobs []tasks.Task) []media.Destination {
	var found []media.Destination
	for _, task := range jobs {
		job, ok := task.(*Task)
		if !ok {
			continue
		}
		for _, url := range slices.Concat(job.URL, job.Mirror) {
			found = append(found, media.Destination{URL: url, Access: job.access()})
		}
	}
	return found
}

// keyOf names the input's database in the catalog.
func keyOf(in tasks.Input) recovery.Key {
	return recovery.Key{Instance: in.Instance, Database: in.Database.Name}
}

// groupKeyOf matches the database's other replicas too.
func groupKeyOf(in tasks.Input) recovery.Key { return keyOf(in).InGroup(in.Database.Replicated) }

// directories lists those that hold the files, once each.
func directories(copies [][]string) []string {
	var found []string
	for _, path := range slices.Concat(copies...) {
		if media.Of(path) == media.Disk && !slices.Contains(found, media.Parent(path)) {
			found = append(found, media.Parent(path))
		}
	}
	return found
}
