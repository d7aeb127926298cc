package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
)

// stillRunning is how recent another tool's log backup must be to count as going on.
const stillRunning = 2 * time.Hour

type (
	placesByTask      map[tasks.BackupTaker][]tasks.Place
	foreignByDatabase map[string][]backup.Foreign
)

func (e *exam) checkBackups(ctx context.Context) {
	places := placesByTask{}
	foreign := foreignByDatabase{}
	if e.facts.Provider() == "" {
		e.check("directories", "each that a backup job names exists; URLs are not tried", func() error {
			e.checkDirectories(ctx, places)
			return nil
		})
		e.check("other tools", "none shares a chain or a folder with a backup job", func() error {
			return e.checkOtherTools(ctx, places, foreign)
		})
	}
	if e.facts.Edition == sqlserver.AzureInstance {
		e.check("tde", "no backup job covers a database under service-managed TDE", func() error { return e.checkTDE(ctx) })
	}
	e.check("coverage", "no database lacks a backup or check job", func() error {
		e.checkCoverage(foreign)
		return nil
	})
}

func (e *exam) checkTDE(ctx context.Context) error {
	ids, err := backup.ServiceManaged(ctx, e.pool)
	var leftOut []string
	for _, db := range e.databases {
		if jobs, _ := e.backupsOf(db); len(jobs) > 0 && slices.Contains(ids, db.ID) {
			leftOut = append(leftOut, sqlserver.Name(db.Name))
		}
	}
	e.addList(Warning, "backup jobs leave these out, as a Managed Instance allows no backup under service-managed TDE",
		"protect them with a key of your own in Key Vault, or rely on Azure's backups and take them out of the job", leftOut)
	return err
}

// backupsOf lists the backup jobs that cover a database.
func (e *exam) backupsOf(db tasks.Database) (jobs []string, found []tasks.BackupTaker) {
	for _, d := range e.tasksIn[db.Name] {
		if task, ok := d.task.(tasks.BackupTaker); ok {
			jobs = append(jobs, d.job)
			found = append(found, task)
		}
	}
	return jobs, found
}

// checkDirectories also fills places.
func (e *exam) checkDirectories(ctx context.Context, places placesByTask) {
	var unusable, absent, unseen []string
	for _, db := range e.databases {
		jobs, backups := e.backupsOf(db)
		for i, task := range backups {
			if _, known := places[task]; known {
				continue
			}
			var err error
			places[task], err = task.Places(ctx, e.pool)
			if err != nil {
				unusable = appendNew(unusable, "job "+jobs[i]+": "+terminal.OneLine(err.Error()))
			}
			for _, p := range places[task] {
				switch {
				case p.IsURL, p.Exists != nil && *p.Exists:
				case p.Exists == nil && !e.sysadmin:
					unseen = appendNew(unseen, p.Path)
				default:
					absent = appendNew(absent, p.Path)
				}
			}
		}
	}
	e.addList(Problem, "backups have nowhere to go", "change the job's options", unusable)
	e.addList(Problem, "the server finds no such directory",
		"correct the path, which is the server's and not this machine's; or create it, "+
			"and let the server's service account write there", absent)
	e.addList(Warning, "only a sysadmin can see whether these exist", "try one small backup: `maintd run JOB --databases model`", unseen)
}

// checkOtherTools also fills foreign, for all databases.
func (e *exam) checkOtherTools(ctx context.Context, places placesByTask, foreign foreignByDatabase) (err error) {
	var splitting, inChain, inPlace, unlisted []string
	for _, db := range e.databases {
		_, backups := e.backupsOf(db)
		var ours []tasks.Place
		for _, task := range backups {
			ours = append(ours, places[task]...)
		}
		foreign[db.Name], err = backup.ForeignBackups(ctx, e.pool, db.Name, ours)
		if err != nil {
			return err
		}
		chained := slices.ContainsFunc(backups, tasks.BackupTaker.JoinsChain)
		if chained && !e.sysadmin {
			kind, err := backup.UnlistedBackup(ctx, e.pool, db)
			if err != nil && !errors.Is(err, msdb.ErrBaseHidden) { // the check of permissions asks for that one
				return err
			}
			if kind != "" {
				unlisted = append(unlisted, fmt.Sprintf("%s: its last %s backup", sqlserver.Name(db.Name), kind))
			}
		}
		for _, f := range foreign[db.Name] {
			line := fmt.Sprintf("%s: %s, last at %s to %s", sqlserver.Name(db.Name),
				terminal.Count(f.Count, string(f.Type)+" backup"), terminal.Time(f.Last), f.Device)
			switch {
			case !f.InChain || !chained:
			case f.Type == chain.Log && time.Since(f.Last) < stillRunning && e.protects(db, tasks.LogBackup) && !e.shipped(ctx, db):
				splitting = append(splitting, line)
			default:
				inChain = append(inChain, line)
			}
			if f.InPlace {
				inPlace = append(inPlace, line)
			}
		}
	}
	const oneTool = "let one tool back each database up, or make the other's backups copy-only; keep its files for as long as maintd's"
	e.addList(Problem, "another tool takes log backups too, so neither can restore from its own files alone", oneTool, splitting)
	e.addList(Warning, "another tool's backups of the last 8 days are in the same chain, so a restore may need the files of both",
		oneTool, inChain)
	e.addList(Warning, "msdb does not show the login these backups, so another tool may be taking them", oneTool, unlisted)
	e.addList(Warning, "another tool writes to the same folder, and its clean-up may delete maintd's files",
		"give maintd a directory of its own", inPlace)
	return nil
}

// shipped is true of a database whose log is backed up by log shipping, which maintd leaves to it.
func (e *exam) shipped(ctx context.Context, db tasks.Database) bool {
	_, backups := e.backupsOf(db)
	shipped, _ := backup.LogShipped(ctx, e.pool, db.Name) // the check of permissions reports a refusal
	return shipped && !slices.ContainsFunc(backups, func(t tasks.BackupTaker) bool { return t.TakesShippedLogs() && t.JoinsChain() })
}

func (e *exam) protects(db tasks.Database, wanted tasks.Protection) bool {
	return slices.ContainsFunc(e.tasksIn[db.Name], func(d jobTask) bool {
		task, ok := d.task.(tasks.Protector)
		return ok && task.Protects(e.facts, db) == wanted
	})
}

func (e *exam) checkCoverage(foreign foreignByDatabase) {
	if e.facts.HidesDatabases {
		e.add(Warning, "the login sees only some databases, so others may have no job", "grant it VIEW ANY DATABASE")
	}
	all, _ := tasks.ParseDatabases(nil, "all")
	backedUpHere := func(db tasks.Database) bool { return e.facts.Provider() == "" && !db.Secondary }
	logBackedUpHere := func(db tasks.Database) bool { return backedUpHere(db) && backup.NeedsLogBackups(db) }
	for _, c := range []struct {
		protection tasks.Protection
		theirs     chain.Type
		applies    func(tasks.Database) bool
		off        bool
		fix        string
	}{
		{tasks.FullBackup, chain.Full, backedUpHere, e.target.MaxAge.Full == 0,
			"add them to an enabled backup job, or accept it with max_age: {full: off}"},
		{tasks.LogBackup, chain.Log, logBackedUpHere, e.target.MaxAge.Log == 0,
			"their logs grow without one: add them to an enabled backup job with type: log, " +
				"use simple recovery, or accept it with max_age: {log: off}"},
		{tasks.IntegrityCheck, "", func(tasks.Database) bool { return true }, e.target.MaxAge.Check == 0,
			"add them to an enabled checkdb job, or accept it with max_age: {check: off}"},
	} {
		var bare []string
		for _, db := range e.databases {
			inUse := db.State == "online" && !db.Snapshot && !db.Standby && all.Includes(e.facts, db)
			if c.off || !inUse || !c.applies(db) || e.protects(db, c.protection) {
				continue
			}
			line := sqlserver.Name(db.Name)
			if slices.ContainsFunc(foreign[db.Name], func(f backup.Foreign) bool { return f.Type == c.theirs }) {
				line += ", though another tool has taken one in the last 8 days"
			}
			bare = append(bare, line)
		}
		e.addList(Warning, fmt.Sprintf("no %s job covers %s", c.protection, terminal.Count(len(bare), "database")), c.fix, bare)
	}
}
