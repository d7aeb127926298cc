package config

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// recipe makes a task from layers of options.
type recipe struct {
	definition tasks.Definition
	file, dir  string
	// home is where an option that no layer has is missing.
	home    place
	options layers
	// flags come from the command line, and win over all options.
	flags layers
}

func (r recipe) with(options place) recipe {
	r.options = append(slices.Clip(r.options), options)
	return r
}

// build returns nil if the task or its options are wrong.
func (r recipe) build(ps *problems) tasks.Task {
	if r.definition.New == nil {
		return nil
	}
	task := r.definition.New()
	from := slices.Concat(r.options, r.flags)
	for _, at := range from {
		ps.decode(at, task)
	}
	if err := task.Validate(r.dir); err != nil {
		ps.addOptionErrors(r.home, from, err)
		return nil
	}
	return task
}

// exception is an override for some databases.
type exception struct {
	databases tasks.Databases
	options   place
	// part and enabled are nil where it does not say.
	part    *string
	enabled *bool
}

// exceptions decide a job's task for each database.
type exceptions struct {
	recipe recipe
	list   []exception
	// tasks holds one for each set of exceptions that a database has matched.
	tasks sync.Map
}

// noWindow is the Part of the databases that an override frees from the job's window.
const noWindow = "none"

// split gives a job its exceptions, and a Part for each other window that they name.
func (l *loader) split(job Job, d draft) []Job {
	if len(d.exceptions) == 0 {
		return []Job{job}
	}
	job.exceptions = &exceptions{recipe: d.recipe}
	parts := []Job{job}
	for _, at := range d.exceptions {
		e := l.exception(at, job, d)
		job.exceptions.list = append(job.exceptions.list, e)
		if e.part == nil || slices.ContainsFunc(parts, func(j Job) bool { return j.Part == *e.part }) {
			continue
		}
		part := job
		part.Part = *e.part
		part.Window = nil
		if part.Part != noWindow {
			part.Window = l.window(at.at("window"), part.Part)
		}
		parts = append(parts, part)
	}
	return parts
}

func (l *loader) exception(at place, job Job, d draft) exception {
	var o override
	l.decode(at, &o)
	for key, entry := range at.entries() {
		if !slices.Contains([]string{"server", "databases", "options", "window", "enabled"}, key) {
			l.add(entry, "cannot differ by database: only options, window and enabled can; write a job of its own for these databases")
		}
	}
	e := exception{databases: l.databases(at.at("databases"), o.Databases, "all"), options: at.at("options")}
	if at.at("enabled").given() {
		e.enabled = &o.Enabled
	}
	if at.at("window").given() {
		e.part = new("")
		if o.Window != d.Window {
			*e.part = cmp.Or(o.Window, noWindow)
		}
	}
	task := d.with(e.options).build(&l.problems)
	if task != nil && job.Task != nil && task.Profile().Queue != job.Task.Profile().Queue {
		l.add(e.options, "these options make it another kind of work; write a job of its own for these databases")
	}
	return e
}

func (es *exceptions) taskFor(job Job, server sqlserver.Server, db tasks.Database) tasks.Task {
	part := ""
	enabled := true
	r := es.recipe
	var matched []int
	for i, e := range es.list {
		if !e.databases.Includes(server, db) {
			continue
		}
		if e.part != nil {
			part = *e.part
		}
		if e.enabled != nil {
			enabled = *e.enabled
		}
		if e.options.given() {
			matched = append(matched, i)
			r = r.with(e.options)
		}
	}
	switch {
	case !enabled || part != job.Part:
		return nil
	case matched == nil:
		return job.Task
	}
	key := fmt.Sprint(matched)
	task, built := es.tasks.Load(key)
	if !built {
		task, _ = es.tasks.LoadOrStore(key, r.buildOrFail(job.Task))
	}
	return task.(tasks.Task)
}

// IdleOverrides warns of each override that names a database which the server
// does not have. On a job with several servers that may be meant.
func (j Job) IdleOverrides(server sqlserver.Server, all []tasks.Database) (warnings []string) {
	if j.exceptions == nil {
		return nil
	}
	for _, e := range j.exceptions.list {
		if _, missing := e.databases.Select(server, all); missing != nil {
			warnings = append(warnings, "in an override: "+missing.Error())
		}
	}
	return warnings
}

// buildOrFail is for overrides that are each valid, and that only a database
// which several of them match can show to be in conflict.
func (r recipe) buildOrFail(own tasks.Task) tasks.Task {
	ps := problems{file: r.file}
	task := r.build(&ps)
	if task == nil {
		return conflicted{own, fmt.Errorf("the overrides for this database conflict: %w", ps.err())}
	}
	return task
}

// conflicted is a task that fails its database, so that the others go on.
type conflicted struct {
	tasks.Task
	err error
}

func (c conflicted) Plan(context.Context, tasks.Input) (tasks.Plan, error) {
	return tasks.Plan{}, c.err
}
