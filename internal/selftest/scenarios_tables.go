package selftest

import (
	"database/sql"
	"slices"
	"strings"

	"github.com/maintd/maintd/state/history"
)

// awkward is added to a table's name, to try the quoting.
const awkward = "'s [größe].x"

func updatesStatistics(c *check) {
	t := c.createTable(c.work, "Statistics"+awkward)
	update := t.job("update-stats", "sample=full")
	c.insert(t, 1000)
	c.do(update) // a statistic that has no histogram yet
	c.insert(t, 500)
	before := c.statisticOf(t)
	c.require(before.rows == 1000 && before.modified == 500,
		"after a run on 1000 rows and 500 more, the statistic has %d rows and %d changes", before.rows, before.modified)
	c.do(update)
	after := c.statisticOf(t)
	c.require(after == statistic{rows: 1500, sampled: 1500},
		"after a full scan of 1500 rows, the statistic has %d rows, %d sampled, and %d changes", after.rows, after.sampled, after.modified)
	c.require(len(c.do(update).done("UPDATE STATISTICS")) == 0, "a statistic that is current was updated again")
	c.saw("%d changes before, %d after", before.modified, after.modified)
}

// reindexing has one action for any fragmented index. More cores would fragment a small one again.
func (t table) reindexing(action string, options ...string) job {
	return t.job("reindex", append(options, "min_pages=100", "maxdop=1", "medium_fragmentation=10", "medium="+action, "high="+action)...)
}

func reorganizes(c *check) { c.defragments("InPlace", "reorganize", "REORGANIZE") }

func rebuildsOffline(c *check) {
	c.defragments("Offline", "rebuild-offline", "REBUILD", "fill_factor=90", "statistics=true")
}

func rebuildsOnline(c *check) {
	c.needsOnlineRebuilds()
	c.defragments("Online", "rebuild-online", "ONLINE = ON", "resumable=never")
}

func (c *check) defragments(name, action string, statement ownWords, options ...string) {
	t, before := c.fragmentedTable(c.work, name+awkward)
	fix := t.reindexing(action, options...)
	c.sent(c.do(fix), statement)
	c.requireDefragmented(t, before)
	c.require(len(c.do(fix).done("ALTER INDEX")) == 0, "an index that was just fixed was fixed again")
}

// requireDefragmented allows for the few pages that a small index always has out of order.
func (c *check) requireDefragmented(t table, before float64) {
	after := c.measure(t).fragmentation
	c.require(after < 10, "the index was %.0f%% fragmented, and is still %.0f%%", before, after)
	c.saw("%.0f%% fragmented before, %.0f%% after", before, after)
}

func (c *check) canResume() bool { return c.server.Enterprise() && c.server.Since(2017) }

func (c *check) needsToPause() {
	c.needs(c.canResume(), "this version or edition cannot pause a rebuild")
	c.needsSessions()
}

// operation is a resumable rebuild that has begun and not ended.
type operation struct {
	text   string
	paused bool
}

func (c *check) operationsOn(t table) []operation {
	const query = `SELECT ISNULL(sql_text, N''), CASE WHEN state = 1 THEN 1 ELSE 0 END
FROM sys.index_resumable_operations WHERE object_id = @p1`
	return readAll(c, t.database, query, func(op *operation) []any { return []any{&op.text, &op.paused} }, c.objectID(t))
}

func (t table) resumableRebuild() job {
	return t.reindexing("rebuild-online", "resumable=always", "low_priority_wait=24h")
}

// pauseRebuild aborts a rebuild that a reader keeps from ending, and returns its statement.
func (c *check) pauseRebuild(t table) (sent string) {
	reader := c.hold(t, asReader)
	r := c.start(t.resumableRebuild())
	c.awaitBlockedRun(reader, r)
	c.needs(len(c.operationsOn(t)) == 1, "the server does not begin a resumable rebuild beside a reader, so it could not be held half-way")
	r.Abort(keepPaused)
	closesWithin(abortLimit, r.ended) // in case the pause itself waits for the reader
	c.release(reader)
	for _, step := range c.expect(r, history.RunAborted) {
		if strings.Contains(step.Statement, "REBUILD") {
			sent = step.Statement
		}
	}
	paused := c.eventually(moment, func() bool {
		return slices.ContainsFunc(c.operationsOn(t), func(op operation) bool { return op.paused })
	})
	c.require(paused, "after the abort, the server shows no paused rebuild")
	return sent
}

func resumesARebuild(c *check) {
	c.needsToPause()
	t, before := c.fragmentedTable(c.work, "Resumed")
	c.pauseRebuild(t)
	c.sent(c.do(t.resumableRebuild()), " RESUME")
	c.require(len(c.operationsOn(t)) == 0, "the rebuild is still paused after the run that resumed it")
	c.requireDefragmented(t, before)
}

func checksTheDatabase(c *check) {
	const query = "SELECT CAST(DATABASEPROPERTYEX(DB_NAME(), 'LastGoodCheckDbTime') AS datetime)"
	before := read[sql.NullTime](c, c.work, query) // it may be model's
	c.sent(c.do(job{"checkdb", c.work, []string{"data_purity=true", "extended_checks=true"}}), "DBCC CHECKDB")
	after := read[sql.NullTime](c, c.work, query)
	c.needs(after.Valid, "the run succeeded, but this server does not tell when a database was last checked")
	c.require(after.Time.After(before.Time), "the run succeeded, but the server knows of no good check")
	c.saw("the server has recorded a good check")
}

// checksInParts goes by what DBCC says and by a lock, since the server records nothing of these checks.
func checksInParts(c *check) {
	t := c.smallTable("Checked" + awkward)
	c.do(job{"checkdb", c.work, []string{"checks=split,filegroups", "physical_only=true"}})
	all := c.do(job{"checkdb", c.work, []string{"checks=split,filegroups", "no_index=true"}})
	for _, command := range []ownWords{"CHECKALLOC", "CHECKCATALOG", "CHECKTABLE", "CHECKFILEGROUP"} {
		// History leaves out what DBCC says of a sound database, so its statement is sent again.
		said := c.execOn(c.session(c.work), c.sent(all, command).Statement)
		c.require(len(said) > 0, "DBCC %s did not say that it has run", command)
	}
	c.needsSessions()
	user := c.hold(t, asOnlyUser)
	r := c.start(t.job("checkdb", "checks=tables", "tablock=true", "lock_timeout=24h"))
	c.awaitBlockedRun(user, r)
	c.release(user)
	c.expect(r, history.Succeeded)
	c.saw("four kinds of check passed, and one with tablock waited for its table")
}

func runsAScript(c *check) {
	t := c.createTable(c.work, "Script"+awkward)
	c.do(t.job("sql", "statement=INSERT {table} (filler) VALUES ('a')\nGO 3"))
	rows := c.countRows(t)
	c.require(rows == 3, "a script that inserts 3 rows has left %d", rows)
	for _, wrong := range []struct{ statement, want ownWords }{
		{"RAISERROR('about {table}', 16, 1)", ownWords("about " + t.name)},
		{"BEGIN TRANSACTION; PRINT '{table}'", "left a transaction open"},
	} {
		problems := strings.Join(c.expect(c.start(t.job("sql", "statement="+string(wrong.statement))), history.RunFailed).problems(), "; ")
		c.require(strings.Contains(problems, string(wrong.want)), "the script %q failed for another reason: %s", wrong.statement, problems)
	}
	c.saw("a script inserted its rows; an error and an open transaction were noticed")
}

func aborts(c *check) {
	c.needsSessions()
	t := c.smallTable("Aborted")
	user := c.hold(t, asOnlyUser)
	r := c.start(job{"sql", c.work, []string{"statement=" + t.waitSQL()}})
	session := c.awaitBlockedRun(user, r)
	r.Abort(!keepPaused)
	c.expect(r, history.RunAborted)
	c.require(!slices.Contains(c.blockedBy(c.work, user.Session), session), "the abort has returned, and the statement is still running")
	ofJob := func(mark string) bool { return !strings.Contains(mark, c.pool.Token()) }
	c.require(c.eventually(moment, func() bool { return !slices.ContainsFunc(c.marks(), ofJob) }), "the aborted run has left a session")
	c.saw("a blocked statement was stopped, and no session is left")
}
