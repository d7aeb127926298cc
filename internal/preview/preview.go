// Package preview says what runs would do, as data or as a script.
package preview

import (
	"context"
	"fmt"
	"slices"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/state/history"
)

// Plans holds one preview for each job.
type Plans []planner.Preview

// Make plans the jobs. It sets the options' History, if the workspace has one.
func Make(ctx context.Context, w *workspace.Workspace, jobs []config.Job, options planner.PreviewOptions) (Plans, error) {
	plans := make(Plans, len(jobs))
	err := w.WithHistoryIfAny(func(log *history.Log) error {
		options.History = log
		for i, job := range jobs {
			plan, err := planner.PreviewJob(ctx, job, options)
			if err != nil {
				return fmt.Errorf("%s on %s: %w", job.Name, job.Server.Name, err)
			}
			plans[i] = plan
		}
		return nil
	})
	return plans, err
}

// Fail reports whether one of the runs is already known to fail.
func (plans Plans) Fail() bool {
	fails := func(skip planner.PlannedSkip) bool { return skip.Fails }
	return slices.ContainsFunc(plans, func(p planner.Preview) bool {
		return len(p.Problems) > 0 || slices.ContainsFunc(p.Skips, fails)
	})
}

// StepNote gives a step's kind, estimate and reason in one line.
func StepNote(step planner.PlannedStep) string {
	note := step.Kind + ", about " + terminal.Seconds(step.Seconds)
	if step.Reason != "" {
		note += ": " + terminal.OneLine(step.Reason)
	}
	return note
}

// Remarks has a line for each skip and warning of a plan.
func Remarks(p planner.Preview) (lines []string) {
	for _, skip := range p.Skips {
		step := history.Step{Object: skip.Object, Target: skip.Target, Outcome: history.Skipped, Detail: skip.Reason}
		if skip.Fails {
			step.Outcome = history.Failed
		}
		lines = append(lines, terminal.StepLine(step))
	}
	for _, warning := range p.Warnings {
		lines = append(lines, "warning: "+terminal.OneLine(warning))
	}
	return lines
}
