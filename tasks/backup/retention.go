package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

func (t *Task) retention(expired []string) tasks.Step {
	return tasks.Step{Kind: retentionStep, Reason: describePolicy(t.policy()), Intent: tasks.Encode(intent{Expired: expired})}
}

func describePolicy(p chain.Policy) string {
	var with clauses
	with.add(p.Keep > 0, "keep "+value.Duration(p.Keep).String())
	with.add(p.Chains > 0, fmt.Sprintf("keep_chains %d", p.Chains))
	return strings.Join(with, " and ")
}

// retain deletes the expired files, oldest first. Two jobs may do so at once:
// both judge from the same facts, and a file that is gone counts as deleted.
func (t *Task) retain(ctx context.Context, x tasks.Execution) (tasks.Result, error) {
	r := t.runner(x)
	basis, err := t.basis(x.Input)
	if err != nil {
		return r.result, err
	}
	lulls, err := tasks.Recall[lull](x.Input, lullFact)
	if err != nil {
		return r.result, err
	}
	if last := lulls[x.Job]; last.lasts(basis, x.Now) {
		r.report(verdict{policy: last.Policy, hold: last.Hold}, nil)
		return r.result, nil
	}

	v, err := t.judge(ctx, x.Session, x.Input, nil)
	if err != nil {
		return r.result, err
	}
	for _, other := range v.disowned {
		r.remember(other.facts(x.Input)...)
	}
	deleted, err := r.expire(ctx, v.expired)
	r.report(v, deleted)
	if err == nil && v.lasts > 0 {
		found := lull{Basis: basis, From: x.Now, Until: x.Now.Add(v.lasts), Policy: v.policy, Hold: v.hold}
		r.remember(x.Fact(lullFact, x.Job, tasks.Encode(found)))
	}
	return r.result, err
}

func (r *runner) report(v verdict, deleted []string) {
	r.result.Warnings, r.result.Skipped = v.warnings(r.x.Database), v.hold
	if v.hold != "" {
		return
	}
	lines := []string{"Under " + describePolicy(v.policy) + ", the most that any job asks for:"}
	for _, path := range deleted {
		lines = append(lines, "deleted "+path)
	}
	if len(v.expired) == 0 {
		lines = append(lines, "nothing has expired")
	}
	r.result.Output = strings.Join(lines, "\n")
}

// expire deletes backups, forgets those of which no file is left, and lists the files that are gone.
func (r *runner) expire(ctx context.Context, expired []*record) (deleted []string, err error) {
	var failures []error
	for batch := range slices.Chunk(expired, batchSize) {
		after, failed := r.files.remove(ctx, filesOf(batch))
		failures = append(failures, failed...)
		for _, old := range batch {
			for _, path := range old.paths() {
				if after[path] == absent {
					deleted = append(deleted, path)
				}
			}
			if after.all(old.paths(), absent) {
				r.remember(old.forgotten(r.x.Input)...)
			}
		}
		if len(failures) >= maxRemovalFailures || r.files.broken(ctx) {
			break
		}
	}
	return deleted, errors.Join(append(failures, context.Cause(ctx))...)
}

// verdict is what retention may delete.
type verdict struct {
	policy  chain.Policy
	expired []*record
	// hold is why nothing may be, or is empty.
	hold  string
	notes []string
	// disowned are this server's records that have turned out to be another's.
	disowned []*record
	// lasts is how long no more can expire, unless its basis changes. Zero is not known.
	lasts time.Duration
}

func (v verdict) warnings(db tasks.Database) []string {
	if v.hold != "" {
		return append(v.notes, "no backup of "+sqlserver.Name(db.Name)+" is deleted: "+v.hold)
	}
	return v.notes
}

func (v verdict) paths() []string { return filesOf(v.expired) }

// judge decides which of this server's backups have expired. It changes
// nothing. planned are backups to take as done, for a preview.
func (t *Task) judge(ctx context.Context, s *sqlserver.Session, in tasks.Input, planned []record) (verdict, error) {
	peers, err := allReplicas(ctx, s, in)
	if err != nil {
		if s.Lost() || ctx.Err() != nil {
			return verdict{}, err
		}
		return verdict{hold: err.Error()}, nil
	}
	here := inventory.Replica{Name: in.Server.Name, Instance: in.Instance, Pool: in.Pool}
	l, err := t.openLedger(in, append(peers, here), planned)
	if err != nil {
		return verdict{}, err
	}
	if hold := l.hold(); hold != "" {
		return verdict{hold: hold, lasts: longestLull}, nil
	}
	st, err := readState(ctx, s, in.Database.Name)
	if err != nil {
		return verdict{}, err
	}
	if !st.seesFiles {
		return verdict{hold: ErrBaseHidden.Error()}, nil
	}
	if st.fork.ID == "" {
		return verdict{hold: "the database is not online"}, nil
	}
	if len(planned) > 0 && !planned[0].CopyOnly {
		st.base = "" // the planned backup will be the base
	}
	now := st.present(in.Now)
	l.next = new(st.nextLog())
	v := verdict{policy: l.policy, lasts: l.lull(now)}
	if skew := now.Server.Sub(now.Local).Abs(); l.policy.Keep > 0 && skew > time.Hour {
		v.notes = append(v.notes, fmt.Sprintf("the server's clock and maintd's are %s apart; a backup expires once it is old by both", value.Rough(skew)))
	}
	if !slices.ContainsFunc(l.entries, func(e *entry) bool { return e.Starts }) {
		v.hold = "maintd has no complete full backup of its own to keep in their place"
		return v, nil
	}
	// Looking further can only keep more, and mostly nothing has expired.
	if len(l.expired(in.Instance, now)) == 0 {
		return v, nil
	}
	for _, holder := range l.holders {
		err := l.inspect(ctx, in.Database.Name, holder)
		switch {
		case err == nil:
		case ctx.Err() == nil && holder.Pool != in.Pool:
			return verdict{hold: fmt.Sprintf("the msdb of replica %s cannot be read: %v", holder.Name, err)}, nil
		case sqlserver.Classify(err) == sqlserver.Busy:
			return verdict{hold: "another session has locked the backup history in msdb"}, nil
		default:
			return verdict{}, err
		}
	}
	v.notes, v.hold = append(v.notes, l.notes...), l.hold()
	v.disowned = slices.DeleteFunc(l.disowned, func(r *record) bool { return r.server != in.Instance })
	if v.hold != "" {
		return v, nil
	}
	if err := l.inspectExpired(ctx, s, l.expired(in.Instance, now)); err != nil {
		return verdict{}, err
	}
	v.expired = l.expired(in.Instance, now)
	return v, nil
}
