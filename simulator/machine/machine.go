package machine

import (
	"math"
	"slices"
	"sync"
)

// A Machine runs jobs on a server's cores and storage. When together they ask
// for more of either than there is, all slow down by the larger ratio.
type Machine struct {
	clock     Clock
	cores, io float64
	wake      chan struct{}

	mu      sync.Mutex
	now     float64 // up to when the jobs have been advanced
	jobs    []*Job
	driving bool
}

// A Job is a statement's pieces of work, done one after the other.
type Job struct {
	machine     *Machine
	work        []Work  // what remains, the current piece first
	left        float64 // seconds of the current piece at full speed
	done, total float64
	finished    chan struct{}
}

// New returns an idle machine. It has no goroutine while it is idle.
func New(clock Clock, cores int, ioMBPerS float64) *Machine {
	return &Machine{clock: clock, cores: float64(cores), io: ioMBPerS, wake: make(chan struct{}, 1)}
}

// Start begins a job. Unless it finishes, the caller must stop it.
func (m *Machine) Start(work ...Work) *Job {
	job := &Job{machine: m, work: work, finished: make(chan struct{})}
	if len(work) == 0 {
		close(job.finished)
		return job
	}
	job.left = work[0].Seconds()
	for _, w := range work {
		job.total += w.Seconds()
	}
	m.change(func() { m.jobs = append(m.jobs, job) })
	return job
}

// Finished is closed when all the work is done.
func (j *Job) Finished() <-chan struct{} { return j.finished }

// Stop gives up what is left of the job.
func (j *Job) Stop() {
	m := j.machine
	m.change(func() { m.jobs = slices.DeleteFunc(m.jobs, func(other *Job) bool { return other == j }) })
}

// Progress is how far a job has come.
type Progress struct {
	Done, Total float64 // seconds at full speed
}

// Share is the part done, from 0 to 1.
func (p Progress) Share() float64 {
	if p.Total == 0 {
		return 0
	}
	return min(1, p.Done/p.Total)
}

// Progress reports on a running, stopped or finished job.
func (j *Job) Progress() Progress {
	j.machine.mu.Lock()
	defer j.machine.mu.Unlock()
	j.machine.advance()
	return Progress{Done: j.done, Total: j.total}
}

// change edits the list of jobs at the present moment.
func (m *Machine) change(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.advance()
	edit()
	if !m.driving && len(m.jobs) > 0 {
		m.driving = true
		go m.drive()
		return
	}
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// drive wakes whenever a piece of work is due to end, until none is left.
func (m *Machine) drive() {
	for {
		m.mu.Lock()
		m.advance()
		slowdown, nearest := m.load()
		due, busy := m.now+slowdown*nearest, len(m.jobs) > 0
		m.driving = busy
		m.mu.Unlock()
		if !busy {
			return
		}
		m.clock.sleep(due, m.wake)
	}
}

// load returns the common slowdown and the least that any current piece has
// left.
func (m *Machine) load() (slowdown, nearest float64) {
	var cores, traffic float64
	nearest = math.Inf(1)
	for _, job := range m.jobs {
		w := job.work[0]
		cores += float64(w.Cores())
		traffic += w.MB * w.Traffic / w.Seconds()
		nearest = min(nearest, job.left)
	}
	return max(1, cores/m.cores, traffic/m.io), nearest
}

// advance plays the jobs forward to the present, event by event, so that waking
// late costs the remaining jobs nothing.
func (m *Machine) advance() {
	now := m.clock.Seconds()
	for reached := false; !reached && len(m.jobs) > 0; {
		slowdown, step := m.load()
		if available := (now - m.now) / slowdown; available < step {
			step, reached = max(available, 0), true
		}
		m.now += step * slowdown
		m.jobs = slices.DeleteFunc(m.jobs, func(job *Job) bool { return job.advance(step) })
	}
	m.now = now
}

// advance reports whether the job has finished.
func (j *Job) advance(seconds float64) bool {
	j.done += seconds
	if j.left -= seconds; j.left > 0 {
		return false
	}
	if j.work = j.work[1:]; len(j.work) > 0 {
		j.left = j.work[0].Seconds()
		return false
	}
	close(j.finished)
	return true
}
