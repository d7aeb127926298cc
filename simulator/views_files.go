package simulator

import (
	"cmp"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
)

const (
	pagesPerMB = 128
	logFileID  = 2
)

// databaseFile is a data file, of which each filegroup has one, or the log.
type databaseFile struct {
	server    *Server
	db        *database
	id        int
	filegroup estate.Filegroup
}

func (s *Server) files(db *database) []databaseFile {
	files := []databaseFile{{server: s, db: db, id: 1}, {server: s, db: db, id: logFileID}}
	for i, f := range db.Filegroups {
		files = append(files, databaseFile{s, db, logFileID + 1 + i, f})
	}
	return files
}

func (f databaseFile) isLog() bool { return f.id == logFileID }

// pages is what a data file holds, or the size with which the log began.
func (f databaseFile) pages() int64 {
	if f.isLog() {
		return f.db.LogMB * pagesPerMB
	}
	pages := int64(8 * pagesPerMB) // system tables
	for _, t := range f.db.tables {
		for i := range t.Indexes {
			for _, part := range t.Indexes[i].Parts() {
				if part.Filegroup == f.filegroup.Name {
					pages += part.Pages
				}
			}
		}
	}
	return pages
}

func (f databaseFile) logicalName() string {
	if f.id <= len(f.db.restoredFiles) {
		return f.db.restoredFiles[f.id-1].logical
	}
	if f.isLog() {
		return f.db.Name + "_log"
	}
	return cmp.Or(f.filegroup.Name, f.db.Name)
}

// dataDirectory ends in the platform's separator.
func (s *Server) dataDirectory() string {
	if s.spec.Linux {
		return "/var/opt/mssql/data/"
	}
	return `D:\Data\`
}

func (f databaseFile) mountPoint() string {
	points := map[bool]string{false: `D:\`, true: `L:\`}
	if f.server.spec.Linux {
		points = map[bool]string{false: "/", true: "/log"}
	}
	return points[f.onLogVolume()]
}

func (f databaseFile) physicalName() string {
	if f.id <= len(f.db.restoredFiles) {
		return f.db.restoredFiles[f.id-1].physical
	}
	name := f.db.Name + "_" + f.filegroup.Name + ".ndf"
	if f.id <= logFileID {
		name = f.logicalName() + []string{".mdf", ".ldf"}[f.id-1]
	}
	return f.server.dataDirectory() + name
}

// fileColumns are those that sys.database_files and sys.master_files share.
func fileColumns() catalog.Columns[databaseFile] {
	return catalog.Columns[databaseFile]{
		"file_id":       func(f databaseFile) any { return f.id },
		"type":          func(f databaseFile) any { return count(f.isLog()) },
		"data_space_id": func(f databaseFile) any { return count(!f.isLog()) * f.db.filegroupID(f.filegroup.Name) },
		"name":          func(f databaseFile) any { return f.logicalName() },
		"physical_name": func(f databaseFile) any { return f.physicalName() },
		"state":         func(f databaseFile) any { return 6 * count(f.filegroup.Offline) },
		"size":          func(f databaseFile) any { return min(f.size(), 1<<31-1) },
		"growth":        catalog.Const[databaseFile](64 * pagesPerMB),
		"max_size": func(f databaseFile) any {
			if f.isLog() {
				return cmp.Or(f.db.LogMaxMB, largestLogMB) * pagesPerMB
			}
			if f.id == 1 && f.db.MaxSizeMB > 0 && f.server.spec.Edition != estate.AzureDatabase {
				return f.db.MaxSizeMB * pagesPerMB
			}
			return -1
		},
	}
}

func inBytes(mb float64) int64 { return int64(mb * (1 << 20)) }

func init() {
	eachFile := func(withLog bool) func(*request, *database, catalog.Call, func(databaseFile)) error {
		return func(r *request, db *database, _ catalog.Call, emit func(databaseFile)) error {
			for _, f := range r.server.listedFiles(db) {
				if withLog || !f.isLog() && f.id != containerID {
					emit(f)
				}
			}
			return nil
		}
	}
	databaseView("sys.database_files", "", eachFile(true), withContainers(fileColumns(), true))
	databaseView("sys.dm_db_file_space_usage", "", eachFile(false), catalog.Columns[databaseFile]{
		"database_id":                 func(f databaseFile) any { return f.db.id },
		"file_id":                     func(f databaseFile) any { return f.id },
		"filegroup_id":                func(f databaseFile) any { return f.db.filegroupID(f.filegroup.Name) },
		"total_page_count":            func(f databaseFile) any { return f.size() },
		"allocated_extent_page_count": func(f databaseFile) any { return f.usedPages() },
		"modified_extent_page_count": func(f databaseFile) any {
			if base := f.db.log.base; base != nil {
				return int64(count(f.id == 1)) * min(f.pages(), f.db.log.pagesSince(base.first))
			}
			return f.pages()
		},
		"unallocated_extent_page_count": func(f databaseFile) any { return f.size() - f.usedPages() },
	})
	view("sys.dm_os_volume_stats", "", func(r *request, call catalog.Call, emit func(databaseFile)) error {
		if db := r.server.databaseByID(intArg(call.Args, 0)); db != nil {
			for _, f := range r.server.files(db) {
				if f.id == intArg(call.Args, 1) {
					emit(f)
				}
			}
		}
		return r.needsServerState()
	}, catalog.Columns[databaseFile]{
		"database_id":                func(f databaseFile) any { return f.db.id },
		"file_id":                    func(f databaseFile) any { return f.id },
		"volume_mount_point":         func(f databaseFile) any { return f.mountPoint() },
		"available_bytes":            func(f databaseFile) any { return inBytes(max(f.volumeFreeMB(), 0)) },
		"supports_sparse_files":      func(f databaseFile) any { return when(!f.server.spec.Linux, !f.server.spec.NoSparseFiles) },
		"supports_alternate_streams": func(f databaseFile) any { return when(!f.server.spec.Linux, true) },
		"total_bytes":                catalog.Const[databaseFile](int64(1) << 51),
	})
	databaseView("sys.dm_db_log_space_usage", "", func(r *request, db *database, _ catalog.Call, emit func(*database)) error {
		db.logUsedMB() // it may have grown
		emit(db)
		return r.needsServerState()
	}, catalog.Columns[*database]{
		"database_id":               func(db *database) any { return db.id },
		"total_log_size_in_bytes":   func(db *database) any { return inBytes(db.logSizeMB()) },
		"used_log_space_in_bytes":   func(db *database) any { return inBytes(db.logUsedMB()) },
		"used_log_space_in_percent": func(db *database) any { return 100 * db.logUsedMB() / db.logSizeMB() },
	})
}
