package dispatcher

import (
	"cmp"
	"time"

	"github.com/maintd/maintd/dispatcher/admission/pacing"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// largestMaxDOP is the most that a statement may ask for.
const largestMaxDOP = 64

// limits are those that the job's server sets for one of its queues.
func (p *planner) limits(queue tasks.Queue) pacing.Limits {
	server := p.job.Server
	switch queue {
	case tasks.Backups:
		return pacing.Limits{Readers: server.MaxBackups}
	case tasks.LogBackups, tasks.LogVerification, tasks.Expiry:
		return pacing.Limits{Readers: server.MaxLogBackups}
	}
	cores := least(server.MaxCores, p.facts.Cores)
	return pacing.Limits{Readers: server.MaxReaders, Cores: cmp.Or(cores, max(server.MaxReaders, p.facts.MaxDOP))}
}

// readers is how many of a queue's readers may be at work when this job starts a step.
func (p *planner) readers(queue tasks.Queue) int {
	if p.job.Window == nil || queue == tasks.LogBackups {
		return p.limits(queue).Readers
	}
	return least(p.limits(queue).Readers, p.job.Window.MaxReaders)
}

// stretch is the longest time that the job ever gets, or 0 without a limit.
func (p *planner) stretch() time.Duration {
	if p.job.Window == nil {
		return p.job.TimeLimit
	}
	return least(p.job.Window.Longest(), p.job.TimeLimit)
}

func (p *planner) maxCores(step tasks.Step) int {
	if !step.Parallel {
		return 1
	}
	return least(step.MaxCores, p.facts.MaxDOP, p.limits(tasks.Maintenance).Cores, largestMaxDOP)
}

// size describes a step to pacing.
func (p *planner) size(object history.Object, step tasks.Step) pacing.Step {
	return pacing.Step{Kind: step.Kind, Object: object.String() + "/" + step.Target, Pages: step.Pages, Cost: step.Cost, MaxCores: p.maxCores(step), Measures: step.Measures}
}

func (p *planner) sizes(object history.Object, steps []tasks.Step) []pacing.Step {
	sizes := make([]pacing.Step, len(steps))
	for i, step := range steps {
		sizes[i] = p.size(object, step)
	}
	return sizes
}

// learn returns an estimator that knows the server's earlier timings.
func learn(timings []history.Timing) *pacing.Estimator {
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
