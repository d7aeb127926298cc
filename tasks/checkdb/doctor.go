package checkdb

import (
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// Permissions lists what the login needs.
func (t *Task) Permissions(_ sqlserver.Server, db tasks.Database) []tasks.Permission {
	if !t.takes(db) {
		return nil
	}
	return []tasks.Permission{{Name: "db_owner", Role: true, Database: db.Name, Why: "to run DBCC checks"}}
}

// Protects does not count a job that leaves the tables' pages, or some tables, unread.
func (t *Task) Protects(_ sqlserver.Server, db tasks.Database) tasks.Protection {
	everyTable := (t.does(oneTable) || t.does(oneFilegroup)) && len(t.tables.Wanted())+len(t.filegroups.Wanted()) == 0
	if t.takes(db) && (t.does(wholeDatabase) || everyTable) {
		return tasks.IntegrityCheck
	}
	return ""
}

// AgeLimit is the one for integrity checks.
func (t *Task) AgeLimit(server tasks.MaxAge) tasks.MaxAge { return tasks.MaxAge{Check: server.Check} }

// takes applies the option updateability.
func (t *Task) takes(db tasks.Database) bool {
	// Being closed makes it neither read-only nor writable.
	db.State = "online"
	db.SingleUser = false
	return t.Updateability == "all" || (t.Updateability == "read-only") == (db.Unwritable() != "")
}
