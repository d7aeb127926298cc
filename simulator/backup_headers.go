package simulator

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/tsql"
)

// headerSeconds is how long it takes to read what a file says of its backups.
const headerSeconds = 0.05

// readHeaders lists the backups in the statement's first device. The
// documentation does not say what a partly written one shows, so this takes the
// worst case: once anything was written, its header reads like a whole one's.
func (x *restore) readHeaders(r *request) ([]*backupSet, error) {
	s, d := r.server, x.devices[0]
	if err := cmp.Or(x.check(r), d.check(s, x.credential), r.sleep(r.ctx, headerSeconds)); err != nil {
		return nil, err
	}
	f, err := s.openToRead(d)
	switch {
	case err != nil:
		return nil, err
	case len(f.sets) > 0:
		return f.sets, nil
	case f.bytes == 0:
		return nil, tsql.Errorf(3254, 16, "The volume on device '%s' is empty.", f.path)
	case f.unfinished == nil:
		return nil, errMalformed(f)
	}
	partial := *f.unfinished
	partial.last, partial.finished, partial.position = partial.first, partial.started, 1
	return []*backupSet{&partial}, nil
}

func (x *restore) sendHeaders(r *request) error {
	sets, err := x.readHeaders(r)
	if err != nil {
		return err
	}
	var rows [][]cell
	for _, set := range sets {
		if !x.with["FILE"] || set.position == x.position {
			rows = append(rows, set.header(r.server.year()))
		}
	}
	return r.sendCells(sets[0].header(r.server.year()), rows)
}

func (x *restore) sendFileList(r *request) error {
	sets, err := x.readHeaders(r)
	if err != nil {
		return err
	}
	if x.position > len(sets) {
		return tsql.Errorf(3287, 16, "The file ID %d on device '%s' is incorrectly formed and can not be read.", x.position, x.devices[0].path)
	}
	set := sets[x.position-1]
	var rows [][]cell
	for _, f := range set.files {
		rows = append(rows, set.fileEntry(f))
	}
	return r.sendCells(rows[0], rows)
}

// cell is a value with its column's name and type.
type cell struct {
	name, of string
	value    any
}

// sendCells sends rows that have the columns of shape.
func (r *request) sendCells(shape []cell, rows [][]cell) error {
	var result catalog.Result
	for _, c := range shape {
		result.Columns = append(result.Columns, catalog.Column{Name: c.name, Type: catalog.MustType(c.of)})
	}
	for _, cells := range rows {
		row := make([]any, len(cells))
		for i, c := range cells {
			row[i] = c.value
			if n, small := c.value.(int); small {
				row[i] = int64(n)
			}
		}
		result.Rows = append(result.Rows, row)
	}
	return r.send(result)
}

const (
	lsnType  = "numeric(25,0)"
	guidType = "uniqueidentifier"
	nameType = "nvarchar(128)"
)

// header is a row of RESTORE HEADERONLY. What the simulator does not model is NULL.
func (set *backupSet) header(year int) []cell {
	kind := slices.Index([]string{1: fullBackup, 2: logBackup, 5: diffBackup}, set.kind)
	kindName := map[string]string{fullBackup: "Database", logBackup: "Transaction Log", diffBackup: "Database Differential"}[set.kind]
	encrypted, differential := set.cipher != "", set.kind == diffBackup
	cells := []cell{
		{"BackupName", nameType, when(set.name != "", set.name)},
		{"BackupDescription", "nvarchar(255)", when(set.description != "", set.description)},
		{"BackupType", "smallint", kind},
		{"ExpirationDate", "datetime", nil},
		{"Compressed", "bit", set.media.compressed},
		{"Position", "smallint", set.position},
		{"DeviceType", "tinyint", set.mirrors[0][0].deviceType()},
		{"UserName", nameType, User},
		{"ServerName", nameType, set.server},
		{"DatabaseName", nameType, set.databaseName},
		{"DatabaseVersion", "int", nil},
		{"DatabaseCreationDate", "datetime", nil},
		{"BackupSize", "numeric(20,0)", set.bytes},
		{"FirstLSN", lsnType, set.first},
		{"LastLSN", lsnType, set.last},
		{"CheckpointLSN", lsnType, set.first},
		{"DatabaseBackupLSN", lsnType, cmp.Or[any](ofBase(set.base, checkpointOf), 0)},
		{"BackupStartDate", "datetime", set.started.Truncate(time.Second)},
		{"BackupFinishDate", "datetime", set.finished.Truncate(time.Second)},
		{"SortOrder", "smallint", nil},
		{"CodePage", "smallint", nil},
		{"UnicodeLocaleId", "int", nil},
		{"UnicodeComparisonStyle", "int", nil},
		{"CompatibilityLevel", "tinyint", nil},
		{"SoftwareVendorId", "int", 4608},
		{"SoftwareVersionMajor", "int", set.major},
		{"SoftwareVersionMinor", "int", 0},
		{"SoftwareVersionBuild", "int", set.build},
		{"MachineName", nameType, nil},
		{"Flags", "int", nil},
		{"BindingID", guidType, set.databaseID},
		{"RecoveryForkID", guidType, set.forks.last},
		{"Collation", nameType, nil},
		{"FamilyGUID", guidType, set.family},
		{"HasBulkLoggedData", "bit", false},
		{"IsSnapshot", "bit", set.vmSnapshot},
		{"IsReadOnly", "bit", nil},
		{"IsSingleUser", "bit", false},
		{"HasBackupChecksums", "bit", set.with["CHECKSUM"]},
		{"IsDamaged", "bit", set.damaged && set.with["CONTINUE_AFTER_ERROR"]},
		{"BeginsLogChain", "bit", set.beginsChain},
		{"HasIncompleteMetaData", "bit", false},
		{"IsForceOffline", "bit", set.with["NORECOVERY"]},
		{"IsCopyOnly", "bit", set.copyOnly},
		{"FirstRecoveryForkID", guidType, set.forks.first},
		{"ForkPointLSN", lsnType, lsnOrNull(set.point)},
		{"RecoveryModel", "nvarchar(60)", strings.ToUpper(strings.ReplaceAll(set.recovery, "_", "-"))},
		{"DifferentialBaseLSN", lsnType, when(differential, ofBase(set.base, checkpointOf))},
		{"DifferentialBaseGUID", guidType, when(differential, ofBase(set.base, idOf))},
		{"BackupTypeDescription", "nvarchar(60)", kindName},
		{"BackupSetGUID", guidType, set.id},
		{"CompressedBackupSize", "bigint", set.written},
		{"Containment", "tinyint", 0},
		{"KeyAlgorithm", "nvarchar(32)", when(encrypted, strings.ToLower(set.cipher))},
		{"EncryptorThumbprint", "varbinary(20)", when(encrypted, thumbprint(set.encryptor))},
		{"EncryptorType", "nvarchar(32)", when(encrypted, encryptorTypes[set.byKey])},
	}
	if year < 2022 {
		return cells
	}
	return append(cells,
		cell{"LastValidRestoreTime", "datetime", nil}, cell{"TimeZone", "nvarchar(32)", nil}, cell{"CompressionAlgorithm", "nvarchar(32)", nil})
}

// fileEntry is a row of RESTORE FILELISTONLY.
func (set *backupSet) fileEntry(f backedUpFile) []cell {
	return []cell{
		{"LogicalName", nameType, f.logical},
		{"PhysicalName", "nvarchar(260)", f.physical},
		{"Type", "char(1)", map[bool]string{false: "D", true: "L"}[f.id == logFileID]},
		{"FileGroupName", nameType, nil},
		{"Size", "numeric(20,0)", f.bytes},
		{"MaxSize", "numeric(20,0)", nil},
		{"FileID", "bigint", f.id},
		{"CreateLSN", lsnType, 0},
		{"DropLSN", lsnType, nil},
		{"UniqueID", guidType, uuid.NewSHA1(set.family, []byte(f.logical))},
		{"ReadOnlyLSN", lsnType, nil},
		{"ReadWriteLSN", lsnType, nil},
		{"BackupSizeInBytes", "bigint", nil},
		{"SourceBlockSize", "int", nil},
		{"FileGroupID", "int", nil},
		{"LogGroupGUID", guidType, nil},
		{"DifferentialBaseLSN", lsnType, when(set.kind == diffBackup, ofBase(set.base, checkpointOf))},
		{"DifferentialBaseGUID", guidType, when(set.kind == diffBackup, ofBase(set.base, idOf))},
		{"IsReadOnly", "bit", nil},
		{"IsPresent", "bit", true},
		{"TDEThumbprint", "varbinary(32)", when(set.tde != "", thumbprint(set.tde))},
		{"SnapshotURL", "nvarchar(360)", nil},
	}
}
