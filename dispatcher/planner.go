package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

const (
	// planners is how many databases' catalogs are read at once.
	planners     = 4
	planAttempts = 5
)

// planner is a job with its connections. It serves both a run and a preview.
type planner struct {
	job        config.Job
	dialer     sqlserver.Dialer
	memory     tasks.Memory
	backups    recovery.Catalog
	pool       *sqlserver.Pool
	peers      []*sqlserver.Pool
	directory  *identity.Directory
	started    time.Time
	facts      sqlserver.Server // set by connect
	instance   string           // likewise
	previewing bool
}

// subject is a selected database, with the task that has its options.
type subject struct {
	db      tasks.Database
	task    tasks.Task
	profile tasks.Profile
}

func (d *Dispatcher) newPlanner(job config.Job) (*planner, error) {
	return newPlanner(job, d.options.Dialer, d.history, recovery.NewCatalog(d.history.Store()), d.identities.Directory)
}

func newPlanner(job config.Job, dialer sqlserver.Dialer, memory tasks.Memory, backups recovery.Catalog, directory *identity.Directory) (*planner, error) {
	pool, err := job.Server.Pool(dialer)
	if err != nil {
		return nil, err
	}
	pool.WillRetry()
	return &planner{job: job, dialer: dialer, memory: memory, backups: backups, directory: directory, pool: pool, started: time.Now()}, nil
}

func (p *planner) connect(ctx context.Context) (err error) {
	if p.facts, err = p.pool.Server(ctx); err != nil {
		return err
	}
	p.instance = p.directory.Instance(p.pool.Address(), p.facts)
	_, protects := p.job.Task.(tasks.Protector)
	if !p.facts.HADR || !protects || p.peers != nil {
		return nil // only the backups and checks of replicas ask their peers, and a pool for each grows with the square of a fleet
	}
	for _, peer := range p.job.Peers {
		// A peer without a password counts as down; its own run reports it.
		if pool, err := peer.Pool(p.dialer); err == nil {
			p.peers = append(p.peers, pool)
		}
	}
	return nil
}

func (p *planner) close() {
	p.pool.Close()
	for _, peer := range p.peers {
		peer.Close()
	}
}

// selection is the job's databases on its server.
type selection struct {
	subjects []subject
	// missing fails the run for a name that matches nothing, but does not keep
	// the others from their maintenance.
	missing  error
	warnings []string
}

func (p *planner) selectDatabases(ctx context.Context) (s selection, err error) {
	all, err := patiently(ctx, func() ([]tasks.Database, error) { return tasks.ReadDatabases(ctx, p.pool) })
	if err != nil {
		return s, err
	}
	selected, missing := p.job.Databases.Select(p.facts, all)
	s = selection{missing: missing, warnings: p.job.IdleOverrides(p.facts, all)}
	for _, db := range selected {
		if task := p.job.TaskFor(p.facts, db); task != nil {
			s.subjects = append(s.subjects, subject{db, task, task.Profile()})
		}
	}
	if len(s.subjects) == 0 && missing == nil {
		s.warnings = append(s.warnings, "the job selects no database on this server")
	}
	return s, nil
}

// problems lists what fails a run whose planning ended in err, unless that must stop it.
func (s selection) problems(err error) (problems []string, fatal error) {
	if _, unmatched := errors.AsType[unmatchedError](err); err != nil && !unmatched {
		return nil, err
	}
	for _, problem := range []error{s.missing, err} {
		if problem != nil {
			problems = append(problems, problem.Error())
		}
	}
	return problems, nil
}

func (p *planner) input(db tasks.Database) tasks.Input {
	in := tasks.Input{
		Job: p.job.Name, Server: p.facts, Instance: p.instance, Database: db, Pool: p.pool, Peers: p.peers, Directory: p.directory,
		Now: time.Now(), RunStarted: p.started, MaxAge: tasks.MaxAge(p.job.Server.MaxAge),
		Window: p.stretch(), Memory: p.memory, Backups: p.backups, Preview: p.previewing,
		Siblings: func() []tasks.Task { return p.job.Siblings(p.facts, db) },
	}
	if p.job.Schedule != nil {
		in.NextRun = p.job.Schedule.Next(in.Now)
	}
	return in
}

// planEach plans the databases in order, several at a time, and hands over each
// plan as soon as it is made. A database that cannot be planned gets a plan of
// one skip. Those not planned when ctx ends get none.
func (p *planner) planEach(ctx context.Context, subjects []subject, take func(subject, tasks.Plan) error) error {
	var mu sync.Mutex
	var wanted, matched []string
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(planners)
	for _, s := range subjects {
		group.Go(func() error {
			plan, err := patiently(ctx, func() (tasks.Plan, error) { return p.planOne(ctx, s) })
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err != nil {
				plan = unplanned(err)
			}
			mu.Lock()
			if !slices.ContainsFunc(plan.Skips, func(skip tasks.Skip) bool { return skip.Table == "" }) {
				wanted = append(wanted, s.profile.MustMatch...)
			}
			matched = append(matched, plan.Matched...)
			mu.Unlock()
			return take(s, plan)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	slices.Sort(wanted)
	wanted = slices.DeleteFunc(slices.Compact(wanted), func(pattern string) bool { return slices.Contains(matched, pattern) })
	if len(wanted) > 0 {
		return unmatchedError(fmt.Sprintf("nothing in the selected databases matches %s; check the spelling, and that the login may see it", strings.Join(wanted, " or ")))
	}
	return nil
}

func (p *planner) planOne(ctx context.Context, s subject) (plan tasks.Plan, err error) {
	err = contain(func() error {
		plan, err = s.task.Plan(ctx, p.input(s.db))
		return err
	})
	return plan, err
}

// unmatchedError fails a run without stopping the work that was planned.
type unmatchedError string

func (e unmatchedError) Error() string { return string(e) }

// patiently repeats a read that failed in a way that may pass.
func patiently[T any](ctx context.Context, read func() (T, error)) (value T, err error) {
	giveUp := time.Now().Add(patience)
	for failures := 0; ctx.Err() == nil; {
		value, err = read()
		switch sqlserver.Classify(err) {
		case sqlserver.Transient, sqlserver.Busy:
			failures++
		case sqlserver.Away:
		default:
			return value, err
		}
		if failures == planAttempts || time.Now().After(giveUp) {
			return value, err
		}
		sleep(ctx, time.Second<<failures)
	}
	return value, context.Cause(ctx)
}

// session connects to where the subject's steps run.
func (p *planner) session(ctx context.Context, s subject) (*sqlserver.Session, error) {
	if s.profile.FromMaster && p.facts.Edition != sqlserver.AzureDatabase {
		return p.pool.Get(ctx, "")
	}
	return p.pool.Get(ctx, s.db.Name)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
