package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/dispatcher/attempt"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
)

// abandonTimeout bounds what one database adds to an abort, which somebody is waiting for.
const abandonTimeout = sqlserver.LockTimeout + 10*time.Second

// Abandon discards the resumable work that a job's task has left on an instance,
// and says what it discarded. It connects only if there is any, and cannot be cancelled.
func (p *Planner) Abandon(ctx context.Context, instance string) (discarded []string, err error) {
	if _, ok := p.Job.Task.(tasks.Abandoner); !ok {
		return nil, nil
	}
	residue, err := p.sources.Memory.Recall(instance, "", tasks.Residue)
	if len(residue) == 0 {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	var databases []tasks.Database
	if p.Instance == "" {
		err = p.Connect(ctx)
	}
	if err == nil {
		databases, err = inventory.ReadDatabases(ctx, p.Pool)
	}
	for _, db := range databases {
		hasResidue := slices.ContainsFunc(residue, func(f tasks.Fact) bool { return f.Database == db.Name })
		task, ok := p.Job.TaskFor(p.Facts, db).(tasks.Abandoner)
		if ok && hasResidue && p.Job.Databases.Includes(p.Facts, db) {
			lines, failure := abandonIn(ctx, task, p.Input(db))
			discarded = append(discarded, lines...)
			err = errors.Join(err, failure)
		}
	}
	if err != nil {
		return discarded, fmt.Errorf("paused work may be left on the server: %w", err)
	}
	return discarded, nil
}

func abandonIn(ctx context.Context, task tasks.Abandoner, in tasks.Input) (discarded []string, err error) {
	tooSlow := fmt.Errorf("it was not discarded in %s within %s", in.Database.Name, abandonTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, abandonTimeout, tooSlow)
	defer cancel()
	err = attempt.Contain(func() error {
		discarded, err = task.Abandon(ctx, in)
		return err
	})
	return discarded, err
}
