package admission

import (
	"cmp"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/admission/pacing"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// largestMaxDOP is the most that a statement may ask for.
const largestMaxDOP = 64

// Limits are what a job's settings and its server allow it.
type Limits struct {
	// Stretch is the longest time that the job ever gets, or 0 without a limit.
	Stretch time.Duration

	readers       map[tasks.Limit]int
	windowReaders int
	cores, maxDOP int
	shared        []config.Limit
}

// LimitsOf returns the limits of a job on a server with these facts.
func LimitsOf(job config.Job, facts sqlserver.Server) Limits {
	server := job.Server
	limits := Limits{
		Stretch: job.TimeLimit,
		readers: map[tasks.Limit]int{
			tasks.MaxReaders:    server.MaxReaders,
			tasks.MaxBackups:    server.MaxBackups,
			tasks.MaxLogBackups: server.MaxLogBackups,
		},
		cores:  cmp.Or(least(server.MaxCores, facts.Cores), max(server.MaxReaders, facts.MaxDOP)),
		maxDOP: facts.MaxDOP,
		shared: server.Limits,
	}
	if job.Window != nil {
		limits.Stretch = least(job.Window.Longest(), job.TimeLimit)
		limits.windowReaders = job.Window.MaxReaders
	}
	return limits
}

// Lane is what the server's settings allow one of its queues.
func (l Limits) Lane(queue tasks.Queue) pacing.Limits {
	limit := queue.Policy().Limit
	if limit == tasks.MaxReaders {
		return pacing.Limits{Readers: l.readers[limit], Cores: l.cores}
	}
	return pacing.Limits{Readers: l.readers[limit]}
}

// Readers is how many of a queue's readers may be at work when this job starts a step.
func (l Limits) Readers(queue tasks.Queue) int {
	if queue.Policy().Punctual {
		return l.Lane(queue).Readers
	}
	return least(l.Lane(queue).Readers, l.windowReaders)
}

// MaxCores is the most cores that a step may be given.
func (l Limits) MaxCores(step tasks.Step) int {
	if !step.Parallel {
		return 1
	}
	return least(step.MaxCores, l.maxDOP, l.cores, largestMaxDOP)
}

// Size describes a step to pacing.
func (l Limits) Size(object history.Object, step tasks.Step) pacing.Step {
	return pacing.Step{
		Kind:     step.Kind,
		Object:   object.String() + "/" + step.Target,
		Pages:    step.Pages,
		Cost:     step.Cost,
		MaxCores: l.MaxCores(step),
		Measures: step.Measures,
	}
}

// Sizes is Size for each step.
func (l Limits) Sizes(object history.Object, steps []tasks.Step) []pacing.Step {
	sizes := make([]pacing.Step, len(steps))
	for i, step := range steps {
		sizes[i] = l.Size(object, step)
	}
	return sizes
}

// Estimator returns an estimator that knows a server's earlier timings.
func Estimator(timings []history.Timing) *pacing.Estimator {
	estimator := pacing.NewEstimator()
	for _, t := range timings {
		estimator.Observe(t.Kind, t.Object, t.Pages, t.Cores, t.Elapsed)
	}
	return estimator
}

// least is the smallest of the limits that are set, or 0.
func least[T int | time.Duration](limits ...T) (smallest T) {
	for _, limit := range limits {
		if limit > 0 && (smallest == 0 || limit < smallest) {
			smallest = limit
		}
	}
	return smallest
}
