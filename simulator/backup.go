package simulator

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/machine"
	"github.com/maintd/maintd/simulator/tsql"
)

// Types of backup, as msdb writes them.
const (
	fullBackup = "D"
	diffBackup = "I"
	logBackup  = "L"
)

const pageBytes = 8192

// backupSet is one backup, as its header describes it. It does not change once finished.
type backupSet struct {
	*backup
	id       uuid.UUID
	kind     string
	position int
	media    *mediaSet

	server            string
	major, build      int
	source            *database
	databaseName      string
	databaseID        uuid.UUID
	family            uuid.UUID
	recovery, tde     string
	files             []backedUpFile
	started, finished time.Time

	first, last *big.Int
	forks
	// base is the differential base as the backup began; nil if there was none.
	base    *backupSet
	commits []commit

	bytes, written                                      int64
	copyOnly, chained, beginsChain, damaged, vmSnapshot bool
}

type backedUpFile struct {
	id                int
	logical, physical string
	bytes             int64
}

// terminating adds the error that follows every cause.
func terminating(command string, err error) error {
	all := tsql.All(err)
	if len(all) == 0 || all[len(all)-1].Number == 3013 {
		return err
	}
	return errors.Join(err, tsql.Errorf(3013, 16, "%s is terminating abnormally.", command))
}

// outsideTransaction refuses a backup or restore where there can be none.
func (r *request) outsideTransaction() error {
	switch {
	case r.server.spec.Edition == estate.AzureDatabase:
		return tsql.Errorf(40510, 16, "Statement '%s' is not supported in this version of SQL Server.", r.statement.command)
	case r.transactions > 0:
		return tsql.Errorf(3021, 16, "Cannot perform a backup or restore operation within a transaction.")
	}
	return nil
}

// backupLock lets one data backup and one log backup of a database overlap.
type backupLock struct {
	log   *transactionLog
	ofLog bool
}

func (b *backup) run(r *request) error {
	s := r.server
	db := s.database(b.database)
	if db == nil {
		r.begin(b.database, nil)
		return cmp.Or[error](r.outsideTransaction(), errNoDatabase(b.database))
	}
	r.begin(db.Name, nil)
	if err := cmp.Or(r.outsideTransaction(), b.checkOptions(s), b.checkDevices(s), b.checkDatabase(s, db)); err != nil {
		return err
	}
	if err := r.lock(backupLock{db.log, b.log}, Exclusive); errors.Is(err, errLockTimeout) {
		return tsql.Errorf(3023, 16, "Backup and file manipulation operations on a database must be serialized. Reissue the statement after the current operation is completed.")
	} else if err != nil {
		return err
	}
	if err := b.checkChain(r, db); err != nil {
		return err
	}
	set := b.begin(s, db)
	files, err := set.openFiles(s)
	defer func() {
		for _, f := range files {
			f.open = false
		}
	}()
	if err != nil {
		return err
	}
	fault := r.applyFault(nil)
	if all := tsql.All(fault); fault != nil && (len(all) == 0 || all[0].Number != errNotRecorded) {
		return fault
	}
	if err := set.write(r, files); err != nil {
		for _, f := range files {
			f.unfinished = set
		}
		return err
	}
	set.finish(s, files)
	if fault == nil {
		fault = r.writeHistory(set)
	}
	if b.with["STATS"] {
		r.notice(3211, "100 percent processed.")
	}
	r.notice(3014, fmt.Sprintf("%s successfully processed %d pages in %.3f seconds.", b.command(), set.bytes/pageBytes, set.finished.Sub(set.started).Seconds()))
	return fault
}

func (b *backup) checkDatabase(s *Server, db *database) error {
	// NO_TRUNCATE reaches the log of a database that cannot be opened.
	damagedTail := b.with["NO_TRUNCATE"] && (db.State == estate.Suspect || db.State == estate.Emergency)
	if err := s.available(db); err != nil && !damagedTail {
		return err
	}
	switch {
	case s.database(db.Name) != db:
		return errNoDatabase(db.Name)
	case db.Access != "", s.spec.AmazonRDS:
		return tsql.Errorf(262, 14, "%s permission denied in database '%s'.", b.command(), db.Name)
	case db.Name == "tempdb":
		return tsql.Errorf(3147, 16, "Backup and restore operations are not allowed on database tempdb.")
	case db.SnapshotOf != "":
		return tsql.Errorf(3002, 16, "Cannot BACKUP or RESTORE a database snapshot.")
	case db.State == estate.Emergency && !damagedTail:
		return tsql.Errorf(3033, 16, "BACKUP DATABASE cannot be used on a database opened in emergency mode.")
	case db.Standby:
		return tsql.Errorf(3036, 16, "The database \"%s\" is in warm-standby state and cannot be backed up until the entire restore sequence is completed.", db.Name)
	case s.spec.Edition == estate.AzureInstance && db.EncryptedBy != "" && !s.hasEncryptor(db.EncryptedBy, true):
		return tsql.Errorf(41922, 16, "The backup operation for a database with service-managed transparent data encryption "+
			"is not supported on SQL Database Managed Instance.")
	case db.Name == "master" && db.Group == "" && b.log:
		return tsql.Errorf(4212, 16, "Cannot back up the log of the master database. Use BACKUP DATABASE instead.")
	case db.Name == "master" && db.Group == "" && b.with["DIFFERENTIAL"]:
		return tsql.Errorf(3024, 16, "You can only perform a full backup of the master database. Use BACKUP DATABASE to back up the entire master database.")
	case !b.log && slices.ContainsFunc(db.Filegroups, func(f estate.Filegroup) bool { return f.Offline }):
		return tsql.Errorf(3007, 16, "The backup of a file or filegroup is not permitted because it is not online.")
	case !s.secondary(db):
		return nil
	case s.group(db).Replica(s.name()).Disconnected:
		return tsql.Errorf(3062, 16, "Cannot backup from a HADRON secondary because it is not in Synchronizing or Synchronized state.")
	case !s.enterprise(), b.log && b.with["COPY_ONLY"], !b.log && (!b.with["COPY_ONLY"] || b.with["DIFFERENTIAL"]) && s.year() < 2025:
		return tsql.Errorf(3059, 16, "This BACKUP or RESTORE command is not supported on a database mirror or secondary replica.")
	}
	return nil
}

func (b *backup) checkChain(r *request, db *database) error {
	switch {
	case b.log && db.Recovery == estate.Simple:
		return tsql.Errorf(4208, 16, "The statement BACKUP LOG is not allowed while the recovery model is SIMPLE. Use BACKUP DATABASE or change the recovery model using ALTER DATABASE.")
	case b.log && db.log.start == nil:
		return tsql.Errorf(4214, 16, "BACKUP LOG cannot be performed because there is no current database backup.")
	case b.with["DIFFERENTIAL"] && db.log.base == nil:
		return tsql.Errorf(3035, 16, "Cannot perform a differential backup for database \"%s\", because a current database backup does not exist.", db.Name)
	case b.with["NORECOVERY"]:
		return r.alone(db)
	}
	return nil
}

// begin writes the header of a backup that starts now.
func (b *backup) begin(s *Server, db *database) *backupSet {
	log := db.log
	set := &backupSet{
		backup: b, id: uuid.New(), kind: fullBackup, server: s.name(), source: db, databaseName: db.Name, databaseID: db.guid,
		family: log.family, recovery: db.Recovery, tde: db.EncryptedBy, started: s.now(), base: log.base,
		first: log.advance(), forks: forks{first: log.last, last: log.last},
		copyOnly: (b.with["COPY_ONLY"] || b.with["NO_TRUNCATE"] && !b.with["NORECOVERY"]) && !b.with["DIFFERENTIAL"],
	}
	set.major, set.build = s.version()
	pages := db.FilestreamMB * pagesPerMB
	for _, f := range s.files(db) {
		set.files = append(set.files, backedUpFile{f.id, f.logicalName(), f.physicalName(), f.pages() * pageBytes})
		pages += int64(count(!f.isLog())) * f.pages()
	}
	switch {
	case b.log:
		set.kind, set.first, set.forks, set.beginsChain = logBackup, log.start, log.forks, log.newChain
		pages = 8 + db.unsavedLogPages()
		if !b.with["NORECOVERY"] {
			set.last = s.endOfLogBackup(db) // what is committed while it runs is left to the next
		}
	case b.with["DIFFERENTIAL"]:
		set.kind, pages = diffBackup, min(pages, pagesPerMB+log.pagesSince(log.base.first))
	}
	set.bytes, set.written = pages*pageBytes, pages*pageBytes
	if b.with["COMPRESSION"] && (db.EncryptedBy == "" || b.decrypts(s)) {
		set.written /= 4
	}
	return set
}

// decrypts reports whether pages under TDE are decrypted before they are compressed, without which they do not shrink.
func (b *backup) decrypts(s *Server) bool {
	_, build := s.version()
	return b.transferSize > 64<<10 || s.year() > 2019 || s.year() == 2019 && build >= 4043
}

// write spends the time and the space. What it wrote stays if it fails.
func (set *backupSet) write(r *request, files []*file) error {
	s, db, stripes := r.server, set.source, int64(len(set.mirrors[0]))
	progress, err := r.work(true, set.transfer(s))
	each := int64(float64(set.written/stripes) * progress.Share())
	if room, full := set.room(s, len(files)); each > room {
		each, err = room, cmp.Or(err, full)
	}
	for _, f := range files {
		f.bytes, f.written = f.bytes+each, s.now()
	}
	bad := db.BadPage && set.with["CHECKSUM"] && !set.log
	if set.damaged = bad; bad && !set.with["CONTINUE_AFTER_ERROR"] {
		err = cmp.Or[error](err, tsql.Errorf(3043, 16, "BACKUP '%s' detected an error on page (1:300) in file '%s'.", db.Name, set.files[0].physical))
	}
	return cmp.Or(err, set.checkDatabase(s, db), set.checkChain(r, db))
}

func (set *backupSet) transfer(s *Server) machine.Work {
	return machine.Work{MB: float64(set.bytes) / (1 << 20), Rate: s.options.Rates.Backup * float64(len(set.mirrors[0])), Traffic: 1}
}

// finish makes the backup whole, and moves the database's chain on.
func (set *backupSet) finish(s *Server, files []*file) {
	db, log := set.source, set.source.log
	if set.last == nil {
		set.last = log.advance()
	}
	set.finished, set.position = s.now(), 1
	set.commits = commitsBefore(log.commits, set.last)
	for _, f := range files {
		f.sets = append(f.sets, set)
		set.position = len(f.sets)
	}
	switch {
	case set.copyOnly:
	case set.log:
		log.start, log.newChain, log.forks, log.lastLogBackup = set.last, false, forks{first: log.last, last: log.last}, set.finished
		db.LogUsedPercent = 0
	case set.kind == fullBackup:
		log.base = set
	}
	if !set.copyOnly && log.start == nil && db.Recovery != estate.Simple {
		log.start, log.newChain, log.forks = set.first, true, set.forks
	}
	if set.chained = log.start != nil; set.with["NORECOVERY"] {
		db.State, db.restoring = estate.Restoring, &restoreState{data: set, redo: set.last, fork: log.last, logs: true}
	}
}

// SnapshotBackup has a virtual machine's snapshot take a full backup, which leaves no file.
func (s *Server) SnapshotBackup(database string) {
	s.locked(func() { s.snapshotBackup(s.mustDatabase(database)) })
}

func (s *Server) snapshotBackup(db *database) {
	b := &backup{mirrors: [][]device{{{path: "{" + strings.ToUpper(uuid.NewString()) + "}1"}}}}
	set := b.begin(s, db)
	set.media, set.vmSnapshot = &mediaSet{mirrors: b.mirrors}, true
	set.finish(s, nil)
	s.recordBackup(set)
}
