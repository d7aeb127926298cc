package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// need is a permission, and the jobs that have that use for it.
type need struct {
	tasks.Permission
	jobs []string
}

// principal is who the login is on the server, or in a database.
type principal struct {
	name string
	// missing is set while the database has no user for the login.
	missing bool
}

func (e *exam) checkPermissions(ctx context.Context) error {
	places, needs := e.needs()
	var lacking []need
	who := map[string]*principal{}
	for _, database := range places {
		p, lacks, err := e.lacks(ctx, database, needs[database])
		if shutOut(err) {
			p = principal{missing: true}
			lacks = needs[database]
		} else if err != nil && !sqlserver.OutOfReach(err) {
			return err
		}
		if p.missing {
			p.name = who[""].name
		}
		who[database] = &p
		lacking = append(lacking, lacks...)
	}

	fix := "have an administrator run this; for a database in an availability group, on the primary"
	if e.facts.AmazonRDS {
		fix = "have the instance's master user run this"
	}
	report := func(severity Severity, text, fix string, belongs func(need) bool) {
		group := slices.DeleteFunc(slices.Clone(lacking), func(n need) bool { return !belongs(n) })
		lacking = slices.DeleteFunc(lacking, belongs)
		if len(group) > 0 {
			e.add(severity, fmt.Sprintf(text, sqlserver.Name(who[""].name)), fix, explain(group)...).SQL = e.grants(group, who)
		}
	}
	report(Problem, "%s lacks permissions, so jobs would fail", fix, func(n need) bool { return !n.Optional && n.Name != "sysadmin" })
	report(Problem, "%s is not a sysadmin, so jobs would fail",
		"change those options, or have an administrator run this, which allows everything",
		func(n need) bool { return !n.Optional })
	report(Warning, "%s lacks permissions that make runs safer", fix, func(need) bool { return true })
	return nil
}

// needs lists what the jobs need by database, and those databases after "", the server.
func (e *exam) needs() (places []string, needs map[string][]need) {
	places = []string{""}
	needs = map[string][]need{}
	if e.facts.HidesDatabases {
		see := need{Permission: tasks.Permission{Name: "VIEW ANY DATABASE", Why: "to list the databases", Optional: true}}
		for _, job := range e.jobs {
			_, err := job.Databases.Select(e.facts, e.databases)
			see.jobs = appendNew(see.jobs, job.Name)
			see.Optional = see.Optional && err == nil
		}
		needs[""] = []need{see}
	}
	for _, db := range e.databases {
		if e.facts.AmazonRDS && db.Reserved(e.facts) { // nobody can grant anything there
			continue
		}
		for _, d := range e.tasksIn[db.Name] {
			permissions := e.dispatcherNeeds(d.task, db)
			if task, ok := d.task.(tasks.Privileged); ok && db.Closed() == "" && !db.Snapshot {
				permissions = append(task.Permissions(e.facts, db), permissions...)
			}
			for _, p := range permissions {
				here := needs[p.Database]
				if here == nil && p.Database != "" {
					places = append(places, p.Database)
				}
				i := slices.IndexFunc(here, func(n need) bool { return n.Name == p.Name && n.Why == p.Why && n.Optional == p.Optional })
				if i < 0 {
					i = len(here)
					here = append(here, need{Permission: p})
				}
				here[i].jobs = appendNew(here[i].jobs, d.job)
				needs[p.Database] = here
			}
		}
	}
	return places, needs
}

// dispatcherNeeds are the permissions for the guards and for ending sessions, whatever the task.
func (e *exam) dispatcherNeeds(task tasks.Task, db tasks.Database) (needed []tasks.Permission) {
	see := tasks.Permission{Name: "VIEW SERVER STATE", Why: "to see that a lost session has ended", Optional: true}
	if task.Profile().Queue.Policy().YieldsToUsers {
		see.Why = "to run the guards, count the cores and see that a lost session has ended"
	}
	kill := tasks.Permission{Name: "ALTER ANY CONNECTION", Why: "to kill a statement that ignores a cancel", Optional: true}
	if e.facts.Edition == sqlserver.AzureDatabase {
		see.Name = "VIEW DATABASE STATE"
		kill.Name = "KILL DATABASE CONNECTION"
		see.Database = db.Name
		kill.Database = db.Name
	}
	if !e.facts.SeesSessions || see.Database != "" { // from 2022 a lesser permission does too
		needed = append(needed, see)
	}
	if db.Replicated && db.Group == "" {
		needed = append(needed, tasks.Permission{Name: "VIEW ANY DEFINITION", Why: "to tell availability groups apart", Optional: true})
	}
	return append(needed, kill)
}

// lacks asks the server, in one query, which of a database's needs are not met.
func (e *exam) lacks(ctx context.Context, database string, needs []need) (p principal, lacks []need, err error) {
	s, err := e.pool.Catalog(ctx, database)
	if err != nil {
		return p, nil, err
	}
	defer s.Release()
	query := "SELECT USER_NAME()"
	fields := []any{&p.name}
	held := make([]bool, len(needs))
	if database == "" {
		query = "SELECT SUSER_SNAME()"
	}
	for i, n := range needs {
		query += ",\n CASE WHEN " + condition(n.Permission) + " THEN 1 ELSE 0 END"
		fields = append(fields, &held[i])
	}
	if err := s.Row(ctx, query, fields...); err != nil {
		return p, nil, err
	}
	p.missing = database != "" && p.name == "guest"
	for i, n := range needs {
		if !held[i] {
			lacks = append(lacks, n)
		}
	}
	return p, lacks, nil
}

// condition is true, in the permission's database, if the login holds it.
func condition(p tasks.Permission) string {
	name := sqlserver.Literal(p.Name)
	onDatabase := func(permission string) string {
		return "HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), N'DATABASE', " + sqlserver.Literal(permission) + ") = 1"
	}
	switch {
	case p.Database == "" && p.Role:
		return "IS_SRVROLEMEMBER(" + name + ") = 1"
	case p.Database == "":
		return "HAS_PERMS_BY_NAME(NULL, NULL, " + name + ") = 1"
	case p.Table != "":
		return "HAS_PERMS_BY_NAME(" + sqlserver.Literal(p.Table) + ", N'OBJECT', " + name + ") = 1"
	case !p.Role:
		return onDatabase(p.Name)
	}
	member := "USER_NAME() = N'dbo' OR IS_MEMBER(N'db_owner') = 1 OR IS_MEMBER(" + name + ") = 1"
	if len(p.Or) == 0 {
		return member
	}
	var others []string
	for _, permission := range p.Or {
		others = append(others, onDatabase(permission))
	}
	return member + " OR (" + strings.Join(others, " AND ") + ")"
}

// explain has a line for each permission and use, however many databases lack it.
func explain(needs []need) (details []string) {
	type use struct{ name, why string }
	var uses []use
	jobs := map[use][]string{}
	databases := map[use][]string{}
	for _, n := range needs {
		u := use{n.Name, n.Why}
		if n.Table != "" {
			u.name += " on " + n.Table
		}
		if jobs[u] == nil {
			uses = append(uses, u)
		}
		for _, job := range n.jobs {
			jobs[u] = appendNew(jobs[u], job)
		}
		if n.Database != "" {
			databases[u] = append(databases[u], sqlserver.Name(n.Database))
		}
	}
	for _, u := range uses {
		where := ""
		if databases[u] != nil {
			where = " in " + some(databases[u])
		}
		details = append(details, fmt.Sprintf("%s%s, for %s: %s", u.name, where, some(jobs[u]), u.why))
	}
	return details
}

// grants writes the statements for needs that come by database, and notes in who the users that they create.
func (e *exam) grants(needs []need, who map[string]*principal) (script []string) {
	const owner = "db_owner" // which includes all else in its database
	owned := map[string]bool{}
	for _, n := range needs {
		owned[n.Database] = owned[n.Database] || n.Name == owner
	}
	var here []string
	for i, n := range needs {
		p := who[n.Database]
		if i == 0 || needs[i-1].Database != n.Database {
			script = append(script, here...)
			here = []string{e.enter(n.Database)}
		}
		if p.missing {
			here = append(here, fmt.Sprintf("CREATE USER %s FOR LOGIN %[1]s;", sqlserver.Name(p.name)))
			p.missing = false
		}
		if n.Name == owner || !owned[n.Database] {
			here = appendNew(here, grant(n.Permission, sqlserver.Name(p.name)))
		}
	}
	return append(script, here...)
}

func (e *exam) enter(database string) string {
	switch {
	case database == "":
		return "USE [master];"
	case e.facts.Edition == sqlserver.AzureDatabase:
		return "-- connected to " + value.Plain(sqlserver.Name(database)) + ":"
	}
	return "USE " + sqlserver.Name(database) + ";"
}

func grant(p tasks.Permission, to string) string {
	switch {
	case p.Role && p.Database == "":
		return fmt.Sprintf("ALTER SERVER ROLE %s ADD MEMBER %s;", sqlserver.Name(p.Name), to)
	case p.Role:
		return fmt.Sprintf("ALTER ROLE %s ADD MEMBER %s;", sqlserver.Name(p.Name), to)
	case p.Table != "":
		return fmt.Sprintf("GRANT %s ON %s TO %s;", p.Name, p.Table, to)
	}
	return fmt.Sprintf("GRANT %s TO %s;", p.Name, to)
}
