package simulator

import (
	"cmp"
	"time"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/machine"
	"github.com/maintd/maintd/simulator/tsql"
)

// keyedDatabases lists those that a view keyed by database_id is asked for.
func (s *Server) keyedDatabases(call catalog.Call) []*database {
	if !call.Keyed {
		return s.databases
	}
	if db := s.databaseByID(int(call.Key)); db != nil {
		return []*database{db}
	}
	return nil
}

func defineRecoveryStatus() {
	columns := withContainers(fileColumns(), false)
	columns["database_id"] = func(f databaseFile) any { return f.db.id }
	for name, read := range map[string]func(*backupSet) any{
		"differential_base_lsn": checkpointOf, "differential_base_guid": idOf, "differential_base_time": func(set *backupSet) any { return set.started },
	} {
		columns[name] = func(f databaseFile) any { return when(!f.isLog(), ofBase(f.db.log.base, read)) }
	}
	view("sys.master_files", "database_id", func(r *request, call catalog.Call, emit func(databaseFile)) error {
		if r.server.spec.Edition == estate.AzureDatabase {
			return tsql.Errorf(208, 16, "Invalid object name 'sys.master_files'.")
		}
		for _, db := range r.server.keyedDatabases(call) {
			for _, f := range r.server.listedFiles(db) {
				if r.server.may("VIEW ANY DEFINITION") {
					emit(f)
				}
			}
		}
		return nil
	}, columns)

	started := func(read func(*database) any) func(*database) any {
		return func(db *database) any { return when(db.State != estate.Offline, read(db)) }
	}
	view("sys.database_recovery_status", "database_id", func(r *request, call catalog.Call, emit func(*database)) error {
		for _, db := range r.server.keyedDatabases(call) {
			emit(db)
		}
		return nil
	}, catalog.Columns[*database]{
		"database_id":              func(db *database) any { return db.id },
		"database_guid":            started(func(db *database) any { return db.guid }),
		"family_guid":              started(func(db *database) any { return db.log.family }),
		"last_log_backup_lsn":      started(func(db *database) any { return lsnOrNull(db.log.start) }),
		"recovery_fork_guid":       started(func(db *database) any { return db.log.last }),
		"first_recovery_fork_guid": started(func(db *database) any { return db.log.first }),
		"fork_point_lsn":           started(func(db *database) any { return lsnOrNull(db.log.point) }),
	})

	type row struct {
		*database
		secondary bool
	}
	view("sys.dm_db_log_stats", "", func(r *request, call catalog.Call, emit func(row)) error {
		if !r.server.since(5026, 0) {
			return tsql.Errorf(208, 16, "Invalid object name 'sys.dm_db_log_stats'.")
		}
		if db := r.server.databaseByID(intArg(call.Args, 0)); db != nil && db.State == estate.Online {
			emit(row{db, r.server.secondary(db)})
		}
		return r.needsServerState()
	}, catalog.Columns[row]{
		"database_id":     func(d row) any { return d.id },
		"log_backup_time": func(d row) any { return cmp.Or(d.log.lastLogBackup, time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC)) },
		"log_since_last_log_backup_mb": func(d row) any {
			return when(!d.secondary, machine.Megabytes(d.unsavedLogPages()))
		},
	})
}
