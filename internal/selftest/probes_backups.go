package selftest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/sqlserver"
)

// probeBaseRestorable looks at the backups whose time a secondary would show: the
// base of the scratch database, and of each in an availability group. It reads only master and msdb.
func probeBaseRestorable(c *check) {
	c.needsBackups()
	database := c.ownDatabase("base")
	full, _ := c.backUp(database, "full")
	type base struct {
		snapshot bool
		path     string
	}
	bases := readAll(c, master, `SELECT ISNULL(s.is_snapshot, 0), m.physical_device_name FROM sys.databases AS d
JOIN sys.master_files AS f ON f.database_id = d.database_id AND f.file_id = 1
JOIN msdb.dbo.backupset AS s ON s.backup_set_uuid = f.differential_base_guid
JOIN msdb.dbo.backupmediafamily AS m ON m.media_set_id = s.media_set_id AND m.family_sequence_number = 1 AND m.mirror = 0
WHERE d.name = @p1 OR d.replica_id IS NOT NULL`, func(b *base) []any { return []any{&b.snapshot, &b.path} }, database)
	lost := slices.DeleteFunc(slices.Clone(bases), func(b base) bool {
		return !b.snapshot && !slices.Contains([]string{"nul", "nul:", "/dev/null"}, strings.ToLower(b.path))
	})
	c.require(len(lost) == 0, "%d of %d databases show the time of a VM snapshot or a backup to NUL", len(lost), len(bases))
	c.require(slices.Contains(bases, base{path: full.path}), "the scratch database does not show its full backup as its base")
	c.needs(len(bases) > 1, "this server took the base of no database in an availability group")
	c.saw("in part: of the groups' databases whose base this server took (%d), none has a VM snapshot or a backup to NUL", len(bases)-1)
}

func probeBaseTimeZone(c *check) {
	h := c.takenChain()
	const query = "SELECT differential_base_time FROM sys.master_files WHERE database_id = DB_ID(@p1) AND file_id = 1"
	ahead := read[time.Time](c, master, query, h.database).Sub(h.full.started).Round(15 * time.Minute)
	switch offset := c.offset(); {
	case ahead == 0 && offset == 0:
		c.saw("it is in UTC, which is this server's local time too")
	case ahead == 0:
		c.saw("it is in local time")
	case ahead == -offset:
		c.saw("it is in UTC")
	default:
		c.fail("it is %s ahead of the backup's start in local time, on a server that is %s ahead of UTC", ahead, offset)
	}
}

func probeFileProcedures(c *check) {
	h := c.takenChain()
	nested := media.Join(c.pathOf("parent"), "child")
	_, err := c.session(master).Script(c.ctx, "EXEC master.dbo.xp_create_subdir "+sqlserver.Literal(nested))
	if onLinux := strings.HasPrefix(nested, "/"); !onLinux { // there the backup may have to make it
		c.must(err)
		c.require(c.exists(nested), "xp_create_subdir did not make a directory with its parent")
	}
	path := c.takeCopy(h.database, media.Join(nested, "delete_file.bak"))
	c.exec(master, "EXEC master.dbo.xp_delete_file 0, %s", sqlserver.Literal(path))
	c.require(!c.exists(path), "xp_delete_file left the file in place")
	c.require(c.exists(h.full.path), "xp_delete_file took another file along")
	c.saw("a directory was made with its parent, and one file was found and deleted")
}

func probeDeleteFiles(c *check) {
	c.needs(c.server.Since(2019), "xp_delete_files came with SQL Server 2019")
	h := c.takenChain()
	path := c.takeCopy(h.database, c.pathOf("delete_files.bak"))
	c.exec(master, "EXEC master.sys.xp_delete_files %s", sqlserver.Literal(path))
	c.require(!c.exists(path), "xp_delete_files left the file in place")
	c.saw("in part: xp_delete_files deleted one whole file")
}

func probeFileExistOutput(c *check) {
	h := c.takenChain()
	for path, want := range map[string]string{h.full.path: "1", h.full.path + ".none": "0"} {
		printed := c.execOn(c.session(master), fmt.Sprintf(
			"DECLARE @found int; EXEC master.dbo.xp_fileexist %s, @found OUTPUT; PRINT @found", sqlserver.Literal(path)))
		c.require(slices.Equal(printed, []string{want}), "the variable should be %s, and is %q", want, strings.Join(printed, " "))
	}
	c.saw("it is 1 for a file, and 0 for none")
}

func probeLogPosition(c *check) {
	h := c.takenChain()
	const query = `SELECT COUNT(*) FROM msdb.dbo.backupset AS s
JOIN sys.database_recovery_status AS r ON r.database_id = DB_ID(@p1) AND r.last_log_backup_lsn = s.last_lsn
WHERE s.database_name = @p1 AND s.type = 'L'`
	c.require(read[int](c, master, query, h.database) > 0, "last_log_backup_lsn is not where a log backup ends")
	c.saw("last_log_backup_lsn is where the last log backup ends")
}

func probeBackupServerName(c *check) {
	h := c.takenChain()
	c.require(strings.EqualFold(h.full.server, c.server.Name), "msdb has another name than @@SERVERNAME")
	c.saw("in part: the names are equal, and the self-test renames no server")
}

// probeBackupLockTimeout starts two backups at once. Nothing can hold one half-way, so it may take several tries.
func probeBackupLockTimeout(c *check) {
	const errNotRecorded, errBackupBusy = 3009, 3023
	gaveUp := func(err error) bool {
		return sqlserver.Has(err, errBackupBusy, sqlserver.LockTimedOut) && !sqlserver.Has(err, errNotRecorded)
	}
	h := c.takenChain()
	one, other := c.open(master), c.open(master)
	for try := range 10 {
		batch := func(name string) string {
			return sqlserver.LockTimeoutSQL(0) + " " + copySQL(h.database, c.pathOf(fmt.Sprintf("%s_%d.bak", name, try)))
		}
		batches := []string{batch("one"), batch("other")}
		first, second := c.send(one, batches[0]), c.send(other, batches[1])
		waited := false
		c.eventually(checkLimit, func() bool {
			waited = waited || len(c.blockedBy(master, one))+len(c.blockedBy(master, other)) > 0
			return first.over() && second.over()
		})
		if gaveUp(first.wait()) || gaveUp(second.wait()) {
			c.saw("the second of two backups gave up at once")
			return
		}
		for _, err := range []error{first.wait(), second.wait()} {
			if !sqlserver.Has(err, errNotRecorded) { // msdb may be busy, and nothing waits for it
				c.must(err)
			}
		}
		c.require(!waited, "a backup waited for another, under a lock timeout of 0")
	}
	c.needs(false, "the backups were too short to overlap")
}

// restoreFull begins to restore a copy of the chain, by statements of the self-test's own.
func (c *check) restoreFull(h *chain) (restored string) {
	restored = c.nextCopy()
	type file struct{ name, path string }
	files := readAll(c, master, "SELECT name, physical_name FROM sys.master_files WHERE database_id = DB_ID(@p1)",
		func(f *file) []any { return []any{&f.name, &f.path} }, h.database)
	moves := ""
	for _, f := range files {
		moves += fmt.Sprintf("MOVE %s TO %s, ", sqlserver.Literal(f.name), sqlserver.Literal(strings.ReplaceAll(f.path, h.database, restored)))
	}
	c.exec(master, "RESTORE DATABASE %s FROM DISK = %s WITH %sNORECOVERY", sqlserver.Name(restored), sqlserver.Literal(h.full.path), moves)
	return restored
}

// restoreLog stops at the chain's time, as the server's clock showed it.
func (c *check) restoreLog(h *chain, restored string, log listedBackup, ending string) {
	stop := h.stop.Add(c.offset()).Format("2006-01-02T15:04:05.000")
	c.exec(master, "RESTORE LOG %s FROM DISK = %s WITH STOPAT = %s, %s",
		sqlserver.Name(restored), sqlserver.Literal(log.path), sqlserver.Literal(stop), ending)
}

func probeStopAtRecovery(c *check) {
	h := c.takenChain()
	restored := c.restoreFull(h)
	c.restoreLog(h, restored, h.earlyLog, "RECOVERY")
	c.require(c.isRestoring(restored), "a log that ends before the time recovered the database")
	c.restoreLog(h, restored, h.lateLog, "RECOVERY")
	c.requireRestored(h.table, restored, rowsAtStop)
	c.saw("in part: the next log followed; the hour that repeats was not tried")
}

// probeReplicaTimeZone shows what maintd relies on for each replica: that msdb has its offset, and that its log goes by that clock.
func probeReplicaTimeZone(c *check) {
	h := c.takenChain()
	const largestOffset = 48
	recorded, offset := time.Duration(h.lateLog.quarterHours)*15*time.Minute, c.offset()
	c.needs(max(h.lateLog.quarterHours, -h.lateLog.quarterHours) <= largestOffset, "msdb does not know the offset of this server's backups")
	c.require(recorded == offset, "msdb has a backup's offset from UTC as %s, and the server's is %s", recorded, offset)
	restored := c.restoreFull(h)
	c.restoreLog(h, restored, h.earlyLog, "NORECOVERY")
	c.restoreLog(h, restored, h.lateLog, "NORECOVERY")
	c.exec(master, "RESTORE DATABASE %s WITH RECOVERY", sqlserver.Name(restored))
	c.requireRestored(h.table, restored, rowsAtStop)
	c.saw("in part: msdb has this server's offset, and STOPAT goes by its clock")
}

// probeForkMark restores a database over itself to a time within a log backup, goes on from there, and restores a copy of that.
func probeForkMark(c *check) {
	c.needsBackups()
	t := c.createTable(c.ownDatabase("fork"), "Forked")
	c.insert(t, 1)
	c.backUp(t.database, "full")
	c.insert(t, 2)
	stop := c.quietTime()
	c.insert(t, 4)
	c.backUp(t.database, "log")

	c.leave(t.database)
	alone := c.eventually(moment, func() bool {
		const query = "SELECT COUNT(*) FROM sys.dm_exec_sessions WHERE database_id = DB_ID(@p1) AND is_user_process = 1"
		return read[int](c, master, query, t.database) == 0
	})
	c.needs(alone, "someone is connected to the scratch database, so it cannot be restored")
	c.restore(restore.Request{Database: t.database, To: stop})
	c.requireRestored(t, t.database, 1+2)
	c.insert(t, 8)
	// The task would take a full backup here, after which no script needs the old fork.
	c.exec(master, "BACKUP LOG %s TO DISK = %s", sqlserver.Name(t.database), sqlserver.Literal(c.pathOf("fork.trn")))

	restored := c.nextCopy()
	script := c.restore(restore.Request{Database: t.database, As: restored})
	c.requireRestored(t, restored, 1+2+8)
	c.needs(strings.Contains(script.SQL, "STOPBEFOREMARK"), "the restore was right, and did without STOPBEFOREMARK")
	c.saw("a restore followed the fork, and left out what was undone")
}
