package admission

import (
	"slices"
	"sync"
	"time"

	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/tasks"
)

// Workload is what a run has in hand on a server: its databases, and their open tables.
type Workload struct {
	// own is the queue of the run's task.
	own tasks.Queue

	mu        sync.Mutex
	selected  bool
	databases map[string]*database
	// leftoversUnplanned counts the databases with unfinished work that are still being read.
	leftoversUnplanned int
	tables             map[*lane]int
	finished           int
	// atWork has the tables whose step a reader has, and finishing those that may outlast the deadline.
	atWork    []*Table
	finishing map[*Table]bool
	// lastStepEnded is zero until one has.
	lastStepEnded time.Time
}

type database struct {
	unplanned    bool
	hasLeftovers bool
	tables       int
	ownTables    int
	byTurn       [tasks.Witness + 1]int
	// coalescing is the latest open table in a lane that coalesces.
	coalescing *Table
}

func newWorkload(own tasks.Queue) *Workload {
	return &Workload{own: own, databases: map[string]*database{}, tables: map[*lane]int{}, finishing: map[*Table]bool{}}
}

// ToPlan is a database whose catalog the run is about to read.
type ToPlan struct {
	Name string
	// HasLeftovers is set if earlier runs left work there, which goes before all new work.
	HasLeftovers bool
}

// Select notes which databases the run will plan.
func (w *Workload) Select(databases []ToPlan) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.selected = true
	for _, db := range databases {
		w.databases[db.Name] = &database{unplanned: true, hasLeftovers: db.HasLeftovers}
		if db.HasLeftovers {
			w.leftoversUnplanned++
		}
	}
}

// Selected reports whether the run knows its databases.
func (w *Workload) Selected() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.selected
}

func (w *Workload) planned(name string) (lastWithLeftovers bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	db := w.databases[name]
	db.unplanned = false
	if !db.hasLeftovers {
		return false
	}
	w.leftoversUnplanned--
	return w.leftoversUnplanned == 0
}

// Unplanned lists the databases whose work has not all been sent.
func (w *Workload) Unplanned() (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, db := range w.databases {
		if db.unplanned {
			names = append(names, name)
		}
	}
	return names
}

func (w *Workload) plansLeftovers() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.leftoversUnplanned > 0
}

func (w *Workload) open(t *Table) {
	w.mu.Lock()
	defer w.mu.Unlock()
	db := w.databases[t.database]
	if db == nil { // it was planned on another server
		db = &database{}
		w.databases[t.database] = db
	}
	w.tables[t.lane]++
	db.count(t, w.own, +1)
	if t.lane.policy.Coalesces {
		db.coalescing = t
	}
	if t.lane.policy.Follows {
		w.finishing[t] = true
	}
}

func (w *Workload) close(t *Table, finished bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	db := w.databases[t.database]
	w.tables[t.lane]--
	db.count(t, w.own, -1)
	if db.coalescing == t {
		db.coalescing = nil
	}
	delete(w.finishing, t)
	if finished {
		w.finished++
	}
}

func (db *database) count(t *Table, own tasks.Queue, change int) {
	db.tables += change
	if t.lane.queue == own {
		db.ownTables += change
	}
	if !t.lane.policy.Follows {
		db.byTurn[t.turnOrder()] += change
	}
}

func (w *Workload) start(t *Table) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.atWork = append(w.atWork, t)
}

func (w *Workload) finish(t *Table, kind attempt.Kind) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.atWork = slices.DeleteFunc(w.atWork, func(other *Table) bool { return other == t })
	if kind.Final() {
		w.lastStepEnded = time.Now()
	}
	if kind == attempt.Done && !t.lane.policy.Deferrable {
		w.finishing[t] = true
	}
}

// Counts are a run's tables at one moment.
type Counts struct {
	Open, Finished int
	// Readers have a step of the run.
	Readers int
	// Finishing are the open tables that may outlast the deadline.
	Finishing int
}

// Counts says how far the run is.
func (w *Workload) Counts() Counts {
	w.mu.Lock()
	defer w.mu.Unlock()
	counts := Counts{Finished: w.finished, Readers: len(w.atWork), Finishing: len(w.finishing)}
	for _, tables := range w.tables {
		counts.Open += tables
	}
	return counts
}

// Lanes lists those in which the run has open tables, by the broker's names.
func (w *Workload) Lanes() (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for lane, tables := range w.tables {
		if tables > 0 {
			names = append(names, lane.name)
		}
	}
	slices.Sort(names)
	return names
}

func (w *Workload) awaits(name string, queue tasks.Queue) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	db := w.databases[name]
	if db == nil || db.coalescing == nil {
		return false
	}
	return db.coalescing.lane.queue == queue && !slices.Contains(w.atWork, db.coalescing)
}

func (w *Workload) mayFinish(t *Table) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.finishing[t]
}

func (w *Workload) hasTablesIn(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	db := w.databases[name]
	return db != nil && db.tables > 0
}

// withOwnTables lists the databases that have open tables in the run's own queue.
func (w *Workload) withOwnTables() (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, db := range w.databases {
		if db.ownTables > 0 {
			names = append(names, name)
		}
	}
	return names
}

// mayHaveWorkBefore reports whether the run has, or may yet get, work of an earlier turn in a database.
func (w *Workload) mayHaveWorkBefore(name string, turn tasks.Turn) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.selected {
		return true
	}
	db := w.databases[name]
	if db == nil {
		return false
	}
	return db.unplanned || slices.ContainsFunc(db.byTurn[:turn], func(tables int) bool { return tables > 0 })
}

// getsOn reports whether a step of the run has ended since a time, or one is at work in a database.
func (w *Workload) getsOn(name string, since time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lastStepEnded.After(since) || slices.ContainsFunc(w.atWork, func(t *Table) bool { return t.database == name })
}
