package catalog

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/maintd/maintd/simulator/tsql"
)

// world is a session: its tables are numbered from 1, and table n has n%3 statistics.
type world struct {
	tables  int
	measure func(call Call) error
}

type statistic struct{ table, id int }

func (w *world) eachTable(call Call, emit func(int)) error {
	first, last := 1, w.tables
	if call.Keyed {
		first, last = max(first, int(call.Key)), min(last, int(call.Key))
	}
	for id := first; id <= last; id++ {
		emit(id)
	}
	return nil
}

func lsn(n int) *big.Int {
	return new(big.Int).Add(new(big.Int).Lsh(big.NewInt(1), 70), big.NewInt(int64(n)))
}

var testCatalog = func() *Catalog[*world] {
	c := New[*world]()
	id := func(n int) any { return n }
	Define(c, View[*world, int]{Name: "sys.tables", Key: "object_id", Rows: (*world).eachTable, Columns: Columns[int]{
		"object_id": id, "schema_id": func(n int) any { return n % 2 }, "type": Const[int]("U"),
		"name":        func(n int) any { return fmt.Sprint("Table", n) },
		"ledger_type": Const[int](0), "is_ms_shipped": func(n int) any { return n == 1 },
		"create_date": Const[int](time.Date(2026, 3, 1, 23, 59, 59, 2e6, time.FixedZone("", 3600))),
	}})
	Define(c, View[*world, int]{Name: "sys.schemas",
		Rows:    func(_ *world, _ Call, emit func(int)) error { emit(0); emit(1); return nil },
		Columns: Columns[int]{"schema_id": id, "name": func(n int) any { return []string{"dbo", "Sales"}[n] }}})
	Define(c, View[*world, statistic]{Name: "sys.stats", Key: "object_id",
		Rows: func(w *world, call Call, emit func(statistic)) error {
			return w.eachTable(call, func(n int) {
				for i := range n % 3 {
					emit(statistic{n, i + 1})
				}
			})
		},
		Columns: Columns[statistic]{
			"object_id": func(s statistic) any { return s.table }, "stats_id": func(s statistic) any { return s.id },
		}})
	Define(c, View[*world, int64]{Name: "sys.dm_db_stats_properties",
		Rows: func(_ *world, call Call, emit func(int64)) error {
			if call.Args[1] == int64(1) {
				emit(call.Args[0].(int64) * 3e9)
			}
			return nil
		},
		Columns: Columns[int64]{"rows": func(n int64) any { return n }}})
	Define(c, View[*world, int]{Name: "sys.dm_db_index_physical_stats",
		Rows:    func(w *world, call Call, emit func(int)) error { emit(2); return w.measure(call) },
		Columns: Columns[int]{"object_id": id}})
	Define(c, View[*world, int]{Name: "msdb.dbo.backupset", Rows: (*world).eachTable, Columns: Columns[int]{
		"backup_set_id": id, "first_lsn": func(n int) any { return lsn(n) }, "last_lsn": func(n int) any { return lsn(n + 1) },
		"database_name": func(n int) any { return fmt.Sprint("TABLE", n) }, "backup_size": Const[int](int64(5e12)),
		"family_guid": Const[int](uuid.UUID{1}), "database_guid": Const[int](uuid.Nil),
	}})
	c.Func(Func[*world]{Name: "@@SPID", Type: "smallint", Call: func(*world, []any) (any, error) { return 51, nil }})
	c.Func(Func[*world]{Name: "SERVERPROPERTY", Type: "sql_variant", MinArgs: 1, MaxArgs: 1,
		Call: func(_ *world, args []any) (any, error) { return map[any]any{"Major": "16"}[args[0]], nil }})
	return c
}()

func testEnv() Env {
	return Env{Version: 2019, Database: "app", Variables: Variables{"@p1": {Type: bigIntType, Value: int64(2)}}}
}

func run(w *world, env Env, sql string) (Result, error) {
	c := tsql.NewCursor(sql)
	q := ParseSelect(c)
	if !c.Done() {
		c.Unexpected()
	}
	if c.Err() != nil {
		return Result{}, c.Err()
	}
	return testCatalog.Run(context.Background(), w, q, env)
}

func TestAnswers(t *testing.T) {
	for sql, want := range map[string]string{
		`SELECT 1, -7/2, 7%4, 1.5*2, N'é', 0x01, NULL, @@SPID, @p1+1`:                                                         "[[1 -3 3 3 é [1] <nil> 51 3]]",
		`SELECT CAST(SERVERPROPERTY('Major') AS int), CONVERT(bit, SERVERPROPERTY('x'))`:                                      "[[16 <nil>]]",
		`SELECT ISNULL(CAST(NULL AS varchar(2)), 'abc'), COALESCE(NULL, 1, 2.5), NULLIF(1, 1)`:                                "[[ab 1 <nil>]]",
		`SELECT QUOTENAME('a]b'), LEN('ab '), UPPER('a'), IIF(1 > 2, 1, 0), CASE 2 WHEN 2 THEN 5 END`:                         "[[[a]]b] 2 A 0 5]]",
		`SELECT name, type, is_ms_shipped FROM sys.tables WHERE name = 'TABLE1 ' AND type = 'U'`:                              "[[Table1 U  true]]",
		`SELECT TOP (@p1) object_id AS n FROM app.sys.tables WITH (NOLOCK) ORDER BY n DESC`:                                   "[[20] [19]]",
		`SELECT object_id FROM sys.tables WHERE object_id = 1 OR object_id = 3 OR name = 'table3'`:                            "[[1] [3]]",
		`SELECT object_id FROM sys.tables WHERE name LIKE 't%[^0-8]' AND name NOT LIKE '%1_'`:                                 "[[9]]",
		`SELECT object_id FROM sys.tables WHERE name IN ('table2', 'x') AND object_id BETWEEN 1 AND 2`:                        "[[2]]",
		`SELECT DISTINCT schema_id FROM sys.tables ORDER BY 1`:                                                                "[[0] [1]]",
		`SELECT COUNT(*), MAX(name), SUM(object_id) FROM sys.tables WHERE object_id = NULL`:                                   "[[0 <nil> <nil>]]",
		`SELECT object_id % 2, COUNT_BIG(*) FROM sys.stats GROUP BY object_id % 2 HAVING COUNT(*) > 1 ORDER BY 1`:             "[[0 11] [1 10]]",
		`SELECT create_date, DATEDIFF(day, create_date, DATEADD(second, 1, create_date)) FROM sys.tables WHERE object_id = 1`: "[[2026-03-01 23:59:59.003333 +0000 UTC 1]]",
		`SELECT c.name, t.object_id, s.stats_id, p.rows FROM sys.tables t JOIN sys.schemas c ON c.schema_id = t.schema_id
		 LEFT JOIN sys.stats s ON s.object_id = t.object_id OUTER APPLY sys.dm_db_stats_properties(s.object_id, s.stats_id) p
		 WHERE t.object_id IN (2, 3)`: "[[dbo 2 1 6000000000] [dbo 2 2 <nil>] [Sales 3 <nil> <nil>]]",
		`SELECT t.name, d.n FROM sys.tables t JOIN (SELECT object_id, COUNT(*) n FROM sys.stats GROUP BY object_id) d
		 ON d.object_id = t.object_id WHERE t.object_id < 4`: "[[Table1 1] [Table2 2]]",
		`SELECT object_id, (SELECT MAX(stats_id) FROM sys.stats s WHERE s.object_id = t.object_id) FROM sys.tables t
		 WHERE object_id < 4 AND EXISTS (SELECT * FROM sys.stats s WHERE s.object_id = t.object_id)
		 AND schema_id IN (SELECT schema_id FROM sys.schemas WHERE name = 'dbo')`: "[[2 2]]",
		`SELECT b.first_lsn, b.backup_size, b.family_guid, b.database_guid FROM sys.tables t
		 JOIN msdb.dbo.backupset b ON b.database_name = t.name WHERE t.object_id = 7`: "[[1180591620717411303431 5000000000000 01000000-0000-0000-0000-000000000000 <nil>]]",
		`SELECT b.backup_set_id, CAST(a.last_lsn AS varchar(25)) FROM msdb..backupset a JOIN msdb.dbo.backupset b ON b.first_lsn = a.last_lsn
		 WHERE a.first_lsn = 1180591620717411303425 AND a.first_lsn > 0`: "[[2 1180591620717411303426]]",
	} {
		result, err := run(&world{tables: 20}, testEnv(), sql)
		if got := fmt.Sprint(result.Rows); err != nil || got != want {
			t.Errorf("%s\n got %s, %v\nwant %s", sql, got, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const unsupported = tsql.NumberUnsupported
	for sql, number := range map[string]int{
		`SELECT name FROM sys.table_list`:                          208,
		`SELECT name FROM tables`:                                  208,
		`SELECT nme FROM sys.tables`:                               207,
		`SELECT "text" FROM sys.tables`:                            207,
		`SELECT ledger_type FROM sys.tables`:                       207,
		`SELECT x.name FROM sys.tables`:                            4104,
		`SELECT name FROM sys.tables CROSS JOIN sys.schemas`:       209,
		`SELECT name FROM sys.tables t LIMIT 1`:                    102,
		`SELECT name, COUNT(*) FROM sys.tables`:                    8120,
		`SELECT name FROM sys.tables GROUP BY schema_id`:           8120,
		`SELECT 1 FROM sys.tables WHERE COUNT(*) > 1`:              147,
		`SELECT MAX(is_ms_shipped) FROM sys.tables`:                8117,
		`SELECT SUM(object_id + 2000000000) FROM sys.tables`:       8115,
		`SELECT object_id * 2000000000 FROM sys.tables`:            8115,
		`SELECT CAST(first_lsn AS bigint) FROM msdb.dbo.backupset`: 8115,
		`SELECT 1 FROM sys.tables WHERE is_ms_shipped`:             4145,
		`SELECT (1 = 1)`:                                           102,
		`SELECT 1 FROM sys.tables WHERE name = 1`:                  245,
		`SELECT 1/0`:                           8134,
		`SELECT @p2`:                           137,
		`SELECT IFNULL(1, 2)`:                  195,
		`SELECT (SELECT name FROM sys.tables)`: 512,
		`SELECT DISTINCT name FROM sys.tables ORDER BY object_id`:                         145,
		`SELECT 1 FROM (SELECT name FROM sys.tables ORDER BY 1) d`:                        1033,
		`SELECT 1 FROM (SELECT COUNT(*) FROM sys.tables) d`:                               8155,
		`SELECT DATEDIFF(second, '19000101', '20270101')`:                                 535,
		`SELECT 1 FROM sys.dm_db_stats_properties(1)`:                                     313,
		`SELECT name + '.x' FROM sys.tables`:                                              unsupported,
		`SELECT last_lsn - first_lsn FROM msdb.dbo.backupset`:                             unsupported,
		`SELECT SERVERPROPERTY('Major')`:                                                  unsupported,
		`SELECT is_replicated FROM sys.tables`:                                            unsupported,
		`SELECT name FROM sys.views`:                                                      unsupported,
		`SELECT * FROM sys.tables`:                                                        unsupported,
		`SELECT 1 UNION SELECT 2`:                                                         unsupported,
		`SELECT 1 FROM sys.stats s CROSS JOIN sys.dm_db_stats_properties(s.object_id, 1)`: 4104,
	} {
		_, err := run(&world{tables: 3}, testEnv(), sql)
		if all := tsql.All(err); len(all) != 1 || all[0].Number != number {
			t.Errorf("%s: got %v, want error %d", sql, err, number)
		}
	}
}

func TestColumnsHaveTheirDocumentedTypes(t *testing.T) {
	result, err := run(&world{}, testEnv(), `SELECT database_name, first_lsn AS l, backup_set_id + @p1 FROM msdb.dbo.backupset`)
	want := "[{database_name nvarchar(128)} {l numeric(25,0)} { bigint}]"
	if got := fmt.Sprint(result.Columns); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestCaseSensitiveDatabase(t *testing.T) {
	env := testEnv()
	env.CaseSensitive = true
	result, err := run(&world{tables: 20}, env, `SELECT object_id FROM sys.tables WHERE name IN ('table1', 'Table2')`)
	if got := fmt.Sprint(result.Rows); err != nil || got != "[[2]]" {
		t.Errorf("got %s, %v", got, err)
	}
	for _, sql := range []string{`SELECT NAME FROM sys.tables`, `SELECT name FROM SYS.TABLES`} {
		if _, err := run(&world{}, env, sql); err == nil {
			t.Errorf("%s was accepted", sql)
		}
	}
}

func TestAssignmentsAndConditions(t *testing.T) {
	env, w := testEnv(), &world{tables: 3}
	if _, err := run(w, env, `SELECT @P1 = object_id FROM sys.tables ORDER BY object_id`); err != nil {
		t.Fatal(err)
	}
	result, err := testCatalog.Run(t.Context(), w, ParseCondition(tsql.NewCursor(`@p1 = 3 KILL 51`)), env)
	if err != nil || result.Rows[0][0] != true {
		t.Errorf("got %v, %v", result.Rows, err)
	}
}

func TestSlowFunctionsRunOnceAndSideBySide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		w := &world{tables: 20, measure: func(Call) error { time.Sleep(time.Minute); return nil }}
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				result, err := run(w, testEnv(), `SELECT t.name FROM sys.tables t
					JOIN sys.dm_db_index_physical_stats(5, NULL, NULL, DEFAULT, 'LIMITED') p ON p.object_id = t.object_id`)
				if got := fmt.Sprint(result.Rows); err != nil || got != "[[Table2]]" {
					t.Errorf("got %s, %v", got, err)
				}
			})
		}
		group.Wait()
		if took := time.Since(start); took != time.Minute {
			t.Errorf("took %v", took)
		}
	})
}

func TestAFunctionsErrorComesBackUnchanged(t *testing.T) {
	cause := errors.New("cancelled")
	w := &world{measure: func(Call) error { return cause }}
	if _, err := run(w, testEnv(), `SELECT 1 FROM sys.dm_db_index_physical_stats(5, 1, 1, 1, NULL)`); !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkQueries(b *testing.B) {
	for name, sql := range map[string]string{
		"constant": `SELECT 1`,
		"100000 tables": `SELECT c.name, t.name, s.stats_id, p.rows, d.n FROM sys.tables t JOIN sys.schemas c ON c.schema_id = t.schema_id
			JOIN sys.stats s ON s.object_id = t.object_id OUTER APPLY sys.dm_db_stats_properties(s.object_id, s.stats_id) p
			LEFT JOIN (SELECT object_id, COUNT(*) n FROM sys.stats GROUP BY object_id) d ON d.object_id = t.object_id
			WHERE t.is_ms_shipped = 0`,
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := run(&world{tables: 100_000}, testEnv(), sql); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
