package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/value"
)

const moreTime = "start it earlier, widen its window or time limit, or give it more readers; " +
	"`maintd plan %s --readers 4,8,16` compares them"

// checkJobs plans each job as a run would, without measuring.
func (e *exam) checkJobs(ctx context.Context) {
	previews := make([]planner.Preview, len(e.jobs))
	e.check("jobs", terminal.Count(len(e.jobs), "job")+" can be planned", func() error {
		if len(e.jobs) == 0 {
			e.add(Warning, "no enabled job runs on this server", "name it in a job's server, or set its enabled to false")
		}
		for i, job := range e.jobs {
			previews[i] = e.plan(ctx, job)
		}
		return nil
	})
	e.check("windows", "no job is expected to run out of time", func() error {
		for i, job := range e.jobs {
			e.checkEstimate(job, previews[i])
			if err := e.checkLastRun(job); err != nil {
				return err
			}
		}
		return nil
	})
}

func (e *exam) plan(ctx context.Context, job config.Job) planner.Preview {
	preview, err := planner.PreviewJob(ctx, job, planner.PreviewOptions{History: e.past.log, Dialer: e.Dialer})
	failures := preview.Problems
	if err != nil {
		failures = lines(err)
	}
	objects := map[string][]string{}
	for _, skip := range preview.Skips {
		if skip.Fails {
			objects[skip.Reason] = append(objects[skip.Reason], skip.String())
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(objects)) {
		failures = append(failures, some(objects[reason])+": "+terminal.OneLine(reason))
	}
	e.addList(Problem, "job "+job.Name+" would fail", "remove these causes, or leave the databases out of the job", failures)
	e.addList(Warning, "job "+job.Name+" has overrides that match nothing here",
		"check their spelling", job.IdleOverrides(e.facts, e.databases))
	return preview
}

func (e *exam) checkEstimate(job config.Job, preview planner.Preview) {
	if preview.WindowSeconds == 0 {
		return
	}
	basis := "by page counts alone"
	severity := Warning
	if preview.Timed {
		basis = "by earlier runs"
		severity = Problem
	}
	var tooLong []string
	for _, table := range preview.Tables {
		for _, step := range table.Steps {
			if step.Seconds > preview.WindowSeconds && !step.Measures && !job.FinishOnClose {
				tooLong = append(tooLong, fmt.Sprintf("%s: %s, about %s", table.Object, step.Kind, terminal.Seconds(step.Seconds)))
			}
		}
	}
	e.addList(severity, fmt.Sprintf("job %s has steps that are, %s, too long for any window (%s)",
		job.Name, basis, terminal.Seconds(preview.WindowSeconds)),
		"widen the window or time limit, set on_close: finish, or give these tables lighter options", tooLong)

	has := timeFromStart(job, time.Duration(preview.WindowSeconds*float64(time.Second)))
	if forecast := preview.Forecasts[0]; forecast.Seconds > has.Seconds() {
		e.add(Warning, fmt.Sprintf("job %s needs about %s on %s, %s, and has %s", job.Name, terminal.Seconds(forecast.Seconds),
			terminal.Count(forecast.Readers, "reader"), basis, value.Rough(has)), fmt.Sprintf(moreTime, job.Name))
	}
}

// timeFromStart is the most time that one of the job's next starts has, which
// is less than its longest stretch if it starts late in the window.
func timeFromStart(job config.Job, stretch time.Duration) time.Duration {
	if job.Schedule == nil || job.Window == nil {
		return stretch
	}
	var most time.Duration
	start := time.Now()
	for end := start.AddDate(0, 0, 35); most == 0 || start.Before(end); {
		start = job.Schedule.Next(start)
		if !start.IsZero() {
			start = job.Window.NextOpen(start)
		}
		span, open := job.Window.At(start)
		if start.IsZero() || !open || span.Close.IsZero() {
			return stretch
		}
		most = max(most, span.Close.Sub(start))
		start = span.Close.Add(-time.Second)
	}
	return min(most, stretch)
}

// checkLastRun looks at the last run that had a close, and was not stopped or failed.
func (e *exam) checkLastRun(job config.Job) error {
	if e.past.log == nil {
		return nil
	}
	runs, err := e.past.log.Runs(history.Filter{Job: job.Name, Server: job.Server.Name, Limit: 20})
	for _, run := range runs {
		if run.Part != job.Part || run.WindowClose.IsZero() || run.Outcome != history.Incomplete && run.Outcome != history.Succeeded {
			continue
		}
		if late := run.Ended.Sub(run.WindowClose); run.Outcome == history.Incomplete {
			e.add(Warning, fmt.Sprintf("job %s left work over in run %d", job.Name, run.ID), fmt.Sprintf(moreTime, job.Name), run.Detail)
		} else if late > time.Minute {
			e.add(Warning, fmt.Sprintf("job %s ended %s after its time was up in run %d", job.Name, value.Rough(late), run.ID),
				fmt.Sprintf(moreTime, job.Name))
		}
		break
	}
	return err
}
