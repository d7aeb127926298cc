package backup

import (
	"slices"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// ledger gathers all that retention knows of a database's backups, from every
// job and every server that holds it.
type ledger struct {
	holders []inventory.Replica
	entries []*entry
	// foreign holds what only msdb knows, by ID.
	foreign map[string]*chain.Held
	jobs    map[string]terms
	policy  chain.Policy
	// next is the log backup that would be taken now.
	next *chain.Set

	// corruptOn names a server on which corruption was found, and lastFailure is when a full backup last failed.
	corruptOn   string
	lastFailure time.Time

	// notes and disowned are what inspect has found.
	notes    []string
	disowned []*record
}

// entry is one of maintd's own backups.
type entry struct {
	chain.Held
	record *record
	// listed is set once msdb has shown it, and opened once its files' headers have been read.
	listed, opened bool
}

func (t *Task) openLedger(in tasks.Input, holders []inventory.Replica, planned []record) (*ledger, error) {
	l := &ledger{holders: holders, foreign: map[string]*chain.Held{}, jobs: map[string]terms{}}
	records := planned
	for _, holder := range holders {
		there := in
		there.Server.Name, there.Instance = holder.Name, holder.Instance
		written, err := recallRecords(in.Memory, holder.Instance, in.Database.Name, fileFact)
		if err != nil {
			return nil, err
		}
		records = append(records, written...)
		if err := l.recall(there); err != nil {
			return nil, err
		}
	}
	l.jobs[in.Job] = t.terms()
	records = slices.DeleteFunc(records, func(r record) bool { return r.ID == "" })
	if hasSystemName(in.Database.Name) {
		records = slices.DeleteFunc(records, func(r record) bool { return r.Group != in.Database.Group })
	}
	l.weigh(t, in, records)
	l.dropDisowned()
	return l, nil
}

// dropDisowned treats the backups of another server of the same name as those of another tool.
func (l *ledger) dropDisowned() {
	for _, e := range l.entries {
		if e.record.Disowned {
			l.foreign[e.ID] = &chain.Held{Set: e.Set}
		}
	}
	l.entries = slices.DeleteFunc(l.entries, func(e *entry) bool { return e.record.Disowned })
}

// hold says why nothing may be deleted, or is empty.
func (l *ledger) hold() string {
	madeUp := slices.ContainsFunc(l.entries, func(e *entry) bool {
		return e.Type == chain.Full && e.Unusable == "" && !e.record.Unverified && !e.Recorded.Before(l.lastFailure)
	})
	switch {
	case l.corruptOn != "":
		return "an integrity check or a backup on " + l.corruptOn + " found corruption, and no check as thorough has passed since"
	case !l.lastFailure.IsZero() && !madeUp:
		return "the last full backup failed"
	}
	return ""
}

// recall reads one server's small facts.
func (l *ledger) recall(in tasks.Input) error {
	damage, err := in.Memory.Recall(in.Instance, in.Database.Name, tasks.Corruption)
	if err != nil {
		return err
	}
	if len(damage) > 0 {
		l.corruptOn = in.Server.Name
	}
	jobs, err := tasks.Recall[terms](in, termsFact)
	if err != nil {
		return err
	}
	for name, job := range jobs {
		if other, seen := l.jobs[name]; seen && other.Policy != (chain.Policy{}) && job.Policy != (chain.Policy{}) {
			job.Policy = job.Union(other.Policy)
		} else if seen {
			job.Policy = chain.Policy{}
		}
		l.jobs[name] = job
	}
	failures, err := tasks.Recall[time.Time](in, failureFact)
	l.lastFailure = value.Latest(l.lastFailure, failures[""])
	return err
}

// weigh joins the policies of all jobs, and marks each backup for what it is worth.
func (l *ledger) weigh(t *Task, in tasks.Input, records []record) {
	jobs := map[terms]bool{t.terms(): true}
	for _, other := range siblings(in) {
		jobs[other.terms()] = true
	}
	for _, r := range records {
		jobs[l.jobs[r.Job]] = true
	}
	// Copy-only backups stand in for full ones only where no job takes those.
	copiesStart := true
	l.policy = t.policy()
	for job := range jobs {
		// A job of copies needs nothing but its own files: see expired.
		if !job.takesCopies() {
			l.policy = l.policy.Union(job.Policy)
			copiesStart = copiesStart && job.Type != chain.Full
		}
	}
	for i, r := range records {
		managed := l.jobs[r.Job].Policy != chain.Policy{}
		deletable := len(r.Copies) == 0 || !r.atURL()
		l.entries = append(l.entries, &entry{record: &records[i], Held: chain.Held{
			Set: r.Set, Recorded: r.Recorded, Pinned: !managed || !deletable,
			Starts: r.Type == chain.Full && !r.Unverified && (!r.CopyOnly || copiesStart && managed),
		}})
	}
}

// expired lists one server's backups that no job needs.
func (l *ledger) expired(server string, now chain.Present) []*record {
	var all []*chain.Held
	records, copies := map[string]*record{}, map[string][]*chain.Held{}
	for _, e := range l.entries {
		held := e.Held
		records[e.ID] = e.record
		if job := e.record.Job; l.jobs[job].takesCopies() && e.CopyOnly && !e.Pinned {
			own := e.Held
			own.Starts, held.Pinned = !e.record.Unverified, true
			copies[job] = append(copies[job], &own)
		}
		all = append(all, &held)
	}
	released := map[string]bool{}
	for job, own := range copies {
		for _, old := range chain.Expired(own, l.jobs[job].Policy, chain.Present{Local: now.Local, Server: now.Server, Fork: now.Fork}) {
			released[old.ID] = true
		}
	}
	for _, held := range all {
		held.Pinned = held.Pinned && !released[held.ID]
	}
	for _, held := range l.foreign {
		all = append(all, held)
	}
	var expired []*record
	for _, old := range chain.Expired(all, l.policy, now) {
		if records[old.ID].server == server {
			expired = append(expired, records[old.ID])
		}
	}
	return expired
}
