package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/tasks"
)

// draft is a job as some of its servers see it: with the overrides for them applied.
type draft struct {
	name string
	home place
	jobSettings
	from layers
	recipe
	// databasesAt is where the selection is written.
	databases   []string
	databasesAt place
	// exceptions are the overrides that name databases.
	exceptions []place
	excluded   bool
}

// hasOwnWindow reports that the job or an override gives the window, and not the defaults, which are the first layer.
func (d draft) hasOwnWindow() bool { return d.from[1:].at(d.home, "window").given() }

func (l *loader) loadJobs() {
	for task, at := range l.root.at("defaults", "options").entries() {
		if definition, ok := l.definition(at, task); ok {
			l.decode(at, definition.New())
		}
	}
	for name, at := range l.root.at("jobs").entries() {
		l.loadJob(name, at)
	}
	if len(l.settings.Jobs) == 0 {
		l.warnings.add(l.root.at("jobs"), "the config has none")
	}
	l.checkChains()
}

func (l *loader) definition(at place, task string) (tasks.Definition, bool) {
	var names []string
	for _, definition := range l.definitions {
		if strings.EqualFold(definition.Name, task) {
			return definition, true
		}
		names = append(names, definition.Name)
	}
	if task == "" {
		l.add(at, "is missing; %s", suggest("", names))
	}
	l.add(at, "%s", unknown("task", task, names))
	return tasks.Definition{}, false
}

func (l *loader) loadJob(name string, at place) {
	if l.has(at) {
		return
	}
	entry := jobEntry{jobSettings: l.settings.Defaults.Job}
	l.decode(at, &entry)
	definition, _ := l.definition(at.at("task"), entry.Task)
	l.explainStrayOptions(at, definition)
	base := draft{
		name: name, home: at, jobSettings: entry.jobSettings, from: layers{l.root.at("defaults", "job"), at},
		databases: entry.Databases, databasesAt: at.at("databases"),
		recipe: recipe{
			definition: definition, file: l.file, dir: l.dir, home: at.at("options"),
			options: layers{l.root.at("defaults", "options", definition.Name), at.at("options")},
		},
	}
	if slices.Contains(l.flags.jobs, name) {
		l.flags.applyTo(&base)
	}
	servers := l.jobServers(at.at("server"), entry.Server)
	overrides := l.overridesByServer(at.at("overrides"), entry.Overrides, servers)
	peers := peersOf(servers)
	resolved := map[string][]Job{} // most servers have the same overrides
	for _, server := range servers {
		key := fmt.Sprint(overrides[server.Name])
		if _, done := resolved[key]; !done {
			resolved[key] = l.resolve(l.override(base, overrides[server.Name]))
		}
		for _, job := range resolved[key] {
			job.After = entry.After
			l.addJob(job, server, peers[server.Name])
		}
	}
	if len(servers) == 0 {
		l.resolve(base) // for its other mistakes
	}
}

func (l *loader) explainStrayOptions(job place, definition tasks.Definition) {
	if definition.New == nil {
		return
	}
	own := keysOf(reflect.TypeFor[jobEntry]())
	for _, key := range keysOf(reflect.TypeOf(definition.New()).Elem()) {
		if !slices.Contains(own, key) {
			l.reword(job.at(key), "is an option of the task; put it under options")
		}
	}
}

// addJob puts a job on one of its servers.
func (l *loader) addJob(job Job, server Server, peers []Server) {
	job.Server = server
	job.Peers = peers
	job.Enabled = job.Enabled && server.Enabled
	job.excluded = job.excluded || !server.Enabled
	job.Spec = Spec{Path: l.file, Name: job.Name, Part: job.Part, Server: server.Name}
	l.config.Jobs = append(l.config.Jobs, job)
}

// peersOf lists for each server the others that are enabled. The lists are views
// of one ring, so that memory does not grow with the square of the fleet.
func peersOf(servers []Server) map[string][]Server {
	enabled := slices.DeleteFunc(slices.Clone(servers), func(s Server) bool { return !s.Enabled })
	ring := slices.Concat(enabled, enabled)
	peers := map[string][]Server{}
	for _, server := range servers {
		peers[server.Name] = slices.Clip(enabled)
	}
	for i, server := range enabled {
		peers[server.Name] = slices.Clip(ring[i+1 : i+len(enabled)])
	}
	return peers
}

func (l *loader) jobServers(at place, names []string) []Server {
	if len(names) == 0 && (at.given() || len(l.config.Servers) != 1) {
		l.add(at, "name the job's servers or groups, or all")
		return nil
	}
	servers := l.serversNamed(at, names)
	if len(servers) == 0 && !l.hasWithin(at) {
		l.add(at, "leaves no server to run on")
	}
	return servers
}

// overridesByServer lists for each of a job's servers the overrides that concern it.
func (l *loader) overridesByServer(list place, overrides []override, servers []Server) map[string][]place {
	byServer := map[string][]place{}
	for i, o := range overrides {
		at := list.item(i)
		if len(o.Server)+len(o.Databases) == 0 && !l.has(at) {
			l.add(at, "say with server or databases what it is for")
		}
		concerned := l.serversNamed(at.at("server"), o.Server)
		for _, server := range concerned {
			byServer[server.Name] = append(byServer[server.Name], at)
		}
		applies := slices.ContainsFunc(servers, func(s Server) bool { return slices.Contains(byServer[s.Name], at) })
		if !applies && len(servers) > 0 && !l.hasWithin(at.at("server")) {
			l.add(at.at("server"), "the job does not run there")
		}
	}
	return byServer
}

// override lays a server's overrides over a job.
func (l *loader) override(d draft, overrides []place) draft {
	for _, at := range overrides {
		if at.at("databases").given() {
			d.exceptions = append(d.exceptions, at)
			continue
		}
		o := override{jobSettings: d.jobSettings}
		l.decode(at, &o)
		d.jobSettings = o.jobSettings
		d.from = append(slices.Clip(d.from), at)
		d.recipe = d.with(at.at("options"))
		if at.at("enabled").given() {
			d.excluded = !o.Enabled
		}
	}
	return d
}

// resolve turns a draft into a Job for each of its Parts, lacking only their server.
func (l *loader) resolve(d draft) []Job {
	job := Job{
		Name:                 d.name,
		TaskName:             d.definition.Name,
		Priority:             d.Priority,
		TimeLimit:            time.Duration(d.TimeLimit),
		DisableQueueOnPoison: d.OnPoison == "disable_queue",
		Enabled:              d.Enabled,
		excluded:             d.excluded,
		Guards:               Guards{time.Duration(d.Guards.Blocking), d.Guards.LogPercent, d.Guards.SendQueueMB, d.Guards.RedoQueueMB},
		Window:               l.window(d.from.at(d.home, "window"), d.Window),
	}
	job.Schedule = l.schedule(d.from.at(d.home, "schedule"), d.jobSettings, job.Window)
	if d.Heartbeat != nil {
		at := d.from.at(d.home, "heartbeat")
		job.Heartbeat = new(*d.Heartbeat)
		l.addOptionErrors(at, layers{at}, job.Heartbeat.Validate(l.dir))
	}
	var profile tasks.Profile
	job.Task = d.build(&l.problems)
	if job.Task != nil {
		profile = job.Task.Profile()
	}
	job.Databases = l.databases(d.databasesAt, d.databases, cmp.Or(profile.Databases, "user"))
	job.FinishOnClose = d.OnClose == "finish" || d.OnClose == "" && profile.Finishes
	if profile.Queue.Policy().RelievesLogs {
		job.Databases = job.Databases.ForLogBackups()
		if job.Window != nil && !d.hasOwnWindow() {
			const warning = "log backups stop outside the default window %s; add `window: none` to take them round the clock"
			l.warnings.add(d.home, warning, d.Window)
		}
	}
	return l.split(job, d)
}

func (l *loader) databases(at place, entries []string, fallback string) tasks.Databases {
	if at.given() && len(entries) == 0 {
		l.add(at, "lists nothing; name a database, user, system or all")
	}
	for i := range entries {
		if _, err := tasks.ParseDatabases(entries[i:i+1], fallback); err != nil {
			l.add(at.item(i), "%v", err)
		}
	}
	databases, _ := tasks.ParseDatabases(entries, fallback)
	return databases
}
