package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
)

// RenewEvidence asks the secondaries whose last news of their group's backups
// is about to be too old, so that no alarm is raised while those go on.
func RenewEvidence(ctx context.Context, record Record, jobs []config.Job, dialer sqlserver.Dialer) error {
	ages, err := Ages(record, jobs, time.Now().Add(2*choreInterval))
	due := map[string][]string{}
	for _, age := range ages {
		if len(age.Overdue) > 0 && !age.AskedAsSecondary.IsZero() {
			due[age.ServerName] = append(due[age.ServerName], age.Database)
		}
	}
	for _, job := range jobs {
		if databases := due[job.Server.Name]; databases != nil {
			delete(due, job.Server.Name)
			if failure := renewOn(ctx, record, job.Server, databases, dialer); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", job.Server.Name, failure))
			}
		}
	}
	return err
}

func renewOn(ctx context.Context, record Record, server config.Server, databases []string, dialer sqlserver.Dialer) error {
	directory, err := identity.Load(record)
	if err != nil {
		return err
	}
	pool, err := server.Pool(dialer)
	if err != nil {
		return err
	}
	defer pool.Close()
	facts, err := pool.Server(ctx)
	if err != nil {
		return err
	}
	all, err := inventory.ReadDatabases(ctx, pool)
	in := tasks.Input{Server: facts, Instance: directory.Instance(pool.Address(), facts), Pool: pool}
	in.Backups = recovery.NewCatalog(record.Store())
	for _, db := range all {
		if err == nil && slices.Contains(databases, db.Name) {
			in.Database = db
			in.Now = time.Now()
			err = backup.RenewEvidence(ctx, in)
		}
	}
	return err
}
