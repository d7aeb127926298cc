package reindex

import (
	"slices"
	"sync"

	"github.com/maintd/maintd/sqlserver/space"
)

// reserved holds the room promised to the running rebuilds of all runs. The
// server cannot tell it, since a rebuild takes its pages only as it goes.
var reserved reservations

type reservations struct {
	mu      sync.Mutex
	running claims
}

// store is a filegroup or the log of one database.
type store struct {
	instance, database string
	filegroup          int
	log                bool
}

// claim is the room that one fix needs, in pages. A reorganize needs none.
type claim struct {
	instance, database  string
	copyPages, logPages int64
	resumable           bool
	// data and log are its files as they were last seen.
	data, log space.Room
	// credited is how much of the copy is thought to be there.
	credited int64
}

func (c *claim) logStore() store { return store{instance: c.instance, database: c.database, log: true} }

func (c *claim) dataStore() store {
	return store{instance: c.instance, database: c.database, filegroup: c.data.Filegroup}
}

func (c *claim) written() int64 { return min(max(c.credited, 0), c.copyPages) }

// logged is the part of logPages that goes with what it has written.
func (c *claim) logged() int64 {
	return int64(float64(c.logPages) * float64(c.written()) / float64(max(c.copyPages, 1)))
}

// claims are those that share a server's files and volumes.
type claims []*claim

// needed is what a store that holds so much now must be able to hold, margin included.
func (all claims) needed(s store, used int64) int64 {
	var copies, margins, log int64
	for _, c := range all {
		switch s {
		case c.logStore():
			log += c.logPages - c.logged()
		case c.dataStore():
			copies += c.copyPages - c.written()
			margins += margin(c.copyPages)
		}
	}
	if log > 0 {
		margins = margin(used + log)
	}
	return used + copies + log + margins
}

// roomOf takes from a store's room what the other stores on its volumes will grow by.
func (all claims) roomOf(s store, room space.Room) space.Room {
	others := map[store]space.Room{}
	for _, c := range all {
		if c.instance == s.instance {
			others[c.dataStore()] = c.data
			others[c.logStore()] = c.log
		}
	}
	delete(others, s)
	taken := map[space.Volume]int64{}
	for other, files := range others {
		for volume, pages := range files.GrowthTo(all.needed(other, files.Used())) {
			taken[volume] += pages
		}
	}
	return room.Beside(taken)
}

// shortage says that a claim cannot be met.
type shortage struct {
	// pages is what it asks of the log or else of the filegroup, which can spare less.
	pages, spare int64
	forLog       bool
	// passing is set if only running rebuilds are in the way.
	passing bool
}

// shortOf is nil if there is room for a claim beside these. The copy comes
// first, since a rebuild can be made to spare the log.
func (all claims) shortOf(c claim) *shortage {
	with := append(slices.Clone(all), &c)
	data := all.roomOf(c.dataStore(), c.data)
	if c.copyPages > 0 && with.needed(c.dataStore(), data.Used()) > data.Limit() {
		return &shortage{pages: c.copyPages, spare: usable(data.Left())}
	}
	log := with.roomOf(c.logStore(), c.log)
	if c.logPages > 0 && with.needed(c.logStore(), log.Used()) > log.Limit() {
		return &shortage{pages: c.logPages, spare: usable(log.Limit()) - log.Used(), forLog: true}
	}
	return nil
}

// take reserves a claim until it is released, or says what is lacking.
func (r *reservations) take(c *claim) *shortage {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running.credit(c.dataStore(), c.data, 0)
	short := r.running.shortOf(*c)
	if short == nil {
		r.running = append(r.running, c)
		return nil
	}
	alone := *c // as it will be once the others have ended, and given their pages back
	for _, other := range r.running {
		if other.dataStore() == c.dataStore() {
			alone.data.Free += other.written()
		}
		if other.logStore() == c.logStore() {
			alone.log.Free += other.logged()
		}
	}
	lasting := claims{}.shortOf(alone)
	if lasting != nil {
		return lasting
	}
	short.passing = true
	return short
}

func (r *reservations) release(c *claim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running = slices.DeleteFunc(r.running, func(other *claim) bool { return other == c })
}

// credit shares what a filegroup has gained among the rebuilds whose progress
// the server does not report. A resumable one has written the reported pages.
func (all claims) credit(s store, data space.Room, reported int64) {
	var silent claims
	for _, c := range all {
		if c.dataStore() == s && !c.resumable {
			silent = append(silent, c)
		}
	}
	for _, c := range silent {
		gained := max(data.Used()-c.data.Used(), 0)
		c.credited += (gained - reported) / int64(len(silent))
	}
	for _, c := range all {
		if c.dataStore() == s {
			c.data = data
		}
	}
}

// sawData notes a look at a running rebuild's filegroup, and at the pages that a resumable one has yet to copy.
func (r *reservations) sawData(c *claim, data space.Room, left int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var reported int64
	if c.resumable {
		reported = c.copyPages - left - c.credited
		c.credited += reported
	}
	r.running.credit(c.dataStore(), data, reported)
}

// sawLog notes a look at a claim's log. It returns the log less the room on its
// volumes that rebuilds need for other files, and what they have yet to write to it.
// The claim counts even once it is released, for a paused rebuild goes on.
func (r *reservations) sawLog(c *claim, log space.Room) (_ space.Room, promised int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := r.running
	if !slices.Contains(all, c) {
		all = append(slices.Clone(all), c)
	}
	for _, other := range all {
		if other.logStore() == c.logStore() {
			other.log = log
			promised += other.logPages - other.logged()
		}
	}
	return all.roomOf(c.logStore(), log), promised
}
