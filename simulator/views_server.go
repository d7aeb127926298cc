package simulator

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tsql"
)

func init() {
	defineDatabases()
	defineSettings()
	defineSessions()
	defineGroups()
}

// guid is the same on every server for the same names.
func guid(names ...string) uuid.UUID {
	return uuid.NewSHA1(uuid.Nil, []byte(strings.Join(names, "\x00")))
}

func (db *database) collation() string {
	return map[bool]string{false: "SQL_Latin1_General_CP1_CI_AS", true: "SQL_Latin1_General_CP1_CS_AS"}[db.CaseSensitive]
}

func defineDatabases() {
	type row struct {
		*database
		server *Server
	}
	states := []string{estate.Online, estate.Restoring, estate.Recovering, "recovery_pending", estate.Suspect, estate.Emergency, estate.Offline}
	view("sys.databases", "database_id", func(r *request, call catalog.Call, emit func(row)) error {
		for _, db := range r.server.databases {
			// In a database of Azure SQL Database, only it and master are seen.
			seen := r.server.spec.Edition != estate.AzureDatabase || r.db.id == 1 || db.id == 1 || db == r.db
			if !r.server.may("VIEW ANY DATABASE") {
				seen = db.id <= 2 || db == r.db || db.owned
			}
			if listener := r.server.spec.ThroughListener; listener != "" {
				seen = seen && (db.Group == listener || db.Name == "tempdb")
			}
			if seen && (!call.Keyed || call.Key == int64(db.id)) {
				emit(row{db, r.server})
			}
		}
		return nil
	}, catalog.Columns[row]{
		"name":        func(d row) any { return d.Name },
		"database_id": func(d row) any { return d.id },
		"create_date": func(d row) any {
			if d.server.madeAtStart(d.database) {
				return d.server.started
			}
			return created
		},
		"service_broker_guid": func(d row) any {
			if d.server.madeAtStart(d.database) {
				return d.server.boot
			}
			return d.log.family
		},
		"collation_name":   func(d row) any { return when(d.State == estate.Online, d.collation()) },
		"user_access":      func(d row) any { return count(d.SingleUser) },
		"is_read_only":     func(d row) any { return d.ReadOnly || d.Standby || d.SnapshotOf != "" },
		"is_auto_close_on": func(d row) any { return d.AutoClose },
		"is_in_standby":    func(d row) any { return d.Standby },
		"is_encrypted":     func(d row) any { return d.EncryptedBy != "" },
		"state":            func(d row) any { return slices.Index(states, d.State) },
		"state_desc":       func(d row) any { return strings.ToUpper(d.State) },
		"recovery_model": func(d row) any {
			return 1 + slices.Index([]string{estate.Full, estate.BulkLogged, estate.Simple}, d.Recovery)
		},
		"recovery_model_desc": func(d row) any { return strings.ToUpper(d.Recovery) },
		"is_distributor":      func(d row) any { return d.IsDistributor() },
		"replica_id": func(d row) any {
			return when(d.Group != "" && d.server.spec.ThroughListener == "", guid(d.Group, d.server.name()))
		},
		"group_database_id": func(d row) any {
			if group := d.server.group(d.database); group != nil {
				return guid(group.Origin(), "", d.Name)
			}
			return nil
		},
		"source_database_id": func(d row) any {
			if source := d.server.database(d.SnapshotOf); source != nil {
				return source.id
			}
			return nil
		},
	})
}

func defineSettings() {
	type setting struct {
		name  string
		value int
	}
	name, value := func(s setting) any { return s.name }, func(s setting) any { return s.value }
	view("sys.configurations", "", func(r *request, _ catalog.Call, emit func(setting)) error {
		if r.server.spec.Edition == estate.AzureDatabase { // where it is not documented
			return tsql.Errorf(208, 16, "Invalid object name 'sys.configurations'.")
		}
		emit(setting{"max degree of parallelism", r.server.spec.MaxDOP})
		emit(setting{"backup compression default", 0})
		emit(setting{"backup checksum default", 0})
		return nil
	}, catalog.Columns[setting]{"name": name, "value": value, "value_in_use": value})
	databaseView("sys.database_scoped_configurations", "", func(r *request, db *database, _ catalog.Call, emit func(setting)) error {
		if emit(setting{"MAXDOP", db.MaxDOP}); r.server.year() >= 2022 {
			emit(setting{"PAUSED_RESUMABLE_INDEX_ABORT_DURATION_MINUTES", max(cmp.Or(db.PausedAbortMinutes, 1440), 0)})
		}
		return nil
	}, catalog.Columns[setting]{"name": name, "value": value})

	server := func(r *request, _ catalog.Call, emit func(*Server)) error {
		emit(r.server)
		return r.needsServerState()
	}
	cores := func(s *Server) any {
		if s.spec.Edition == estate.AzureDatabase {
			return 128 // the host's
		}
		return s.spec.Cores
	}
	view("sys.dm_os_sys_info", "", server, catalog.Columns[*Server]{
		"cpu_count":            cores,
		"scheduler_count":      cores,
		"sqlserver_start_time": func(s *Server) any { return s.started },
	})
	view("sys.dm_os_host_info", "", server, catalog.Columns[*Server]{
		"host_platform": func(s *Server) any { return map[bool]string{false: "Windows", true: "Linux"}[s.spec.Linux] },
	})
}

// reaches is false across the databases of Azure SQL Database.
func (r *request) reaches(other *session) bool {
	return r.server.spec.Edition != estate.AzureDatabase || other.db == r.db
}

// eachSession silently shows a login without VIEW SERVER STATE only itself.
func eachSession(r *request, call catalog.Call, emit func(*session)) error {
	others := r.server.may("VIEW SERVER STATE")
	if r.server.spec.Edition == estate.AzureDatabase {
		others = r.server.may("VIEW DATABASE STATE") && !r.inAzureMaster()
	}
	for id, se := range r.server.sessions {
		if (!call.Keyed || call.Key == int64(id)) && (se == r.session || others && r.reaches(se)) {
			emit(se)
		}
	}
	return nil
}

func defineSessions() {
	id := func(se *session) any { return se.id }
	view("sys.dm_exec_sessions", "session_id", eachSession, catalog.Columns[*session]{
		"session_id":      id,
		"login_time":      func(se *session) any { return se.loginTime },
		"login_name":      func(se *session) any { return se.login.User },
		"host_name":       func(se *session) any { return se.login.Host },
		"host_process_id": func(se *session) any { return se.login.ProcessID },
		"program_name":    func(se *session) any { return se.login.Program },
		"context_info":    func(se *session) any { return append([]byte{}, se.contextInfo...) },
		"is_user_process": catalog.Const[*session](true),
		"database_id":     func(se *session) any { return se.db.id },
		"lock_timeout":    func(se *session) any { return se.lockTimeout },
		"contained_availability_group_id": func(se *session) any {
			return when(se.server.spec.ThroughListener != "", guid(se.server.spec.ThroughListener))
		},
	})
	view("sys.dm_exec_requests", "session_id", func(r *request, call catalog.Call, emit func(*session)) error {
		return eachSession(r, call, func(se *session) {
			if se.request != nil {
				emit(se)
			}
		})
	}, catalog.Columns[*session]{
		"session_id":  id,
		"start_time":  func(se *session) any { return se.request.started },
		"database_id": func(se *session) any { return se.db.id },
		"command": func(se *session) any {
			if se.alive.Err() != nil {
				return "KILLED/ROLLBACK"
			}
			return se.request.statement.command
		},
		"percent_complete": func(se *session) any {
			if se.request.percent == nil {
				return 0.0
			}
			return se.request.percent()
		},
	})
	view("sys.dm_os_waiting_tasks", "", func(r *request, _ catalog.Call, emit func(lockWait)) error {
		for _, w := range r.server.lockWaits() {
			if r.reaches(w.session) {
				emit(w)
			}
		}
		if r.db.Pooled && !r.server.may("##MS_ServerStateReader##") {
			return tsql.Errorf(300, 14, "VIEW SERVER PERFORMANCE STATE permission was denied on object 'server', database 'master'.")
		}
		return r.needsServerState()
	}, catalog.Columns[lockWait]{
		"session_id":          func(w lockWait) any { return w.session.id },
		"blocking_session_id": func(w lockWait) any { return w.blocker },
		"wait_duration_ms":    func(w lockWait) any { return w.milliseconds },
		"wait_type": func(w lockWait) any {
			return "LCK_M_" + string(w.mode) + map[bool]string{true: "_LOW_PRIORITY"}[w.polite]
		},
	})
}

// replicaRow is a group, one of its replicas, or a database on one.
type replicaRow struct {
	group   estate.Group
	replica estate.Replica
	local   bool
	db      *database
	server  *Server
	// distributed is set if group is a distributed one, whose replicas are groups.
	distributed bool
}

// replicaRows lists the replicas of the server's groups, and of the distributed groups over them.
func (s *Server) replicaRows() (rows []replicaRow) {
	for _, group := range s.spec.Groups {
		for _, replica := range group.Replicas {
			rows = append(rows, replicaRow{group: group, replica: replica, local: replica.Name == s.name(), server: s})
		}
		if d := group.Distributed; d.Name != "" {
			for _, side := range []string{d.Primary, d.Secondary} {
				rows = append(rows, replicaRow{group: estate.Group{Name: d.Name, Primary: d.Primary}, replica: estate.Replica{Name: side},
					local: side == group.Name, server: s, distributed: true})
			}
		}
	}
	return rows
}

func (p replicaRow) primary() bool { return p.group.Primary == p.replica.Name }

func defineGroups() {
	// The catalog hides its rows without permission; the states refuse, and show other replicas only on the primary.
	replicas := func(states bool, each func(r *request, row replicaRow, emit func(replicaRow))) func(*request, catalog.Call, func(replicaRow)) error {
		return func(r *request, _ catalog.Call, emit func(replicaRow)) error {
			s := r.server
			for _, row := range s.replicaRows() {
				if states && (row.local || row.group.Primary == s.name()) || !states && s.may("VIEW ANY DEFINITION") {
					each(r, row, emit)
				}
			}
			if states {
				return s.needs("VIEW SERVER STATE")
			}
			return nil
		}
	}
	all := func(_ *request, row replicaRow, emit func(replicaRow)) { emit(row) }
	groupID := func(p replicaRow) any { return guid(p.group.Name) }
	replicaID := func(p replicaRow) any { return guid(p.group.Name, p.replica.Name) }
	local := func(p replicaRow) any { return p.local }

	view("sys.availability_groups", "", replicas(false, func(_ *request, row replicaRow, emit func(replicaRow)) {
		if row.local {
			emit(row)
		}
	}), catalog.Columns[replicaRow]{
		"group_id":       groupID,
		"name":           func(p replicaRow) any { return p.group.Name },
		"is_distributed": func(p replicaRow) any { return p.distributed },
		"is_contained":   func(p replicaRow) any { return p.group.Contained },
		"automated_backup_preference": func(p replicaRow) any {
			return slices.Index([]string{"primary", "secondary_only", "secondary", "none"}, cmp.Or(p.group.BackupPreference, "secondary"))
		},
	})
	view("sys.availability_replicas", "", replicas(false, all), catalog.Columns[replicaRow]{
		"group_id": groupID, "replica_id": replicaID,
		"replica_server_name":              func(p replicaRow) any { return p.replica.Name },
		"backup_priority":                  func(p replicaRow) any { return cmp.Or(p.replica.BackupPriority, 50) },
		"availability_mode":                catalog.Const[replicaRow](1),
		"secondary_role_allow_connections": func(p replicaRow) any { return 2 * count(p.replica.Readable) },
	})
	view("sys.dm_hadr_availability_replica_states", "", replicas(true, all), catalog.Columns[replicaRow]{
		"group_id": groupID, "replica_id": replicaID, "is_local": local,
		"role":            func(p replicaRow) any { return count(p.group.Primary != "") * (2 - count(p.primary())) },
		"connected_state": func(p replicaRow) any { return count(!p.replica.Disconnected) },
	})
	view("sys.dm_hadr_database_replica_states", "", replicas(true, func(r *request, row replicaRow, emit func(replicaRow)) {
		for _, row.db = range r.server.databases {
			if row.db.Group == row.group.Name {
				emit(row)
			}
		}
	}), catalog.Columns[replicaRow]{
		"group_id": groupID, "replica_id": replicaID, "is_local": local,
		"database_id":           func(p replicaRow) any { return p.db.id },
		"is_primary_replica":    func(p replicaRow) any { return p.primary() },
		"synchronization_state": func(p replicaRow) any { return 2 * count(!p.replica.Disconnected) },
		"log_send_queue_size":   func(p replicaRow) any { return when(!p.primary(), p.replica.SendQueueKB) },
		"redo_queue_size":       func(p replicaRow) any { return when(!p.primary(), p.replica.RedoQueueKB) },
		"last_commit_lsn": func(p replicaRow) any {
			return when(p.local, p.server.ofLastCommit(p.db, func(c commit) any { return c.lsn }))
		},
		"last_commit_time": func(p replicaRow) any {
			return when(p.local, p.server.ofLastCommit(p.db, func(c commit) any { return c.at }))
		},
	})
}
