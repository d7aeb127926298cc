package simtest

import (
	"database/sql"
	"testing"

	mssql "github.com/microsoft/go-mssqldb"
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
