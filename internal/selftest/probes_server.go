package selftest

import (
	"time"

	"github.com/maintd/maintd/dispatcher/monitor/guards"
	"github.com/maintd/maintd/sqlserver"
)

// probeTempdbStart cannot restart the server, and so asks whether tempdb dates from the last start.
func probeTempdbStart(c *check) {
	c.needs(!c.server.Azure(), "maintd tells Azure's servers apart by their names")
	c.needsSessions()
	started := read[time.Time](c, master, "SELECT sqlserver_start_time FROM sys.dm_os_sys_info")
	created := read[time.Time](c, master, "SELECT create_date FROM sys.databases WHERE name = N'tempdb'")
	// Either may come first while the server starts.
	c.require(created.After(started.Add(-10*time.Minute)), "tempdb is older than the server's last start")
	c.saw("in part: tempdb dates from the server's last start")
}

func probeSchedulerCount(c *check) {
	c.needs(c.server.Edition != sqlserver.AzureDatabase, "maintd does not count the cores of Azure SQL Database")
	c.needsSessions()
	usable := read[int](c, master, "SELECT COUNT(*) FROM sys.dm_os_schedulers WHERE status = N'VISIBLE ONLINE'")
	c.require(c.server.Cores <= usable, "maintd counts %d cores, and the server uses %d", c.server.Cores, usable)
	c.saw("maintd counts %d cores, and the server uses %d", c.server.Cores, usable)
}

func probeAzureMaster(c *check) {
	c.needsAzureDatabase()
	locked := !read[bool](c, master, "SELECT APPLOCK_TEST(N'public', @p1, N'Exclusive', N'Session')", "maintd:"+c.id.lockName())
	c.require(locked, "an application lock in master is not seen by another session")
	c.saw("master has application locks")
}

func probeAzureViewState(c *check) {
	c.needsAzureDatabase()
	other := c.open(c.work)
	sees := read[bool](c, c.work, "SELECT COUNT(*) FROM sys.dm_exec_sessions WHERE session_id = @p1", other.ID)
	reported := c.mayInDatabase("VIEW DATABASE STATE")
	c.require(sees == reported, "the login sees its other session: %t; the permission is reported: %t", sees, reported)
	c.saw("the login sees its other session: %t, as reported", sees)
}

func probeGeoView(c *check) {
	c.needsAzureDatabase()
	_, err := guards.GeoReplicas(c.ctx, c.session(c.work))
	c.must(err)
	c.saw("the server accepts the guard's query")
}

// probeVolumeSpace has nothing to compare the figure with but the volume's size and a file on it.
func probeVolumeSpace(c *check) {
	c.needs(c.server.Edition != sqlserver.AzureDatabase, "maintd does not read the volumes of Azure SQL Database")
	c.needsSessions()
	type volume struct{ total, free int64 }
	v := readRow(c, c.work, "SELECT ISNULL(total_bytes, 0), ISNULL(available_bytes, 0) FROM sys.dm_os_volume_stats(DB_ID(), 1)",
		func(v *volume) []any { return []any{&v.total, &v.free} })
	c.require(v.free > 0 && v.free < v.total, "the volume with the scratch database is said to have %d of %d bytes free", v.free, v.total)
	c.saw("in part: the free space is above 0, and below the volume's size")
}

// probePermissionFunctions compares their answers with what the login has been seen to do.
func probePermissionFunctions(c *check) {
	c.require(c.mayInDatabase("CREATE TABLE"), "HAS_PERMS_BY_NAME denies CREATE TABLE to a login that has created one")
	c.require(read[bool](c, c.work, "SELECT ISNULL(IS_MEMBER(N'db_owner'), 0)"), "IS_MEMBER denies db_owner to the database's creator")
	c.require(read[string](c, c.work, "SELECT USER_NAME()") != "guest", "USER_NAME calls the database's creator a guest")
	if c.server.Edition != sqlserver.AzureDatabase {
		c.require(c.server.SeesSessions || !c.mayOnServer("VIEW SERVER STATE"), "VIEW SERVER STATE is reported, and yet denied")
	}
	c.saw("in part: they agree with what this login may do")
}

// probeDBCCLocks runs a physical check beside a user who has a table to itself.
func probeDBCCLocks(c *check) {
	const errTableSkipped = 5245
	if !c.server.Azure() {
		c.needsSessions() // the volumes take the same permission
		sparse := read[bool](c, c.work, "SELECT ISNULL(supports_sparse_files, 1) FROM sys.dm_os_volume_stats(DB_ID(), 1)")
		c.needs(sparse, "the volume has no sparse files, which is one of the documented cases")
	}
	t := c.smallTable("Locked")
	c.hold(t, asOnlyUser)
	locksOut := func(patience time.Duration, command ownWords, options string) bool {
		_, err := c.session(c.work).Script(c.ctx, sqlserver.LockTimeoutSQL(patience)+" DBCC "+string(command)+" WITH PHYSICAL_ONLY"+options)
		if sqlserver.Has(err, errTableSkipped, sqlserver.LockTimedOut) {
			return true
		}
		c.must(err)
		return false
	}
	ofTable := ownWords("CHECKTABLE (" + sqlserver.Literal(t.name) + ")")
	for _, command := range []ownWords{"CHECKDB", "CHECKFILEGROUP", ofTable} {
		c.require(!locksOut(moment/2, command, ""), "DBCC %s waited for a table, where it should use a snapshot", command)
	}
	c.require(locksOut(0, ofTable, ", TABLOCK"), "a check that must lock its table passed too, so the others show nothing")
	c.saw("in part: on this volume, physical checks passed beside an exclusive lock")
}
