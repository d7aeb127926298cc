package checkdb

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// This file decides which replicas check a database of an availability group.
// A replica leaves the check to the others only on evidence that one does it.

// peerPatience is how long a run waits for the job's other replicas to let it in.
const peerPatience = 15 * time.Second

// onReplica is leftOut for a database in an availability group.
func (t *Task) onReplica(ctx context.Context, in tasks.Input) (tasks.Skip, error) {
	s, err := in.Pool.Catalog(ctx, "")
	if err != nil {
		return tasks.Skip{}, err
	}
	defer s.Release()
	reason, err := t.passesOver(ctx, s, in.Server, in.Database)
	if reason == "" || in.MaxAge.Check == 0 || err != nil {
		return tasks.Skip{Reason: reason}, err
	}
	names, err := inventory.ReplicaNames(ctx, s, in.Database.Name)
	if err != nil {
		return tasks.Skip{}, err
	}
	last, err := lastGoodInGroup(ctx, s, in, names)
	if err != nil {
		return tasks.Skip{}, err
	}
	if age := in.Now.Sub(last); age <= time.Duration(in.MaxAge.Check) {
		return tasks.Skip{Reason: fmt.Sprintf("%s; the group's last good check is %s old", reason, value.Rough(max(age, 0)))}, nil
	}
	if checker := t.findChecker(ctx, in, names); checker != "" {
		return tasks.Skip{Reason: reason + "; the job checks it on " + checker}, nil
	}
	return tasks.Skip{Reason: reason + noEvidence(in.Database), Fails: true}, nil
}

func noEvidence(db tasks.Database) string {
	const cause = ", no replica that would check it answers, and nothing shows a good check within max_age; " +
		"add one to this job's servers, or "
	if db.Secondary {
		return cause + "check it on the primary"
	}
	return cause + "set replicas: all. A secondary's check leaves no trace here, so if another maintd does it, set max_age: {check: off}"
}

// passesOver says why the job does not check the database on that replica, or is empty.
func (t *Task) passesOver(ctx context.Context, s *sqlserver.Session, server sqlserver.Server, db tasks.Database) (string, error) {
	wanted := t.Replicas == "all" || (t.Replicas == "secondary") == db.Secondary
	switch {
	case !t.takes(db):
		return t.onlyUpdateability(), nil
	case !server.Enterprise(): // so the primary does it, whatever the option says
		return when(db.Secondary, "this replica is a secondary, which allows no checks in Standard edition"), nil
	case t.Replicas == "preferred-backup":
		rows, err := sqlserver.Column[int](ctx, s, "SELECT 1 WHERE sys.fn_hadr_backup_is_preferred_replica(@p1) = 1", db.Name)
		if err != nil {
			return "", err
		}
		wanted = len(rows) > 0
	}
	return when(!wanted, "the job checks only "+t.Replicas+" replicas"), nil
}

func (t *Task) onlyUpdateability() string {
	return "the job checks only " + t.Updateability + " databases"
}

// lastGoodInGroup is the primary's last good check, which every replica shows,
// or a later one that maintd has recorded on any of them. It is zero for never.
func lastGoodInGroup(ctx context.Context, s *sqlserver.Session, in tasks.Input, others []string) (last time.Time, err error) {
	type clock struct {
		now     time.Time
		checked sql.NullTime
	}
	rows, err := sqlserver.Query(ctx, s, "SELECT GETDATE(), CAST(DATABASEPROPERTYEX(@p1, 'LastGoodCheckDbTime') AS datetime)",
		func(c *clock) []any { return []any{&c.now, &c.checked} }, in.Database.Name)
	if err != nil {
		return last, err
	}
	if server := rows[0]; server.checked.Time.Year() > 1900 {
		last = in.Now.Add(server.checked.Time.Sub(server.now))
	}
	for _, instance := range append([]string{in.Instance}, others...) {
		recorded, err := LastGood(in.Memory, instance, in.Database.Name)
		if err != nil {
			return last, err
		}
		last = value.Latest(last, recorded)
	}
	return last, nil
}

// findChecker names a server of the job whose own run checks the database, or is empty.
func (t *Task) findChecker(ctx context.Context, in tasks.Input, names []string) string {
	var replicas []inventory.Replica
	if len(names) == 0 || in.Database.Forwarded { // the login may not list them, or the primary is in another group
		replicas = in.Others().ReachAll(ctx, peerPatience)
	} else {
		replicas = in.Others().Reach(ctx, names, peerPatience)
	}
	for _, replica := range replicas {
		ask := func(ctx context.Context, s *sqlserver.Session) (bool, error) {
			return t.checksThere(ctx, s, replica.Pool, in.Database)
		}
		checks, _ := sqlserver.Glance(ctx, replica.Pool, "the replica's role", ask)
		if checks {
			return replica.Name
		}
	}
	return ""
}

func (t *Task) checksThere(ctx context.Context, s *sqlserver.Session, pool *sqlserver.Pool, db tasks.Database) (bool, error) {
	server, err := pool.Server(ctx)
	if err != nil {
		return false, err
	}
	there, err := inventory.ReadRole(ctx, s, server, db.Name)
	if err != nil || there.GroupDatabaseID != db.GroupDatabaseID || there.Closed() != "" {
		return false, err
	}
	reason, err := t.passesOver(ctx, s, server, there)
	return reason == "" && err == nil, err
}
