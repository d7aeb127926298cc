package backup

import (
	"context"
	"fmt"
	"strings"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/recovery/retention"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// retentionOf is the job's retention of the input's database.
func (t *Task) retentionOf(in tasks.Input) retention.Job {
	job := retention.Job{
		Name:       in.Job,
		Terms:      t.terms(),
		Database:   in.Database,
		Server:     inventory.Replica{Name: in.Server.Name, Instance: in.Instance, Pool: in.Pool},
		Peers:      in.Others(),
		SharesMsdb: in.Server.ContainedGroup != "",
		Now:        in.Now,
		Catalog:    in.Backups,
		Memory:     in.Memory,
	}
	for _, other := range siblings(in) {
		job.Siblings = append(job.Siblings, other.terms())
	}
	return job
}

// newRetentionStep takes the files that a preview shows as expired.
func (t *Task) newRetentionStep(expired []string) tasks.Step {
	return tasks.Step{Kind: retentionStep, Reason: describePolicy(t.policy()), Intent: tasks.Encode(intent{Expired: expired})}
}

func describePolicy(p chain.Policy) string {
	var with media.Clauses
	with.Add(p.Keep > 0, "keep "+value.Duration(p.Keep).String())
	with.Add(p.Chains > 0, fmt.Sprintf("keep_chains %d", p.Chains))
	return strings.Join(with, " and ")
}

func (t *Task) runRetention(ctx context.Context, x tasks.Execution) (tasks.Result, error) {
	done, err := t.retentionOf(x.Input).Run(ctx, filesAt(x))
	if done == nil {
		return tasks.Result{}, err
	}
	result := tasks.Result{Skipped: done.Hold, Warnings: done.Warnings(x.Database.Name), Backups: done.Changes}
	if done.Hold != "" {
		return result, err
	}
	lines := []string{"Under " + describePolicy(done.Policy) + ", the most that any job asks for:"}
	for _, path := range done.Deleted {
		lines = append(lines, "deleted "+path)
	}
	if len(done.Expired) == 0 {
		lines = append(lines, "nothing has expired")
	}
	result.Output = strings.Join(lines, "\n")
	return result, err
}

// tidying is the step that follows a full backup, unless there are too few records to forget one.
func tidying(in tasks.Input) []tasks.Step {
	several, err := in.Backups.KeepsSeveral(keyOf(in))
	if err == nil && !several {
		return nil
	}
	return []tasks.Step{{Kind: tidyStep, Reason: "forget the backups whose files are gone", Intent: tasks.Encode(intent{})}}
}

// tidy fails no run, since the next full backup makes up for it.
func (t *Task) tidy(ctx context.Context, x tasks.Execution) (tasks.Result, error) {
	files := filesAt(x)
	changes, err := t.retentionOf(x.Input).ForgetMissing(ctx, files)
	result := tasks.Result{Backups: changes}
	if err != nil && !files.Broken(ctx) {
		result.Warnings = []string{"cannot tidy the record of older backups: " + err.Error()}
		return result, nil
	}
	return result, err
}
