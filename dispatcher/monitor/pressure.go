package monitor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/dispatcher/monitor/guards"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// pressureInterval is how long a look at a database's log and replicas stays good.
const pressureInterval = 5 * time.Second

// pressureGuard is the log guard and the replica guard of one run. What they find is kept by admission.
type pressureGuard struct {
	run     Watched
	readers *readers

	mu        sync.Mutex
	databases map[string]*guarded
}

// guarded is a database that the run writes to.
type guarded struct {
	db       tasks.Database
	lookedAt time.Time
	// held is the step that stopped itself, while the pressure lasts.
	held *tasks.Held
}

func (g *pressureGuard) add(db tasks.Database) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.databases[db.Name] == nil {
		g.databases[db.Name] = &guarded{db: db}
	}
}

// due reports whether it is time to look at a database.
func (g *pressureGuard) due(name string) (guarded, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	known := g.databases[name]
	if known == nil {
		return guarded{}, false
	}
	return *known, time.Since(known.lookedAt) >= pressureInterval
}

// lookedAt notes a look at a database, and the step that stopped itself if that still counts.
func (g *pressureGuard) lookedAt(name string, pressed bool, held *tasks.Held) {
	g.mu.Lock()
	defer g.mu.Unlock()
	known := g.databases[name]
	if known == nil {
		return
	}
	known.lookedAt = time.Now()
	if held != nil || !pressed {
		known.held = held
	}
}

// lookAgain looks at the databases that are held, and at the replicas of those
// being worked on. A step that can stop for the log watches that itself.
func (g *pressureGuard) lookAgain(ctx context.Context) {
	names := g.run.Admission.HeldDatabases()
	for _, reader := range g.readers.all() {
		if db := reader.step.Database; db.Replicated || g.run.Facts.Azure() {
			names = append(names, db.Name)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		known, due := g.due(name)
		if !due {
			continue
		}
		session, err := g.run.Pool.Catalog(ctx, name)
		if err == nil {
			_ = g.check(ctx, known.db, session) // it acts on what it finds
			session.Release()
		} else if sqlserver.OutOfReach(err) {
			g.release(name) // so that its steps find that out
		}
	}
}

// check returns an attempt.Pressure while a database's log or replicas call for a halt.
func (g *pressureGuard) check(ctx context.Context, db tasks.Database, session *sqlserver.Session) error {
	known, due := g.due(db.Name)
	reason := g.run.Admission.Holds.Pressure(db.Name) // second, as hold sets it first
	if due {
		var err error
		reason, err = g.look(ctx, known, session)
		if err != nil {
			return err
		}
		if reason == "" {
			g.release(db.Name)
		} else {
			g.hold(db.Name, reason, nil)
		}
	}
	if reason == "" {
		return nil
	}
	return attempt.Pressure{Reason: reason}
}

// look says why a database's steps must wait, or is empty. It fails only if the session does.
func (g *pressureGuard) look(ctx context.Context, known guarded, session *sqlserver.Session) (string, error) {
	log, logErr := g.lookAtLog(ctx, known, session)
	g.run.guardFailed("log", logErr)
	lag, lagErr := g.lookAtReplicas(ctx, known.db, session)
	if cancelled := context.Cause(ctx); session.Lost() || cancelled != nil {
		return "", sqlserver.Mark(sqlserver.Away, errors.Join(logErr, lagErr, cancelled))
	}
	return cmp.Or(log, lag), nil
}

func (g *pressureGuard) lookAtLog(ctx context.Context, known guarded, session *sqlserver.Session) (string, error) {
	percent := g.run.Guards.LogPercent
	switch {
	case known.held != nil:
		return known.held.Look(ctx, session)
	case percent > 0:
		return guards.Log(ctx, session, g.run.Facts, percent)
	}
	return "", nil
}

func (g *pressureGuard) lookAtReplicas(ctx context.Context, db tasks.Database, session *sqlserver.Session) (lag string, err error) {
	limits := g.run.Guards
	if !g.run.Facts.SeesSessions {
		return "", nil
	}
	if db.Replicated && limits.SendQueueMB+limits.RedoQueueMB > 0 && !session.Lost() {
		lag, err = guards.Replicas(ctx, session, limits.SendQueueMB, limits.RedoQueueMB)
		g.run.guardFailed("replica", err)
	}
	if g.run.Facts.Azure() && limits.SendQueueMB > 0 && lag == "" && !session.Lost() {
		lag, err = guards.GeoReplicas(ctx, session)
		g.run.guardFailed("replica", err)
	}
	return lag, err
}

// hold keeps a database's steps back, and stops those that keep their progress.
func (g *pressureGuard) hold(name, reason string, held *tasks.Held) {
	began := g.run.Admission.Holds.SetPressure(name, reason)
	g.lookedAt(name, true, held)
	for _, reader := range g.readers.all() {
		if reader.step.Database.Name == name {
			reader.yieldTo(attempt.Pressure{Reason: reason})
		}
	}
	if began {
		g.run.Record(history.Held, name+": "+reason)
	}
}

// release lets a database's steps go on.
func (g *pressureGuard) release(name string) {
	g.lookedAt(name, false, nil)
	if reason := g.run.Admission.Holds.ClearPressure(name); reason != "" {
		g.run.Record(history.Released, name+": "+reason)
		g.run.Admission.Reconsider()
	}
}
