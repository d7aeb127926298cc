package dispatcher

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/state/history"
)

// ErrAlreadyRunning is wrapped when a job is not started a second time.
var ErrAlreadyRunning = errors.New("already running")

// Selector picks runs. Fields that are zero match all.
type Selector struct {
	Run  int64  `json:"run,omitempty"`
	Job  string `json:"job,omitempty"`
	Task string `json:"task,omitempty"`
	// Server is a configured name, an address or an instance.
	Server string `json:"server,omitempty"`
}

// Matches reports whether the selector picks a run.
func (s Selector) Matches(r history.Run) bool {
	return (s.Run == 0 || s.Run == r.ID) &&
		(s.Job == "" || s.Job == r.Job) &&
		(s.Task == "" || s.Task == r.Task) &&
		(s.Server == "" || s.Server == r.Server || s.Server == r.Instance)
}

// liveRuns are the runs that have not ended.
type liveRuns struct {
	mu     sync.Mutex
	byID   map[int64]*Run
	closed bool
}

func (l *liveRuns) add(r *Run) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return stopFor(shutDown)
	}
	l.byID[r.id] = r
	return nil
}

func (l *liveRuns) remove(r *Run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.byID, r.id)
}

// close refuses new runs, and returns those that there are.
func (l *liveRuns) close() []*Run {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return slices.Collect(maps.Values(l.byID))
}

func (l *liveRuns) isClosed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.closed
}

// get is nil for a run that is not live.
func (l *liveRuns) get(id int64) *Run {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byID[id]
}

func (l *liveRuns) all() []*Run {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.byID))
}

// matching lists the oldest first.
func (l *liveRuns) matching(which Selector) (runs []*Run) {
	for _, r := range l.all() {
		if which.Matches(r.snapshot()) {
			runs = append(runs, r)
		}
	}
	slices.SortFunc(runs, func(a, b *Run) int { return cmp.Compare(a.id, b.id) })
	return runs
}

// servers lists the servers that the runs are on.
func (l *liveRuns) servers() (servers []config.Server) {
	for _, r := range l.matching(Selector{}) {
		servers = append(servers, r.request.Job.Server)
	}
	return servers
}

// beside lists the other runs of a run's job on its server, under whatever name.
func (l *liveRuns) beside(run history.Run) []*Run {
	return slices.DeleteFunc(l.matching(Selector{Job: run.Job}), func(r *Run) bool {
		other := r.snapshot()
		sameServer := other.Server == run.Server || run.Instance != "" && other.Instance == run.Instance
		return other.ID == run.ID || other.Part != run.Part || !sameServer
	})
}

// conflict returns an error if an earlier run of the job keeps this one from starting.
func (l *liveRuns) conflict(req Request, run history.Run) error {
	overlaps := req.Job.Task.Profile().Queue.Policy().Overlaps
	for _, other := range l.beside(run) {
		if !overlaps || !other.sites.home.LetsOverlap(req.Trigger.attended(), time.Now()) {
			const text = "job %s is %w on %s as run %d; `maintd status` shows it, and `maintd run --abort %[1]s` stops it"
			return fmt.Errorf(text, run.Job, ErrAlreadyRunning, run.Server, other.id)
		}
	}
	return nil
}
