// Package planner turns a job into steps, with what earlier runs have left. It
// serves both a run and the preview of `maintd plan`, and writes nothing.
package planner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// Sources are what a Planner reads besides its server.
type Sources struct {
	// Dialer is nil for the network.
	Dialer    sqlserver.Dialer
	Memory    tasks.Memory
	Backups   recovery.Catalog
	Directory *identity.Directory
}

// Planner is a job with its connections to one server. It does not change once its steps run.
type Planner struct {
	Job  config.Job
	Pool *sqlserver.Pool
	// Facts, Instance and Limits are set by Connect. A run then proves the Instance.
	Facts    sqlserver.Server
	Instance string
	Limits   admission.Limits

	sources    Sources
	started    time.Time
	peers      []*sqlserver.Pool
	previewing bool
}

// New reads the server's password, but does not connect. The caller closes the Planner.
func New(job config.Job, sources Sources, started time.Time) (*Planner, error) {
	pool, err := job.Server.Pool(sources.Dialer)
	if err != nil {
		return nil, err
	}
	pool.WillRetry()
	return &Planner{Job: job, Pool: pool, sources: sources, started: started}, nil
}

// Connect learns what the server is.
func (p *Planner) Connect(ctx context.Context) error {
	facts, err := p.Pool.Server(ctx)
	if err != nil {
		return err
	}
	p.Facts = facts
	p.Instance = p.sources.Directory.Instance(p.Pool.Address(), facts)
	p.Limits = admission.LimitsOf(p.Job, facts)

	// Only the tasks that protect a replica ask its peers, and a pool for each grows with the square of a fleet.
	_, protects := p.Job.Task.(tasks.Protector)
	if facts.HADR && protects && p.peers == nil {
		p.openPeers()
	}
	return nil
}

func (p *Planner) openPeers() {
	for _, peer := range p.Job.Peers {
		// A peer without a password counts as down; its own run reports it.
		if pool, err := peer.Pool(p.sources.Dialer); err == nil {
			p.peers = append(p.peers, pool)
		}
	}
}

// Close closes the connections.
func (p *Planner) Close() {
	p.Pool.Close()
	for _, peer := range p.peers {
		peer.Close()
	}
}

// ServerNamed finds the server that some work of a job names.
func ServerNamed(job config.Job, name string) (config.Server, error) {
	fleet := job.Fleet()
	at := slices.IndexFunc(fleet, func(s config.Server) bool { return s.Name == name })
	if at < 0 {
		return config.Server{}, fmt.Errorf("the config has no server %s; add it under servers", name)
	}
	return fleet[at], nil
}

// Elsewhere reports whether some work of a job is for a server other than the job's.
func Elsewhere(job config.Job, work tasks.Work) bool {
	return work.Server != "" && work.Server != job.Server.Name
}

// Unplaced stands for work whose server cannot be had.
func Unplaced(work tasks.Work, err error) tasks.Skip {
	reason := fmt.Sprintf("it must run on %s: %v", work.Server, err)
	return tasks.Skip{Schema: work.Schema, Table: work.Table, Reason: reason, Fails: true}
}

// Input is what a task is told about a database now.
func (p *Planner) Input(db tasks.Database) tasks.Input {
	in := tasks.Input{
		Job:        p.Job.Name,
		Server:     p.Facts,
		Instance:   p.Instance,
		Database:   db,
		Pool:       p.Pool,
		Peers:      p.peers,
		Directory:  p.sources.Directory,
		Now:        time.Now(),
		RunStarted: p.started,
		MaxAge:     tasks.MaxAge(p.Job.Server.MaxAge),
		Window:     p.Limits.Stretch,
		Siblings:   func() []tasks.Task { return p.Job.Siblings(p.Facts, db) },
		Memory:     p.sources.Memory,
		Backups:    p.sources.Backups,
		Preview:    p.previewing,
	}
	if p.Job.Schedule != nil {
		in.NextRun = p.Job.Schedule.Next(in.Now)
	}
	return in
}

// Attempt describes a try at one of a subject's steps on this server, which nobody watches yet.
func (p *Planner) Attempt(s *Subject, object history.Object, step tasks.Step, cores int) attempt.Attempt {
	return attempt.Attempt{
		Task:       s.Task,
		Input:      func() tasks.Input { return p.Input(s.Database) },
		Object:     object,
		Step:       step,
		Grant:      tasks.Grant{Cores: cores},
		LogPercent: p.Job.Guards.LogPercent,
		Watcher:    attempt.Unwatched{},
		Hurried:    p.previewing,
	}
}
