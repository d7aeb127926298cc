package retention

import (
	"cmp"
	"slices"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/value"
)

// ledger gathers all that retention knows of a database's backups, from every
// job and every server that holds it.
type ledger struct {
	holders []inventory.Replica
	entries []*entry
	// foreign holds what only msdb knows, by ID.
	foreign map[string]*chain.Held
	jobs    map[string]recovery.Terms
	policy  chain.Policy
	// next is the log backup that would be taken now.
	next *chain.Set

	// corruptOn names a server on which corruption was found, and lastFailure is when a full backup last failed.
	corruptOn   string
	lastFailure time.Time

	// notes and disowned are what inspect has found.
	notes    []string
	disowned []*recovery.Record
}

// entry is one of maintd's own backups.
type entry struct {
	chain.Held
	record *recovery.Record
	// listed is set once msdb has shown it, and opened once its files' headers have been read.
	listed, opened bool
}

func (j Job) openLedger(holders []inventory.Replica, planned []recovery.Record) (*ledger, error) {
	l := &ledger{holders: holders, foreign: map[string]*chain.Held{}, jobs: map[string]recovery.Terms{}}
	records := planned
	for _, holder := range holders {
		there := recovery.Key{Instance: holder.Instance, Database: j.Database.Name}
		kept, err := j.Catalog.Kept(there)
		if err != nil {
			return nil, err
		}
		records = append(records, kept...)
		if err := cmp.Or(l.addTerms(j.Catalog, there), l.addHolds(j, there, holder.Name)); err != nil {
			return nil, err
		}
	}
	l.jobs[j.Name] = j.Terms
	records = slices.DeleteFunc(records, func(r recovery.Record) bool { return r.ID == "" })
	if inventory.IsSystemName(j.Database.Name) {
		records = slices.DeleteFunc(records, func(r recovery.Record) bool { return r.Group != j.Database.Group })
	}
	l.weigh(j, records)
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

// addTerms adds the jobs of one server. One that keeps everything on any server does so on all.
func (l *ledger) addTerms(catalog recovery.Catalog, of recovery.Key) error {
	jobs, err := catalog.Jobs(of)
	for _, job := range jobs {
		other, seen := l.jobs[job.Name]
		switch {
		case !seen:
		case other.Retains() && job.Retains():
			job.Policy = job.Union(other.Policy)
		default:
			job.Policy = chain.Policy{}
		}
		l.jobs[job.Name] = job.Terms
	}
	return err
}

// addHolds adds the corruption and the failed full backup of one server.
func (l *ledger) addHolds(j Job, of recovery.Key, server string) error {
	damage, err := j.Memory.Recall(of.Instance, of.Database, history.Corruption)
	if err != nil {
		return err
	}
	if len(damage) > 0 {
		l.corruptOn = server
	}
	status, err := j.Catalog.Status(of)
	l.lastFailure = value.Latest(l.lastFailure, status.FullFailed)
	return err
}

// weigh joins the policies of all jobs, and marks each backup for what it is worth.
func (l *ledger) weigh(j Job, records []recovery.Record) {
	jobs := map[recovery.Terms]bool{j.Terms: true}
	for _, other := range j.Siblings {
		jobs[other] = true
	}
	for _, r := range records {
		jobs[l.jobs[r.Job]] = true
	}
	// Copy-only backups stand in for full ones only where no job takes those.
	copiesStart := true
	l.policy = j.Terms.Policy
	for job := range jobs {
		// A job of copies needs nothing but its own files: see expired.
		if !job.TakesCopies() {
			l.policy = l.policy.Union(job.Policy)
			copiesStart = copiesStart && job.Type != chain.Full
		}
	}
	for i, r := range records {
		managed := l.jobs[r.Job].Retains()
		deletable := len(r.Copies) == 0 || !r.AtURL()
		l.entries = append(l.entries, &entry{record: &records[i], Held: chain.Held{
			Set: r.Set, Recorded: r.Recorded, Pinned: !managed || !deletable,
			Starts: r.Type == chain.Full && !r.Unverified && (!r.CopyOnly || copiesStart && managed),
		}})
	}
}

// expired lists one server's backups that no job needs.
func (l *ledger) expired(server string, now chain.Present) []*recovery.Record {
	var all []*chain.Held
	records := map[string]*recovery.Record{}
	copies := map[string][]*chain.Held{}
	for _, e := range l.entries {
		held := e.Held
		records[e.ID] = e.record
		if job := e.record.Job; l.jobs[job].TakesCopies() && e.CopyOnly && !e.Pinned {
			own := e.Held
			own.Starts = !e.record.Unverified
			held.Pinned = true
			copies[job] = append(copies[job], &own)
		}
		all = append(all, &held)
	}
	released := map[string]bool{}
	clocks := chain.Present{Local: now.Local, Server: now.Server, Fork: now.Fork}
	for job, own := range copies {
		for _, old := range chain.Expired(own, l.jobs[job].Policy, clocks) {
			released[old.ID] = true
		}
	}
	for _, held := range all {
		held.Pinned = held.Pinned && !released[held.ID]
	}
	for _, held := range l.foreign {
		all = append(all, held)
	}
	var expired []*recovery.Record
	for _, old := range chain.Expired(all, l.policy, now) {
		if records[old.ID].Instance == server {
			expired = append(expired, records[old.ID])
		}
	}
	return expired
}
