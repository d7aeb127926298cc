package simulator

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tsql"
)

// restoreState is how far the sequence has come on a database that is restoring.
type restoreState struct {
	// data is the full or differential backup applied last.
	data *backupSet
	// redo is the LSN from which the next log must go on, on that fork.
	redo *big.Int
	fork uuid.UUID
	logs bool
}

func errMalformed(f *file) error {
	return tsql.Errorf(3241, 16, "The media family on device '%s' is incorrectly formed. SQL Server cannot process this media family.", f.path)
}

func (x *restore) check(r *request) error {
	conflict := checkConflicts(x.with, [2]string{"RECOVERY", "NORECOVERY"}, [2]string{"CHECKSUM", "NO_CHECKSUM"})
	return cmp.Or(r.server.mayCreateDatabase(), r.outsideTransaction(), conflict)
}

func (s *Server) openToRead(d device) (*file, error) {
	l, err := s.locateDevice(d)
	f := l.find()
	switch {
	case err != nil:
		return nil, errOpenDevice(d.path, err)
	case l.denied():
		return nil, errOpenDevice(d.path, errAccessDenied)
	case f == nil:
		return nil, errOpenDevice(d.path, errNoFile)
	case f.open:
		return nil, errOpenDevice(d.path, errFileInUse)
	}
	return f, nil
}

// openFiles finds one file for each stripe of a media set.
func (x *restore) openFiles(s *Server) (files []*file, err error) {
	for _, d := range x.devices {
		if err := d.check(s, x.credential); err != nil {
			return nil, err
		}
		f, err := s.openToRead(d)
		switch {
		case err != nil:
			return nil, err
		case len(f.sets) == 0:
			return nil, errMalformed(f)
		case slices.ContainsFunc(files, func(other *file) bool { return other.media != f.media || other.family == f.family }):
			return nil, tsql.Errorf(3227, 16, "The backup media on \"%s\" is of another media set, or of a family that has already been processed.", d.path)
		default:
			files = append(files, f)
		}
	}
	if families := len(files[0].media.mirrors[0]); families != len(files) {
		return nil, tsql.Errorf(3132, 16, "The media set has %d media families but only %d are provided. All members must be provided.", families, len(files))
	}
	return files, nil
}

// open reads the header of the backup that the statement names.
func (x *restore) open(s *Server) (*backupSet, []*file, error) {
	files, err := x.openFiles(s)
	if err != nil {
		return nil, nil, err
	}
	if x.position > len(files[0].sets) {
		return nil, nil, tsql.Errorf(3287, 16, "The file ID %d on device '%s' is incorrectly formed and can not be read.", x.position, files[0].path)
	}
	set := files[0].sets[x.position-1]
	switch major, _ := s.version(); {
	case x.with["CHECKSUM"] && !set.with["CHECKSUM"]:
		err = tsql.Errorf(3187, 16, "RESTORE WITH CHECKSUM cannot be specified because the backup set does not contain checksum information.")
	case set.major > major && !s.azure():
		err = tsql.Errorf(3169, 16, "The database was backed up on a server running a later version.")
	case set.encryptor != "" && !s.hasEncryptor(set.encryptor, set.byKey), set.tde != "" && !s.hasEncryptor(set.tde, s.azure()):
		err = tsql.Errorf(33111, 16, "Cannot find server certificate with thumbprint '0x%X'.", thumbprint(cmp.Or(set.encryptor, set.tde)))
	}
	return set, files, err
}

func (x *restore) read(r *request, set *backupSet, files []*file) error {
	if _, err := r.work(true, set.transfer(r.server)); err != nil {
		return err
	}
	if !x.with["CONTINUE_AFTER_ERROR"] && (set.damaged || slices.ContainsFunc(files, func(f *file) bool { return f.damaged })) {
		return tsql.Errorf(3189, 16, "Damage to the backup set was detected.")
	}
	return nil
}

func (x *restore) verify(r *request) error {
	set, files, err := x.open(r.server)
	database := r.db.Name
	if set != nil {
		database = set.databaseName
	}
	if x.with["RECOVERY"] || x.with["NORECOVERY"] || x.with["REPLACE"] || x.with["STOPAT"] || x.with["STOPBEFOREMARK"] {
		err = errUnsupportedOption
	}
	if err = cmp.Or(r.enter(database, nil), x.check(r), err); err == nil {
		err = x.read(r, set, files)
	}
	if err == nil {
		r.notice(3262, fmt.Sprintf("The backup set on file %d is valid.", x.position))
	}
	return err
}

func (x *restore) run(r *request) error {
	s := r.server
	if err := x.check(r); err != nil {
		return err
	}
	complete := true
	if len(x.devices) > 0 {
		set, files, err := x.open(s)
		if err == nil {
			err = x.read(r, set, files)
		}
		if err == nil {
			complete, err = x.apply(r, set)
		}
		if err != nil {
			return err
		}
		s.recordBackup(set) // msdb learns of what it restores, whoever took it
	}
	db := s.database(x.database)
	switch {
	case db == nil:
		return errNoDatabase(x.database)
	case db.restoring == nil:
		return tsql.Errorf(3153, 16, "The database is already fully recovered.")
	case x.with["NORECOVERY"]:
	case !complete:
		r.notice(4322, "This backup set contains records that were logged before the designated point in time. The database is being left in the restoring state so that more roll forward can be performed.")
	default:
		db.recover()
	}
	return nil
}

// apply restores one backup. It is not complete if STOPAT lies beyond it.
func (x *restore) apply(r *request, set *backupSet) (complete bool, err error) {
	db := r.server.database(x.database)
	switch {
	case set.kind == fullBackup && x.verb == "LOG":
		return false, tsql.Errorf(3135, 16, "The backup set in file '%s' was created by BACKUP DATABASE and cannot be used for this restore operation.", x.devices[0].path)
	case set.kind == fullBackup:
		return true, x.applyFull(r, db, set)
	case db == nil:
		return false, tsql.Errorf(3118, 16, "The database \"%s\" does not exist. RESTORE can only create a database when restoring either a full backup or a file backup of the primary file.", x.database)
	case db.restoring == nil:
		return false, tsql.Errorf(3117, 16, "The log or differential backup cannot be restored because no files are ready to rollforward.")
	case db.log.family != set.family:
		return false, errOtherDatabase(db)
	case set.kind == logBackup:
		return x.applyLog(db, set)
	case db.log.base != set.base || db.restoring.logs || db.restoring.data.copyOnly || db.restoring.redo.Cmp(set.last) > 0:
		return false, tsql.Errorf(3136, 16, "This differential backup cannot be restored because the database has not been restored to the correct earlier state.")
	}
	db.load(set)
	return true, nil
}

func errOtherDatabase(db *database) error {
	return tsql.Errorf(3154, 16, "The backup set holds a backup of a database other than the existing '%s' database.", db.Name)
}

// load puts a data backup's contents into a database that is restoring.
func (db *database) load(set *backupSet) {
	db.restoring = &restoreState{data: set, redo: set.last, fork: set.forks.last}
	db.replay(set.commits)
}

// applyFull makes the database anew. Its tables are those that the source has now, less what was committed since.
func (x *restore) applyFull(r *request, old *database, set *backupSet) error {
	s := r.server
	if err := x.checkReplace(r, old, set); err != nil {
		return err
	}
	files, err := x.place(s, old, set)
	if err != nil {
		return err
	}
	spec := set.source.spec()
	spec.Name, spec.State, spec.Recovery, spec.Group, spec.LogShipped = x.database, estate.Restoring, set.recovery, "", false
	if old != nil {
		s.dropDatabase(old)
	}
	db := s.addDatabase(spec)
	db.owned, db.log.commits = true, set.source.log.commits
	if old != nil && old.log.family == set.family {
		db.guid = old.guid
	}
	if db.restoredFiles, db.log.family, db.log.base = files, set.family, set; set.copyOnly {
		db.log.base = set.base
	}
	db.load(set)
	return nil
}

func (x *restore) checkReplace(r *request, old *database, set *backupSet) error {
	switch {
	case old == nil:
		return nil
	case old.Group != "" || old.id <= len(systemDatabases):
		return tsql.Errorf(3104, 16, "RESTORE cannot operate on database '%s' because it is a system database or has joined an availability group.", old.Name)
	case x.with["REPLACE"]:
	case old.log.family != set.family:
		return errOtherDatabase(old)
	case old.restoring == nil && old.log.start != nil && !x.with["STOPAT"]:
		return tsql.Errorf(3159, 16, "The tail of the log for the database \"%s\" has not been backed up. Use BACKUP LOG WITH NORECOVERY to backup the log if it contains work you do not want to lose.", old.Name)
	}
	return r.alone(old)
}

// place says where each of the backup's files goes, and refuses a path that is taken.
func (x *restore) place(s *Server, old *database, set *backupSet) ([]backedUpFile, error) {
	files := slices.Clone(set.files)
	for _, move := range x.moves {
		at := slices.IndexFunc(files, func(f backedUpFile) bool { return strings.EqualFold(f.logical, move[0]) })
		if at < 0 {
			return nil, tsql.Errorf(3234, 16, "Logical file '%s' is not part of database '%s'. Use RESTORE FILELISTONLY to list the logical file names.", move[0], x.database)
		}
		files[at].physical = move[1]
	}
	users := map[string]string{}
	for _, db := range s.databases {
		for _, f := range s.files(db) {
			if db != old {
				users[strings.ToLower(f.physicalName())] = db.Name
			}
		}
	}
	for i, f := range files {
		if _, err := s.locate(f.physical); err != nil && f != set.files[i] {
			return nil, tsql.Errorf(5133, 16, "Directory lookup for the file \"%s\" failed with the operating system error %v.", f.physical, err)
		}
		if user, taken := users[strings.ToLower(f.physical)]; taken {
			return nil, tsql.Errorf(1834, 16, "The file '%s' cannot be overwritten. It is being used by database '%s'.", f.physical, user)
		}
		users[strings.ToLower(f.physical)] = x.database
	}
	return files, nil
}

func (x *restore) applyLog(db *database, set *backupSet) (complete bool, err error) {
	state := db.restoring
	late := func(c commit) bool { return x.with["STOPAT"] && c.at.After(x.stopAt) }
	switch {
	case set.first.Cmp(state.redo) > 0:
		return false, tsql.Errorf(4305, 16, "The log in this backup set begins at LSN %v, which is too recent to apply to the database. An earlier log backup that includes LSN %v can be restored.", set.first, state.redo)
	case set.last.Cmp(state.redo) <= 0:
		return false, tsql.Errorf(4326, 16, "The log in this backup set terminates at LSN %v, which is too early to apply to the database. A more recent log backup that includes LSN %v can be restored.", set.last, state.redo)
	case state.fork != set.forks.last && (state.fork != set.forks.first || state.redo.Cmp(set.point) > 0):
		return false, tsql.Errorf(4330, 16, "This backup set cannot be applied because it is on a recovery path that is inconsistent with the database.")
	case late(commit{at: wallClock(state.data.finished).Truncate(time.Second)}) && !state.logs, len(db.log.commits) > 0 && late(db.log.commits[len(db.log.commits)-1]):
		return false, tsql.Errorf(4335, 16, "The specified STOPAT time is too early. All or part of the database is already rolled forward beyond that point.")
	}
	applied := len(commitsBefore(set.commits, state.redo))
	stop := slices.IndexFunc(set.commits[applied:], late)
	if state.logs, state.redo = true, set.last; stop >= 0 {
		state.redo = set.commits[applied+stop].lsn
	}
	marked := x.stopBefore != nil && x.stopBefore.Cmp(state.redo) < 0
	if marked {
		state.redo = x.stopBefore
	}
	if set.point == nil || state.redo.Cmp(set.point) > 0 {
		state.fork = set.forks.last
	}
	db.replay(commitsBefore(set.commits, state.redo))
	return stop >= 0 || marked || !x.with["STOPAT"] && x.stopBefore == nil, nil
}

// recover brings a restored database online, on a new fork of its log. It
// keeps the chain and the differential base of the backups that it came from.
func (db *database) recover() {
	state, log := db.restoring, db.log
	log.end, log.forks = state.redo, forks{first: state.fork, last: uuid.New(), point: state.redo}
	if state.data.chained || state.logs {
		log.start = state.redo
	}
	db.State, db.restoring = estate.Online, nil
}
