package simtest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/maintd/maintd/internal/simulator"
)

// Open connects with the bare driver, until the test ends. A nil dialer uses the network.
func Open(t testing.TB, dsn string, dialer mssql.Dialer) *sql.DB {
	t.Helper()
	connector, err := mssql.NewConnector(dsn)
	if err != nil {
		t.Fatal("the DSN cannot be read") // the driver's error may quote the password
	}
	connector.Dialer = dialer
	db := sql.OpenDB(connector)
	t.Cleanup(func() { db.Close() })
	return db
}

// targetPages is the size of a target's tables, roughly so on a real server.
const targetPages = 2000

// Target makes a database for a test that needs no faults and no simulated
// time: on the server in MAINTD_TEST_DSN if that is set, and else on a
// simulator. It is in full recovery and has no backup. Its tables, in dbo, have
// a fragmented clustered index with modified statistics.
func Target(t testing.TB, tables ...string) (dsn, database string) {
	t.Helper()
	database = "maintd_test_" + rand.Text()[:10]
	batches := fixture(database, tables)
	if dsn = os.Getenv("MAINTD_TEST_DSN"); dsn == "" {
		e := Shop(slices.Repeat([]int64{targetPages}, len(tables))...)
		e.Databases[0].Name = database
		for i, name := range tables {
			e.Databases[0].Tables[i].Name = name
		}
		for _, batch := range append(batches, dropFixture(database)) {
			keepShape(batch)
		}
		return Listen(t, e, simulator.Options{Speed: 1000}).DSN(), database
	}
	db := Open(t, dsn, nil)
	db.SetMaxIdleConns(0)
	for i, batch := range batches {
		if _, err := db.ExecContext(t.Context(), batch); err != nil {
			t.Fatalf("%s: %v", batch, err)
		}
		if i == 0 { // the database is this test's own from here on
			t.Cleanup(func() {
				if _, err := db.ExecContext(context.Background(), dropFixture(database)); err != nil {
					t.Error(err)
				}
			})
		}
	}
	return dsn, database
}

func fixture(database string, tables []string) []string {
	batches := []string{
		"CREATE DATABASE " + database,
		fmt.Sprintf("ALTER DATABASE %[1]s SET RECOVERY FULL; ALTER DATABASE %[1]s SET AUTO_UPDATE_STATISTICS OFF, AUTO_CREATE_STATISTICS OFF", database),
	}
	// Eight rows fill a page, so each odd row goes between two even ones and splits it.
	const fill = `INSERT %[1]s (id, filler) SELECT TOP (%[2]d) 2 * ROW_NUMBER() OVER (ORDER BY (SELECT NULL)) + %[3]d, 'x'
FROM sys.all_columns AS a CROSS JOIN sys.all_columns AS b;`
	for _, name := range tables {
		name = "dbo.[" + strings.ReplaceAll(name, "]", "]]") + "]"
		use := "USE " + database + "; "
		batches = append(batches,
			use+"CREATE TABLE "+name+" (id int NOT NULL PRIMARY KEY CLUSTERED, filler char(950) NOT NULL);",
			use+fmt.Sprintf(fill, name, 4*targetPages, 0),
			use+"UPDATE STATISTICS "+name+" WITH FULLSCAN;",
			use+fmt.Sprintf(fill, name, 4*targetPages, 1))
	}
	return batches
}

func dropFixture(database string) string {
	return fmt.Sprintf("ALTER DATABASE %[1]s SET SINGLE_USER WITH ROLLBACK IMMEDIATE; DROP DATABASE %[1]s;", database)
}
