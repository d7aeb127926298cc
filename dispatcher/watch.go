package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/maintd/maintd/dispatcher/monitor/guards"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// pressureInterval is how long a look at a database's log and replicas stays good.
const pressureInterval = 5 * time.Second

type (
	// blockingError cancels a step that is in a user's way.
	blockingError string
	// pressureError holds a step back for its database's log or replicas.
	pressureError string
)

func (e blockingError) Error() string { return string(e) }
func (e pressureError) Error() string { return string(e) }

// watch looks at the server for as long as the run goes on: whether it is
// there, whether the job's lock is held, and what the guards say.
func (r *Run) watch() {
	for pause := tick; ; {
		if sleep(r.ctx, pause); r.ctx.Err() != nil {
			return
		}
		if r.holdLock() != nil {
			pause = min(2*pause, longestRetry)
			continue
		}
		pause = tick
		r.setAway(nil)
		if r.facts.SeesSessions {
			r.watchReaders()
		}
		r.watchPressure()
	}
}

// holdLock proves that the job's lock is held. If not, nothing starts until the watch has it again.
func (r *Run) holdLock() error {
	err := r.lock.Hold(r.ctx)
	if sqlserver.LoginRefused(err) {
		r.stop(err)
	} else if err != nil && r.ctx.Err() == nil {
		r.setAway(err)
	}
	return err
}

// watchReaders updates the running steps' progress, and cancels those that block users.
func (r *Run) watchReaders() {
	r.d.mu.Lock()
	scopes := map[string]bool{}
	for rd := range r.active {
		scopes[r.scope(rd)] = true
	}
	r.d.mu.Unlock()
	for scope := range scopes {
		r.watchScope(scope)
	}
}

// scope is the database from which a reader's session is seen. Azure SQL
// Database shows one database's sessions at a time, and numbers each one's by itself.
func (r *Run) scope(rd *reader) string {
	if r.facts.Edition == sqlserver.AzureDatabase {
		return rd.Database
	}
	return ""
}

func (r *Run) watchScope(scope string) {
	s, err := r.pool.Catalog(r.ctx, scope)
	if err != nil {
		return
	}
	defer s.Release()
	activity, err := guards.Look(r.ctx, s)
	if r.guardFailed("blocking", err) {
		return
	}

	r.d.mu.Lock()
	defer r.d.mu.Unlock()
	now, limit := time.Now(), r.job.Guards.Blocking
	for rd := range r.active {
		if rd.Session == 0 || r.scope(rd) != scope {
			continue
		}
		rd.Percent, rd.BlockedBy = activity.Percent(rd.Session), activity.Blocker(rd.Session)
		victim, waited := activity.Victim(rd.Session)
		if rd.Blocking = victim; victim == 0 || rd.blockingSince.IsZero() {
			rd.blockingSince = now
		}
		// Applications time out and try again, so no single wait may grow long enough.
		waited = max(waited, now.Sub(rd.blockingSince))
		if victim != 0 && limit > 0 && waited > limit && rd.table.lane.queue == tasks.Maintenance {
			rd.cancel(blockingError(fmt.Sprintf("it blocked session %d for %s", victim, value.Rough(waited))))
		}
	}
}

// watchPressure looks again at the databases that are held, and at the replicas
// of those being worked on. A step that can stop for the log watches that itself.
func (r *Run) watchPressure() {
	r.d.mu.Lock()
	due := map[*database]bool{}
	for rd := range r.active {
		due[rd.table.db] = rd.table.db.db.Replicated || r.facts.Azure()
	}
	for _, db := range r.dbs {
		if due[db] = (due[db] || db.pressure != "" && db.open > 0) && r.guarded(db); !due[db] {
			delete(due, db)
		}
	}
	r.d.mu.Unlock()
	for db := range due {
		if s, err := r.pool.Catalog(r.ctx, db.db.Name); err == nil {
			_ = r.checkPressure(r.ctx, db, s) // it acts on what it finds
			s.Release()
		} else if sqlserver.OutOfReach(err) {
			r.setPressure(db, "") // so that its steps find that out
		}
	}
}

// guarded reports whether the log and replica guards are due to look at a database.
func (r *Run) guarded(db *database) bool {
	return db.profile.Writes && time.Since(db.checked) >= pressureInterval
}

// checkPressure returns a pressureError while a database's log or replicas call for a halt.
func (r *Run) checkPressure(ctx context.Context, db *database, s *sqlserver.Session) error {
	r.d.mu.Lock()
	reason, due, held := db.pressure, r.guarded(db), db.held
	r.d.mu.Unlock()
	if due {
		var log, lag string
		var logErr, lagErr error
		limits := r.job.Guards
		switch {
		case held != nil:
			log, logErr = held.Look(ctx, s)
		case limits.LogPercent > 0:
			log, logErr = guards.Log(ctx, s, r.facts, limits.LogPercent)
		}
		r.guardFailed("log", logErr)
		if db.db.Replicated && r.facts.SeesSessions && limits.SendQueueMB+limits.RedoQueueMB > 0 && !s.Lost() {
			lag, lagErr = guards.Replicas(ctx, s, limits.SendQueueMB, limits.RedoQueueMB)
			r.guardFailed("replica", lagErr)
		}
		if r.facts.Azure() && r.facts.SeesSessions && limits.SendQueueMB > 0 && lag == "" && !s.Lost() {
			lag, lagErr = guards.GeoReplicas(ctx, s)
			r.guardFailed("replica", lagErr)
		}
		if s.Lost() || ctx.Err() != nil {
			return sqlserver.Mark(sqlserver.Away, errors.Join(logErr, lagErr, context.Cause(ctx)))
		}
		reason = cmp.Or(log, lag)
		r.setPressure(db, reason)
	}
	if reason == "" {
		return nil
	}
	return pressureError(reason)
}

// holdFor holds a database's steps back for as long as a step that stopped itself says.
func (r *Run) holdFor(db *database, held *tasks.Held) {
	r.d.mu.Lock()
	db.held = held
	r.d.mu.Unlock()
	r.setPressure(db, held.Reason)
}

// setPressure holds a database's steps back and stops those that keep their
// progress or, with no reason, lets them go on.
func (r *Run) setPressure(db *database, reason string) {
	r.d.mu.Lock()
	was := db.pressure
	db.pressure, db.checked = reason, time.Now()
	if reason == "" {
		db.held = nil
	}
	if was != "" && reason == "" && r.hold.kind == heldByGuard {
		r.hold = hold{} // the next hold may begin within a tick, and has its own patience
	}
	for rd := range r.active {
		if reason != "" && rd.table.db == db && rd.stop == tasks.KeepsProgress && rd.Session != 0 {
			rd.cancel(pressureError(reason))
		}
	}
	if was == "" && reason != "" {
		db.recordedHold = db.db.Name + ": " + reason
	}
	text := db.recordedHold
	r.d.mu.Unlock()
	if was == "" && reason != "" {
		r.recordHold("", text)
	} else if was != "" && reason == "" {
		r.recordHold(text, "")
		r.d.broker.Release(r.id)
	}
}

// guardFailed reports a guard that cannot do its job, and whether there was an error.
func (r *Run) guardFailed(guard string, err error) bool {
	if sqlserver.Denied(err) {
		r.warn(fmt.Sprintf("the %s guard lacks a permission and is not protecting this run; `maintd doctor` prints the GRANT", guard))
	} else if len(sqlserver.Numbers(err)) > 0 && sqlserver.Classify(err) == sqlserver.Permanent {
		r.warn(fmt.Sprintf("the %s guard is not protecting this run: %v", guard, err))
	}
	return err != nil
}
