package catalog

import "github.com/maintd/maintd/tasks"

// ToRead lists the permissions that Read needs.
func ToRead(db tasks.Database) []tasks.Permission {
	return []tasks.Permission{
		{Name: "VIEW DEFINITION", Database: db.Name, Why: "to see every table"},
		{Name: "VIEW DATABASE STATE", Database: db.Name, Why: "to read the tables' sizes"},
	}
}

// ToMaintain lists the permissions for work on a database's indexes and statistics.
func ToMaintain(db tasks.Database) []tasks.Permission {
	if db.Unwritable() != "" {
		return nil
	}
	return append(ToRead(db), tasks.Permission{Name: "db_ddladmin", Role: true, Database: db.Name,
		Or: []string{"ALTER", "SELECT"}, Why: "to maintain indexes and statistics"})
}
