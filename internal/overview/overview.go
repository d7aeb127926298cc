// Package overview gathers the state of a daemon's fleet for the dashboard and
// the metrics. It reads only when asked, and never asks a SQL Server.
package overview

import (
	"cmp"
	"errors"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/daemon"
	"github.com/maintd/maintd/state/history"
)

// Overview is the fleet at one moment. Its slices are shared: do not change them.
type Overview struct {
	// Jobs are in the config's order.
	Jobs    []Job
	Running []dispatcher.Progress
	Queues  []broker.QueueStatus
	Pauses  []dispatcher.Pause
	Backups []Backup
}

// Job is a configured job on one server.
type Job struct {
	daemon.Outlook
	// Last is its newest run that has ended. It and LastSuccess are zero if there is none.
	Last, LastSuccess history.Run
}

// JobKey joins a Job to its runs.
type JobKey struct{ Job, Server, Part string }

// Key names the job.
func (j Job) Key() JobKey { return JobKey{j.Job, j.Server, j.Part} }

// KeyOf names a run's job.
func KeyOf(run history.Run) JobKey { return JobKey{run.Job, run.Server, run.Part} }

// Backup is what maintd has recorded of a database's backups and checks.
type Backup = daemon.Age

// Reader reads overviews. It is safe for concurrent use.
type Reader struct {
	owner  *control.Owner
	config func() *config.Config
	log    history.Log

	jobs    rationed[[]Job]
	queues  rationed[[]broker.QueueStatus]
	backups rationed[[]Backup]
}

// NewReader takes a function that returns the config in force.
func NewReader(owner *control.Owner, config func() *config.Config) *Reader {
	return &Reader{owner: owner, config: config, log: history.New(owner.Store)}
}

// Read returns the overview. Parts that are costly to gather may be up to a minute old.
func (r *Reader) Read() (Overview, error) {
	o := Overview{Running: r.Running(dispatcher.Selector{})}
	var errs [4]error
	o.Jobs, errs[0] = r.jobs.get(r.readJobs)
	o.Queues, errs[1] = r.queues.get(func() ([]broker.QueueStatus, error) { return control.KnownQueues(r.owner.Broker, r.log) })
	o.Backups, errs[2] = r.backups.get(r.readBackups)
	o.Pauses, errs[3] = dispatcher.Pauses(r.log)
	return o, errors.Join(errs[:]...)
}

// Running describes the live runs that match.
func (r *Reader) Running(which dispatcher.Selector) (running []dispatcher.Progress) {
	for _, run := range r.owner.Dispatcher.Runs(which) {
		running = append(running, run.Progress())
	}
	return running
}

func (r *Reader) readJobs() ([]Job, error) {
	outlooks, err := daemon.Upcoming(r.config().Jobs, r.log, time.Now(), 1)
	if err != nil {
		return nil, err
	}
	jobs := make([]Job, len(outlooks))
	byKey := map[JobKey]*Job{}
	for i, o := range outlooks {
		jobs[i].Outlook = o
		byKey[jobs[i].Key()] = &jobs[i]
	}
	ended, err := r.log.LatestEndings()
	for _, run := range ended {
		if job := byKey[KeyOf(run)]; job != nil {
			job.Last = run
			if run.Outcome == history.Succeeded {
				job.LastSuccess = run
			}
		}
	}
	return jobs, err
}

func (r *Reader) readBackups() ([]Backup, error) {
	ages, err := daemon.Ages(r.log, r.config().Jobs, time.Now())
	names := map[string]string{} // for a server whose only runs have been of some databases
	for _, live := range r.Running(dispatcher.Selector{}) {
		names[live.Run.Instance] = live.Run.Server
	}
	for i, age := range ages {
		ages[i].ServerName = cmp.Or(age.ServerName, names[age.Server], age.Server)
	}
	return ages, err
}
