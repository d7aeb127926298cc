package simulator

import (
	"cmp"
	"crypto/sha1"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
)

func init() {
	defineBackupHistory()
	defineRecoveryStatus()
	defineKeys()
	function("sys.fn_hadr_backup_is_preferred_replica", "bit", 1, 1, func(r *request, args []any) any {
		db := r.server.database(textArg(args, 0))
		return db == nil || db.Group == "" || preferredReplica(r.server.group(db)) == r.server.name()
	})
	view("sys.dm_hadr_cluster", "", func(r *request, _ catalog.Call, emit func(*Server)) error {
		if len(r.server.spec.Groups) > 0 {
			emit(r.server)
		}
		return r.needsServerState()
	}, catalog.Columns[*Server]{"cluster_name": catalog.Const[*Server]("CLUSTER")})
}

// preferredReplica is empty if the group wants a secondary, and has none.
func preferredReplica(g *estate.Group) string {
	candidates := slices.DeleteFunc(slices.Clone(g.Replicas), func(r estate.Replica) bool {
		return r.Disconnected || r.Name == g.Primary && g.BackupPreference != "none"
	})
	switch {
	case g.BackupPreference == "primary", len(candidates) == 0 && g.BackupPreference != "secondary_only":
		return g.Primary
	case len(candidates) == 0:
		return ""
	}
	return slices.MinFunc(candidates, func(a, b estate.Replica) int {
		return cmp.Or(cmp.Or(b.BackupPriority, 50)-cmp.Or(a.BackupPriority, 50), strings.Compare(a.Name, b.Name))
	}).Name
}

// backupHistory is what one server's msdb knows.
type backupHistory struct {
	// sets and media are indexed by their ids - 1. A pruned set is nil.
	sets     []*backupSet
	media    []*mediaSet
	mediaIDs map[*mediaSet]int
	// deadlocks is set while each new row meets another session in a deadlock.
	deadlocks bool
}

func (s *Server) recordBackup(set *backupSet) {
	h := &s.history
	if h.mediaIDs[set.media] == 0 {
		if h.media = append(h.media, set.media); h.mediaIDs == nil {
			h.mediaIDs = map[*mediaSet]int{}
		}
		h.mediaIDs[set.media] = len(h.media)
	} else if slices.Contains(h.sets, set) {
		return
	}
	h.sets = append(h.sets, set)
}

// PruneBackupHistory has msdb forget the backups that finished before a time, as sp_delete_backuphistory does.
func (s *Server) PruneBackupHistory(before time.Time) {
	s.forgetBackups(func(set *backupSet) bool { return set.finished.Before(before) })
}

// RewindBackupHistory has msdb forget the backups that finished after a time, as restoring msdb does.
func (s *Server) RewindBackupHistory(to time.Time) {
	s.forgetBackups(func(set *backupSet) bool { return set.finished.After(to) })
}

func (s *Server) forgetBackups(chosen func(*backupSet) bool) {
	s.locked(func() {
		for i, set := range s.history.sets {
			if set != nil && chosen(set) {
				s.history.sets[i] = nil
			}
		}
	})
}

// msdbView defines one of msdb's tables from a list whose positions are its key.
func msdbView[T comparable, R any](name, key string, list func(*Server) []T, rows func(s *Server, id int, item T, emit func(R)), columns catalog.Columns[R]) {
	view("msdb.dbo."+name, key, func(r *request, call catalog.Call, emit func(R)) error {
		if _, err := r.open("msdb"); err != nil {
			return err
		}
		if strings.HasPrefix(name, "backup") {
			if err := r.lockHistoryToRead(); err != nil {
				return err
			}
		}
		items := list(r.server)
		first, last := 1, len(items)
		if call.Keyed {
			first, last = max(first, int(call.Key)), min(last, int(call.Key))
		}
		for id := first; id <= last; id++ {
			if items[id-1] != *new(T) {
				rows(r.server, id, items[id-1], emit)
			}
		}
		return nil
	}, columns)
}

// lsnOrNull keeps a nil pointer out of an interface.
func lsnOrNull(lsn *big.Int) any { return when(lsn != nil, lsn) }

// ofBase reads from a differential base, or is NULL without one.
func ofBase(base *backupSet, read func(*backupSet) any) any {
	if base == nil {
		return nil
	}
	return read(base)
}

func checkpointOf(set *backupSet) any { return set.first }
func idOf(set *backupSet) any         { return set.id }

func defineBackupHistory() {
	sets := func(s *Server) []*backupSet { return s.history.sets }
	type row struct {
		*backupSet
		number, mediaID int
		file            backedUpFile
	}
	number := func(b row) any { return b.number }
	msdbView("backupset", "backup_set_id", sets, func(s *Server, id int, set *backupSet, emit func(row)) {
		emit(row{backupSet: set, number: id, mediaID: s.history.mediaIDs[set.media]})
	}, catalog.Columns[row]{
		"backup_set_id":          number,
		"backup_set_uuid":        func(b row) any { return b.id },
		"media_set_id":           func(b row) any { return b.mediaID },
		"position":               func(b row) any { return b.position },
		"first_family_number":    catalog.Const[row](1),
		"last_family_number":     func(b row) any { return len(b.mirrors[0]) },
		"name":                   func(b row) any { return when(b.name != "", b.name) },
		"description":            func(b row) any { return when(b.description != "", b.description) },
		"user_name":              catalog.Const[row](User),
		"software_major_version": func(b row) any { return b.major },
		"software_build_version": func(b row) any { return b.build },
		"time_zone":              func(b row) any { _, offset := b.started.Zone(); return offset / (15 * 60) },
		"type":                   func(b row) any { return b.kind },
		"server_name":            func(b row) any { return b.server },
		"database_name":          func(b row) any { return b.databaseName },
		"database_guid":          func(b row) any { return b.databaseID },
		"family_guid":            func(b row) any { return b.family },
		"recovery_model":         func(b row) any { return strings.ToUpper(strings.ReplaceAll(b.recovery, "_", "-")) },
		"backup_start_date":      func(b row) any { return b.started.Truncate(time.Second) },
		"backup_finish_date":     func(b row) any { return b.finished.Truncate(time.Second) },
		"backup_size":            func(b row) any { return b.bytes },
		"compressed_backup_size": func(b row) any { return b.written },

		"first_lsn":                func(b row) any { return b.first },
		"last_lsn":                 func(b row) any { return b.last },
		"checkpoint_lsn":           func(b row) any { return b.first },
		"database_backup_lsn":      func(b row) any { return cmp.Or[any](ofBase(b.base, checkpointOf), 0) },
		"differential_base_lsn":    func(b row) any { return when(b.kind == diffBackup, ofBase(b.base, checkpointOf)) },
		"differential_base_guid":   func(b row) any { return when(b.kind == diffBackup, ofBase(b.base, idOf)) },
		"first_recovery_fork_guid": func(b row) any { return b.forks.first },
		"last_recovery_fork_guid":  func(b row) any { return b.forks.last },
		"fork_point_lsn":           func(b row) any { return lsnOrNull(b.point) },
		"begins_log_chain":         func(b row) any { return b.beginsChain },

		"is_copy_only":            func(b row) any { return b.copyOnly },
		"is_snapshot":             func(b row) any { return b.vmSnapshot },
		"is_damaged":              func(b row) any { return b.damaged },
		"is_force_offline":        func(b row) any { return b.with["NORECOVERY"] },
		"has_backup_checksums":    func(b row) any { return b.with["CHECKSUM"] },
		"has_bulk_logged_data":    catalog.Const[row](false),
		"has_incomplete_metadata": catalog.Const[row](false),
		"key_algorithm":           func(b row) any { return when(b.cipher != "", strings.ToLower(b.cipher)) },
		"encryptor_thumbprint":    func(b row) any { return when(b.cipher != "", thumbprint(b.encryptor)) },
		"encryptor_type": func(b row) any {
			return when(b.cipher != "", encryptorTypes[b.byKey])
		},
	})
	msdbView("backupfile", "backup_set_id", sets, func(_ *Server, id int, set *backupSet, emit func(row)) {
		for _, f := range set.files {
			emit(row{number: id, file: f})
		}
	}, catalog.Columns[row]{
		"backup_set_id": number,
		"file_number":   func(b row) any { return b.file.id },
		"file_type":     func(b row) any { return map[bool]string{false: "D", true: "L"}[b.file.id == logFileID] },
		"file_size":     func(b row) any { return b.file.bytes },
		"logical_name":  func(b row) any { return b.file.logical },
		"physical_name": func(b row) any { return b.file.physical },
		"state":         catalog.Const[row](0),
	})
	defineMediaFamilies()
	msdbView("log_shipping_primary_databases", "", func(s *Server) []*database { return s.databases }, func(_ *Server, _ int, db *database, emit func(*database)) {
		if db.LogShipped {
			emit(db)
		}
	}, catalog.Columns[*database]{"primary_database": func(db *database) any { return db.Name }})
}

func defineMediaFamilies() {
	type row struct {
		device
		mediaID, mirror, family int
	}
	msdbView("backupmediafamily", "media_set_id", func(s *Server) []*mediaSet { return s.history.media }, func(_ *Server, id int, media *mediaSet, emit func(row)) {
		for mirror, devices := range media.mirrors {
			for i, d := range devices {
				emit(row{d, id, mirror, i + 1})
			}
		}
	}, catalog.Columns[row]{
		"media_set_id":           func(m row) any { return m.mediaID },
		"mirror":                 func(m row) any { return m.mirror },
		"family_sequence_number": func(m row) any { return m.family },
		"physical_device_name":   func(m row) any { return m.path },
		"device_type":            func(m row) any { return m.deviceType() },
	})
}

func (d device) deviceType() int {
	switch {
	case d.url:
		return 9
	case strings.HasPrefix(d.path, "{"): // a virtual device
		return 7
	}
	return 2
}

func thumbprint(name string) []byte {
	sum := sha1.Sum([]byte(strings.ToLower(name)))
	return sum[:]
}

func (s *Server) hasEncryptor(name string, key bool) bool {
	names := s.spec.Certificates
	if key {
		names = s.spec.AsymmetricKeys
	}
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
}

func defineKeys() {
	for name, list := range map[string]func(*Server) []string{
		"sys.certificates":    func(s *Server) []string { return s.spec.Certificates },
		"sys.asymmetric_keys": func(s *Server) []string { return s.spec.AsymmetricKeys },
	} {
		databaseView(name, "", func(r *request, db *database, _ catalog.Call, emit func(string)) error {
			for _, key := range list(r.server) {
				if db.Name == "master" && r.server.may("VIEW ANY DEFINITION") {
					emit(key)
				}
			}
			return nil
		}, catalog.Columns[string]{"name": func(key string) any { return key }, "thumbprint": func(key string) any { return thumbprint(key) }})
	}
	type encryptionKey struct {
		*database
		byKey bool
	}
	view("sys.dm_database_encryption_keys", "database_id", func(r *request, call catalog.Call, emit func(encryptionKey)) error {
		for _, db := range r.server.keyedDatabases(call) {
			if db.EncryptedBy != "" {
				emit(encryptionKey{db, r.server.hasEncryptor(db.EncryptedBy, true)})
			}
		}
		return r.needsServerState()
	}, catalog.Columns[encryptionKey]{
		"database_id":          func(k encryptionKey) any { return k.id },
		"encryption_state":     catalog.Const[encryptionKey](3),
		"encryptor_type":       func(k encryptionKey) any { return encryptorTypes[k.byKey] },
		"encryptor_thumbprint": func(k encryptionKey) any { return thumbprint(k.EncryptedBy) },
	})
}

// encryptorTypes is keyed by whether it is an asymmetric key.
var encryptorTypes = map[bool]string{false: "CERTIFICATE", true: "ASYMMETRIC KEY"}
