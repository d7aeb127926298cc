package selftest

import (
	"math"
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/space"
)

func probeResumableText(c *check) {
	c.needsToPause()
	t, _ := c.fragmentedTable(c.work, "Paused")
	trim := func(statement string) string { return strings.Trim(statement, "; \r\n") }
	sent := c.pauseRebuild(t)
	for _, op := range c.operationsOn(t) {
		c.require(trim(op.text) == trim(sent), "maintd sent %s and the server keeps %s", sent, op.text)
	}
	c.exec(c.work, "ALTER INDEX %s ON %s ABORT", t.index, t.name)
	c.saw("a paused rebuild has the text that was sent")
}

// rebuilds lists the ways to rebuild that the server has.
func (c *check) rebuilds() []ownWords {
	ways := []ownWords{"offline"}
	if c.server.Enterprise() {
		ways = append(ways, "online")
	}
	if c.canResume() {
		ways = append(ways, "resumable")
	}
	return ways
}

var rebuildOptions = map[ownWords]string{"offline": "", "online": ", ONLINE = ON", "resumable": ", ONLINE = ON, RESUMABLE = ON"}

func probePartitionID(c *check) {
	t := c.smallTable("Rebuilt")
	partitionID := func() int64 {
		return read[int64](c, c.work, "SELECT partition_id FROM sys.partitions WHERE object_id = @p1 AND index_id = 1", c.objectID(t))
	}
	for _, way := range c.rebuilds() {
		before := partitionID()
		c.execOn(c.session(c.work), t.rebuildSQL(rebuildOptions[way]))
		c.require(partitionID() != before, "it stayed the same through a rebuild that was %s", way)
	}
	c.saw("it changed with each way to rebuild that the server has")
}

func probePartitionStatistics(c *check) {
	const servicePack1 = 4001
	c.needs(c.server.Enterprise() || c.server.Since(2017) || c.server.Build >= servicePack1, "this version and edition have no partitions")
	t := tableIn(c.work, "Partitioned")
	c.exec(c.work, "CREATE PARTITION FUNCTION Halves (int) AS RANGE LEFT FOR VALUES (100)")
	c.exec(c.work, "CREATE PARTITION SCHEME InHalves AS PARTITION Halves ALL TO ([PRIMARY])")
	c.exec(c.work, `CREATE TABLE %s (
 id int NOT NULL IDENTITY CONSTRAINT %s PRIMARY KEY CLUSTERED, filler char(970) NOT NULL) ON InHalves (id)`, t.name, t.index)
	c.insert(t, 150)
	c.exec(c.work, "UPDATE STATISTICS %s WITH FULLSCAN", t.name)
	c.insert(t, 50)
	c.exec(c.work, "ALTER INDEX %s ON %s REBUILD PARTITION = 2", t.index, t.name)
	rows := c.statisticOf(t).rows
	c.require(rows == 150, "the statistic dated from 150 rows, and after the rebuild has %d", rows)
	c.saw("the statistic stayed as it was")
}

func probeLowPriorityTimeout(c *check) {
	c.needsOnlineRebuilds()
	t := c.smallTable("Polite")
	c.hold(t, asOnlyUser)
	r := c.send(c.open(c.work), "SET LOCK_TIMEOUT 500; "+t.rebuildSQL(politely))
	c.require(closesWithin(moment, r.ended), "a low-priority wait went on for %s, under a lock timeout of 0.5s", moment)
	err := r.wait()
	c.require(err != nil, "a rebuild ended although a user had its table locked")
	if !sqlserver.Has(err, sqlserver.LockTimedOut) {
		c.must(err)
	}
	c.saw("the lock timeout ended a low-priority wait")
}

// probeChangeTraces includes the change that is hardest to see: it adds no row and no page, and touches no key.
func probeChangeTraces(c *check) {
	c.needsSessions() // without that permission maintd scans every index
	t := c.smallTable("Changed")
	type traces struct {
		updates int
		statistic
		measurement
	}
	look := func() traces {
		const query = "SELECT ISNULL(SUM(user_updates), 0) FROM sys.dm_db_index_usage_stats WHERE database_id = DB_ID() AND object_id = @p1"
		return traces{read[int](c, c.work, query, c.objectID(t)), c.statisticOf(t), c.measure(t)}
	}
	for _, change := range []ownWords{"INSERT %s (filler) VALUES ('y')", "UPDATE %s SET filler = 'z'"} {
		before := look()
		c.exec(c.work, string(change), t.name)
		c.require(look() != before, "no counter moved with %s", ownWords(strings.Fields(string(change))[0]))
	}
	c.saw("in part: an insert and an update in place each moved a counter")
}

// probeRebuildLog needs a backup, after which only a log backup frees any of the log.
func probeRebuildLog(c *check) {
	c.needsBackups()
	t, _ := c.fragmentedTable(c.ownDatabase("log"), "Logged")
	c.backUp(t.database, "full")
	used := func() float64 {
		return read[float64](c, t.database, "SELECT used_log_space_in_bytes FROM sys.dm_db_log_space_usage")
	}
	const pageBytes = 8192
	most := 0.0
	for _, way := range c.rebuilds() {
		if way == "resumable" { // it need not fit the log
			continue
		}
		before := used()
		c.execOn(c.session(t.database), t.rebuildSQL(rebuildOptions[way]))
		ratio := (used() - before) / float64(c.measure(t).pages*pageBytes)
		c.needs(ratio > 0, "the log did not grow; did one of your jobs back it up?")
		c.require(ratio <= 1.5, "a rebuild that was %s logged %.2f times its copy", way, ratio)
		most = max(most, ratio)
	}
	c.saw("in part: rebuilds of one index logged at most %.2f times their copy", most)
}

// holdRebuildAtItsEnd starts an online rebuild, and returns once it has written its copy and waits for its last lock.
func (c *check) holdRebuildAtItsEnd(t table) {
	c.sendBlocked(c.hold(t, asReader), noLockTimeout+t.rebuildSQL(politely))
}

func probePartitionRows(c *check) {
	c.needsOnlineRebuilds()
	c.needsSessions()
	t := c.smallTable("Doubled")
	const query = "SELECT partition_id FROM sys.dm_db_partition_stats WHERE object_id = @p1 AND index_id = 1 ORDER BY partition_id"
	object := c.objectID(t)
	before := read[int64](c, c.work, query, object)
	c.holdRebuildAtItsEnd(t)
	during := readAll(c, c.work, query, only[int64], object)
	c.require(slices.Index(during, before) == 0, "of a partition's %d rows, the old one does not have the lowest id", len(during))
	c.saw("during an online rebuild the old row came first, of %d", len(during))
}

func probeRebuildProgress(c *check) {
	c.needsOnlineRebuilds()
	c.needsSessions()
	t, _ := c.fragmentedTable(c.work, "Growing")
	used := func() int64 {
		const primary = 1
		room, err := space.Data(c.ctx, c.session(c.work), c.server.Server, []int{primary})
		c.must(err)
		return room.Used()
	}
	before := used()
	c.holdRebuildAtItsEnd(t)
	gained := used() - before
	c.require(gained > 0, "the filegroup's use changed by %d pages while a rebuild wrote its copy", gained)
	c.saw("the filegroup's use had grown by %d pages before the rebuild ended", gained)
}

// probeObjectFilter plans for one table while a rebuild has the schema lock of another.
func probeObjectFilter(c *check) {
	locked, free := c.smallTable("Altered"), c.smallTable("Beside")
	c.execOn(c.open(c.work), "BEGIN TRANSACTION; "+locked.rebuildSQL(""))
	_, err := c.open(c.work).Script(c.ctx, sqlserver.LockTimeoutSQL(0)+" "+locked.lockSQL("NOLOCK"))
	c.require(sqlserver.Has(err, sqlserver.LockTimedOut), "a rebuild in a transaction did not keep its table locked")
	c.do(free.job("update-stats"))
	c.do(free.job("reindex"))
	c.saw("two tasks read one table while another was locked")
}

// probeLogUse reads the log while a rebuild keeps it from being truncated.
func probeLogUse(c *check) {
	c.needsOnlineRebuilds()
	c.needsSessions()
	t, _ := c.fragmentedTable(c.work, "Logging")
	c.holdRebuildAtItsEnd(t)
	log, err := space.Log(c.ctx, c.session(c.work), c.server.Server)
	c.must(err)
	got := float64(log.Used()) / space.PagesPerMB
	want := read[float64](c, c.work, "SELECT used_log_space_in_bytes FROM sys.dm_db_log_space_usage") / (1 << 20)
	// What came before the rebuild may be freed between the two readings.
	c.require(math.Abs(got-want) <= 1+want/2, "FILEPROPERTY has %.1f MB of the log in use, and the view has %.1f MB", got, want)
	c.saw("in part: for this login it has %.1f MB in use, and the view %.1f MB", got, want)
}
