package selftest

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
)

// listedBackup is one that msdb lists.
type listedBackup struct {
	// kind is D for full, I for differential and L for log.
	kind, path, server string
	// started is by the server's clock, and quarterHours that clock's offset from UTC.
	started      time.Time
	quarterHours int
}

// backupsOf lists those in a run's own directory, oldest first. The user's jobs may have taken others.
func (s *server) backupsOf(ctx context.Context, run id, database string) ([]listedBackup, error) {
	all, err := list(ctx, s, `SELECT s.type, m.physical_device_name, ISNULL(s.server_name, N''), s.backup_start_date, ISNULL(s.time_zone, 127)
FROM msdb.dbo.backupset AS s JOIN msdb.dbo.backupmediafamily AS m ON m.media_set_id = s.media_set_id
WHERE s.database_name = @p1 ORDER BY s.backup_set_id`, func(b *listedBackup) []any {
		return []any{&b.kind, &b.path, &b.server, &b.started, &b.quarterHours}
	}, database)
	return slices.DeleteFunc(all, func(b listedBackup) bool { return !strings.Contains(b.path, run.name("files")) }), err
}

func (c *check) backupsOf(database string) []listedBackup {
	backups, err := c.server.backupsOf(c.ctx, c.id, database)
	c.must(err)
	return backups
}

func (c *check) exists(path string) bool {
	found, err := c.server.exists(c.ctx, path)
	c.must(err)
	return found
}

var msdbKinds = map[ownWords]string{"full": "D", "diff": "I", "log": "L"}

// backUp has the task take one backup, and requires that msdb and the disk show it.
func (c *check) backUp(database string, kind ownWords, options ...string) (listedBackup, steps) {
	earlier := c.backupsOf(database)
	if c.options.BackupDirectory != "" {
		options = append(options, "directory="+c.options.BackupDirectory)
	}
	all := c.do(job{"backup", database, append(options, "type="+string(kind), "folder="+c.id.name("files"))})
	added := slices.DeleteFunc(c.backupsOf(database), func(b listedBackup) bool { return slices.Contains(earlier, b) })
	c.require(len(added) == 1, "after a %s backup, msdb lists %d new ones", kind, len(added))
	c.require(added[0].kind == msdbKinds[kind], "a %s backup is listed with the type %s; did one of your jobs back the database up?",
		kind, added[0].kind)
	c.require(c.exists(added[0].path), "the file of a %s backup is not there", kind)
	return added[0], all
}

const errCannotOpen = 3201

// canWriteBackups makes the self-test's directory and tries it, once. A
// statement of its own tells a directory that is closed from a task's mistake.
func (c *check) canWriteBackups() bool {
	if c.writable == nil {
		s := c.session(master)
		// On Linux this may fail, and BACKUP then makes the directory.
		_, _ = s.Script(c.ctx, "EXEC master.dbo.xp_create_subdir "+sqlserver.Literal(c.server.directoryOf(c.id)))
		_, err := s.Script(c.ctx, copySQL(c.work, c.pathOf("trial.bak")))
		c.writable = new(!sqlserver.Has(err, errCannotOpen))
	}
	return *c.writable
}

// pathOf names a file in the self-test's directory.
func (c *check) pathOf(file string) string { return media.Join(c.server.directoryOf(c.id), file) }

// copySQL backs a database up beside its chain.
func copySQL(database, path string) string {
	return "BACKUP DATABASE " + sqlserver.Name(database) + " TO DISK = " + sqlserver.Literal(path) + " WITH COPY_ONLY"
}

// takeCopy writes a backup that maintd has no record of, and returns its path.
func (c *check) takeCopy(database, path string) string {
	c.execOn(c.session(master), copySQL(database, path))
	c.require(c.exists(path), "xp_fileexist does not see the file of a backup")
	return path
}

// offset is how far the server's clock is ahead of UTC.
func (c *check) offset() time.Duration {
	seconds := read[time.Duration](c, master, "SELECT DATEDIFF(second, GETUTCDATE(), GETDATE())")
	return (seconds * time.Second).Round(15 * time.Minute)
}

// quietTime returns a time on the server, in UTC, that is a whole second away
// from all that comes before and after. msdb keeps its times only to the second.
func (c *check) quietTime() time.Time {
	c.exec(master, "WAITFOR DELAY '00:00:02'")
	now := read[time.Time](c, master, "SELECT GETUTCDATE()")
	c.exec(master, "WAITFOR DELAY '00:00:02'")
	return now.Truncate(time.Second)
}

// chain is a database with backups of each kind. Each of its inserts has twice
// the rows of the last, so that a count tells which of them a restore holds.
type chain struct {
	table
	full, earlyLog, lateLog listedBackup
	// stop lies within lateLog.
	stop time.Time
}

const (
	rowsAtStop = 1 + 2 + 4 + 8
	rowsAtEnd  = rowsAtStop + 16
)

// takenChain returns the one chain, whose backups the first check to ask takes. No check may add to its rows.
func (c *check) takenChain() *chain {
	c.needsBackups()
	if c.chain != nil {
		c.needs(c.chain.lateLog.path != "", "the backups that it needs could not be taken")
		return c.chain
	}
	h := &chain{}
	c.chain = h
	h.table = c.createTable(c.createDatabase("chain"), "Restored")
	verified := func(kind ownWords) listedBackup {
		taken, all := c.backUp(h.database, kind, "verify=true")
		c.require(c.sent(all, "RESTORE VERIFYONLY").Output != "", "the server did not say that a %s backup is valid", kind)
		return taken
	}
	c.insert(h.table, 1)
	h.full = verified("full")
	c.insert(h.table, 2)
	verified("diff")
	c.insert(h.table, 4)
	h.earlyLog = verified("log")
	c.insert(h.table, 8)
	h.stop = c.quietTime()
	c.insert(h.table, 16)
	h.lateLog = verified("log")
	return h
}

// restore runs the script that `maintd restore-script` prints.
func (c *check) restore(r restore.Request) restore.Script {
	log := history.New(c.jobs.store)
	directory, err := identity.Load(log)
	c.must(err)
	own := restore.Own{Catalog: recovery.NewCatalog(c.jobs.store), Directory: directory}
	script, err := restore.FromServer(c.ctx, c.pool, nil, own, r)
	c.must(err)
	c.execOn(c.session(master), script.SQL)
	return script
}

func (c *check) isRestoring(database string) bool {
	return read[int](c, master, "SELECT state FROM sys.databases WHERE name = @p1", database) == 1
}

// requireRestored counts a table's rows in a database that was restored from its own.
func (c *check) requireRestored(t table, database string, want int) {
	c.require(!c.isRestoring(database), "the restore has left the database restoring")
	t.database = database
	rows := c.countRows(t)
	c.require(rows == want, "the restored table has %d rows, and should have %d", rows, want)
}
