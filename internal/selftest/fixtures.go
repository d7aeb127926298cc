package selftest

import (
	"context"
	"fmt"
	"strings"

	"github.com/maintd/maintd/sqlserver"
)

// seedRows is how many rows dbo.Seed has. An insert takes its rows from its product with itself.
const seedRows = 50

// createDatabase makes one that lasts until the clean-up. It is in full recovery, and does nothing by itself.
func (c *check) createDatabase(role string) string {
	database := c.id.name(role)
	c.must(c.server.create(c.ctx, database))
	// On Azure it may take no login for a while yet.
	notYet := func(err error) bool {
		return sqlserver.Passing(err) || sqlserver.Has(err, sqlserver.CannotOpenDatabase)
	}
	c.must(retry(c.ctx, checkLimit, notYet, func() error {
		s, err := c.pool.Get(c.ctx, database)
		if err == nil {
			s.Close()
		}
		return err
	}))

	settings := []string{"AUTO_UPDATE_STATISTICS OFF", "AUTO_CREATE_STATISTICS OFF", "AUTO_SHRINK OFF"}
	if !c.server.Azure() { // which has these already, and takes neither
		settings = append(settings, "AUTO_CLOSE OFF", "RECOVERY FULL")
	}
	for _, setting := range settings {
		// A Managed Instance may refuse it while it takes the new database's first backup.
		mayPass := func(err error) bool { return err != nil && c.server.Edition == sqlserver.AzureInstance }
		c.must(retry(c.ctx, checkLimit, mayPass, func() error {
			_, err := c.session(database).Script(c.ctx, "ALTER DATABASE "+sqlserver.Name(database)+" SET "+setting)
			return err
		}))
	}
	c.exec(database, "CREATE TABLE dbo.Seed (n int NOT NULL)")
	c.exec(database, "INSERT dbo.Seed (n) VALUES (0)%s", strings.Repeat(", (0)", seedRows-1))
	return database
}

// dropAfterwards names a database that is needed only for this check. If it cannot be dropped then, the clean-up says so.
func (c *check) dropAfterwards(role string) string {
	database := c.id.name(role)
	c.afterwards(func() {
		ctx, cancel := context.WithTimeout(c.interrupted, checkLimit)
		defer cancel()
		_ = c.server.drop(ctx, database)
	})
	return database
}

// nextCopy names a database to restore to. One that could not be dropped is then in nobody's way.
func (c *check) nextCopy() string {
	c.copies++
	return c.dropAfterwards(fmt.Sprint("copy", c.copies))
}

// ownDatabase is createDatabase for this check alone.
func (c *check) ownDatabase(role string) string {
	c.dropAfterwards(role)
	return c.createDatabase(role)
}

// table has rows of about 1,000 bytes, in the clustered index that its key makes.
type table struct {
	database string
	// name, like index, is quoted.
	name, index string
}

func tableIn(database, name string) table {
	return table{database, sqlserver.Name("dbo", name), sqlserver.Name("PK_" + name)}
}

// createTable makes an empty table with random keys.
func (c *check) createTable(database, name string) table {
	t := tableIn(database, name)
	c.exec(database, `CREATE TABLE %s (
 id uniqueidentifier NOT NULL DEFAULT NEWID() CONSTRAINT %s PRIMARY KEY CLUSTERED, filler char(970) NOT NULL)`, t.name, t.index)
	return t
}

// insert adds up to 2,500 rows in one transaction.
func (c *check) insert(t table, rows int) {
	c.exec(t.database, "INSERT %s (filler) SELECT TOP (%d) 'x' FROM dbo.Seed AS a CROSS JOIN dbo.Seed AS b", t.name, rows)
}

func (c *check) countRows(t table) int {
	return read[int](c, t.database, "SELECT COUNT(*) FROM "+t.name)
}

// smallTable makes a table in the work database that has a few rows.
func (c *check) smallTable(name string) table {
	t := c.createTable(c.work, name)
	c.insert(t, 100)
	return t
}

// fragmentedTable makes one of 500 to 800 pages. The server sorts the rows of
// the first insert, and fills its pages. Those of the second fall between them
// and split nearly every page, whose new half goes to the end of the file.
func (c *check) fragmentedTable(database, name string) (t table, fragmentation float64) {
	t = c.createTable(database, name)
	c.insert(t, 2000)
	c.insert(t, 2000)
	fragmentation = c.measure(t).fragmentation
	c.require(fragmentation >= 30, "the index that was to be fragmented is so only by %.0f%%", fragmentation)
	return t, fragmentation
}

func (c *check) objectID(t table) int {
	id := read[int](c, t.database, "SELECT ISNULL(OBJECT_ID(@p1), 0)", t.name)
	c.require(id != 0, "the server does not know a table that it has created")
	return id
}

type measurement struct {
	pages         int
	fragmentation float64
}

// measure passes a checked id: with NULL the function would scan every table.
func (c *check) measure(t table) measurement {
	return readRow(c, t.database, `SELECT page_count, avg_fragmentation_in_percent
FROM sys.dm_db_index_physical_stats(DB_ID(), @p1, 1, NULL, 'LIMITED') WHERE index_level = 0 AND alloc_unit_type_desc = N'IN_ROW_DATA'`,
		func(m *measurement) []any { return []any{&m.pages, &m.fragmentation} }, c.objectID(t))
}

// statistic is that of a table's clustered index. Its figures are -1 while it has no histogram.
type statistic struct{ rows, sampled, modified int }

func (c *check) statisticOf(t table) statistic {
	return readRow(c, t.database, `SELECT ISNULL(p.rows, -1), ISNULL(p.rows_sampled, -1), ISNULL(p.modification_counter, -1)
FROM sys.stats AS s OUTER APPLY sys.dm_db_stats_properties(s.object_id, s.stats_id) AS p WHERE s.object_id = @p1 AND s.stats_id = 1`,
		func(s *statistic) []any { return []any{&s.rows, &s.sampled, &s.modified} }, c.objectID(t))
}

func (t table) rebuildSQL(with string) string {
	return "ALTER INDEX " + t.index + " ON " + t.name + " REBUILD WITH (MAXDOP = 1" + with + ")"
}

// politely is for rebuildSQL. It waits for its locks for far longer than a check lasts, and keeps nobody waiting meanwhile.
const politely = ", ONLINE = ON (WAIT_AT_LOW_PRIORITY (MAX_DURATION = 1440 MINUTES, ABORT_AFTER_WAIT = SELF))"
