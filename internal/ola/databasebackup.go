package ola

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/maintd/maintd/value"
)

var databaseBackup = procedure{
	name:      "DatabaseBackup",
	positions: []string{"@Databases", "@Directory", "@BackupType", "@Verify", "@CleanupTime"},
	retired: map[string]string{
		"@modificationlevel":         "@MinModificationLevel",
		"@logsizesincelastlogbackup": "@MinLogSizeSinceLastLogBackup",
		"@timesincelastlogbackup":    "@MinTimeSinceLastLogBackup",
	},
	convert: (*conversion).backup,
}

func (v *conversion) backup() {
	v.task = "backup"
	kind := v.choice("@BackupType", "FULL", "DIFF", "LOG")
	if kind == "" {
		v.block("the procedure needs @BackupType: FULL, DIFF or LOG")
	}
	v.setText("@BackupType", option("type"), kind)
	v.carryYes("@CopyOnly", option("copy_only"))
	v.backupConditions(kind)
	v.backupPlaces()
	v.carryYes("@Verify", option("verify"))
	v.cleanup()
	v.backupFormat()
	v.encryption()
	v.backupNames(kind)
	v.backupLacks()
}

// backupConditions carries over what decides whether a database is backed up, and how.
func (v *conversion) backupConditions(kind string) {
	change := v.yes("@ChangeBackupType")
	if change && kind != "full" {
		v.set("@ChangeBackupType", option("on_no_base"), "full")
	} else if kind != "full" {
		v.setDefault("@ChangeBackupType", option("on_no_base"), "fail", "a database without a full backup gets one")
		v.note("where DatabaseBackup skipped a database that has no full backup yet, this job fails; `on_no_base: full` takes that backup")
	}
	v.carryNumber("@MinModificationLevel", option("full_if_changed"), 1)
	v.carrySize("@MinDatabaseSizeForDifferentialBackup", option("full_if_smaller"), value.MB)
	if !change && v.get(option("full_if_smaller")) != "" {
		v.note("databases below @MinDatabaseSizeForDifferentialBackup get a full backup, also without @ChangeBackupType")
	}
	v.carrySize("@MinLogSizeSinceLastLogBackup", option("min_log_size"), value.MB)
	v.carrySeconds("@MinTimeSinceLastLogBackup", option("max_log_interval"), 1)
	v.carryChoice("@Updateability", option("updateability"), "ALL", "READ_ONLY", "READ_WRITE")
	if v.no("@ExcludeLogShippedFromLogBackup") {
		v.set("@ExcludeLogShippedFromLogBackup", option("include_log_shipped"), "true")
	}
	if v.yes("@OverrideBackupPreference") {
		v.set("@OverrideBackupPreference", option("ignore_preference"), "true")
		v.note("with @OverrideBackupPreference an availability group's primary takes the backup, and a secondary takes none")
	}
}

var (
	// plainURL captures a URL up to its query, which would be a SAS token.
	plainURL    = regexp.MustCompile(`^((?i:https|s3)://[\w.-]+(?::\d+)?/[^?#@]*)(\?[^@]*)?$`)
	s3Options   = regexp.MustCompile(`^\s*\{\s*"s3"\s*:\s*\{\s*"region"\s*:\s*"([\w-]+)"\s*\}\s*\}\s*$`)
	environment = regexp.MustCompile(`%\w+%`)
)

func (v *conversion) backupPlaces() {
	v.setList("@Directory", option("directory"), v.directories("@Directory"))
	v.setList("@URL", option("url"), v.urls("@URL"))
	v.setList("@MirrorDirectory or @MirrorURL", option("mirror"), append(v.directories("@MirrorDirectory"), v.urls("@MirrorURL")...))
	v.carryText("@Credential", option("credential"))
	if region := s3Options.FindStringSubmatch(v.text("@BackupOptions")); region != nil {
		v.setText("@BackupOptions", option("s3_region"), region[1])
	} else {
		v.needs("@BackupOptions", "", "only an S3 region can be given")
	}
	v.carryNumber("@NumberOfFiles", option("files"), 1)
	v.carrySize("@MaxFileSize", option("max_file_size"), value.MB)
	v.carrySize("@MinBackupSizeForMultipleFiles", option("stripe_from"), value.MB)
}

func (v *conversion) directories(parameter string) []string {
	directories := v.list(parameter)
	switch {
	case slices.ContainsFunc(directories, func(d string) bool { return strings.EqualFold(strings.TrimSuffix(d, ":"), "NUL") }):
		v.block("%s = 'NUL' is not carried over: such a backup keeps nothing and breaks the chain", parameter)
	case slices.ContainsFunc(directories, func(d string) bool { return strings.Contains(d, "://") }):
		v.block("%s holds a URL, where the procedure takes directories", parameter)
	case slices.ContainsFunc(directories, environment.MatchString):
		v.block("%s holds an environment variable; write its value in its place", parameter)
	default:
		return directories
	}
	return nil
}

func (v *conversion) urls(parameter string) (urls []string) {
	for _, entry := range v.list(parameter) {
		url := plainURL.FindStringSubmatch(entry)
		if url != nil {
			urls = append(urls, url[1])
		}
		if url == nil || url[2] != "" {
			v.block("%s is not carried over whole: a URL is https://host/container or s3://host/bucket, and its key or SAS token belongs in a credential on the server", parameter)
		}
	}
	return urls
}

// cleanup never deletes sooner than the procedure did. A mirror expires with its backup, so the longer time counts.
func (v *conversion) cleanup() {
	hours, expires := v.number("@CleanupTime", 0)
	mirrorHours, mirrorExpires := v.number("@MirrorCleanupTime", 0)
	if v.get(option("mirror")) != "" && (hours != mirrorHours || expires != mirrorExpires) {
		v.lose("@MirrorCleanupTime is not carried over: a mirror expires with its backup, so both stay for the longer of the two times")
		hours, expires = max(hours, mirrorHours), expires && mirrorExpires
	}
	if expires && hours == 0 {
		v.set("@CleanupTime", option("keep_chains"), "1")
	} else if expires {
		v.set("@CleanupTime", option("keep"), duration(hours, time.Hour))
	}
	const onlyAfter = "files are deleted only after a good backup, so the disk needs room for one more"
	v.lacks("@CleanupMode", "AFTER_BACKUP", onlyAfter)
	v.lacks("@MirrorCleanupMode", "AFTER_BACKUP", onlyAfter)
}

// backupFormat looks to the server's settings where the procedure does.
func (v *conversion) backupFormat() {
	switch checksum := v.choice("@Checksum", "Y", "N"); {
	case checksum != "":
		v.set("@Checksum", option("checksum"), strconv.FormatBool(checksum == "y"))
	case v.server == nil || !v.server.Checksums:
		v.setDefault("@Checksum", option("checksum"), "false", "backups have checksums")
	}
	v.carryChoice("@CompressionAlgorithm", option("compression_algorithm"), "MS_XPRESS", "QAT_DEFLATE", "ZSTD")
	switch compress := v.choice("@Compress", "Y", "N"); {
	case compress != "":
		v.set("@Compress", option("compress"), strconv.FormatBool(compress == "y"))
	case v.server == nil:
		v.note("without @Compress the server's setting decided, which a file does not show. Compression is left on; import with --dsn as well to follow the server")
	case !v.server.Compresses && v.get(option("compression_algorithm")) == "":
		v.setDefault("@Compress", option("compress"), "false", "backups are compressed")
	}
	// It was a number for third-party tools before it became a word.
	if _, err := strconv.Atoi(v.text("@CompressionLevel")); err == nil {
		v.needs("@CompressionLevel", "", thirdParty)
	} else {
		v.carryChoice("@CompressionLevel", option("compression_level"), "LOW", "MEDIUM", "HIGH")
	}
	v.carrySize("@BlockSize", option("block_size"), 1)
	v.carryNumber("@BufferCount", option("buffer_count"), 1)
	v.carrySize("@MaxTransferSize", option("max_transfer_size"), 1)
}

func (v *conversion) encryption() {
	v.carryText("@ServerCertificate", option("certificate"))
	v.carryText("@ServerAsymmetricKey", option("asymmetric_key"))
	v.carryChoice("@EncryptionAlgorithm", option("encryption_algorithm"), "AES_128", "AES_192", "AES_256", "TRIPLE_DES_3KEY")
	if hasKey := cmp.Or(v.get(option("certificate")), v.get(option("asymmetric_key"))) != ""; v.yes("@Encrypt") != hasKey {
		v.block("@Encrypt = 'Y' goes together with @ServerCertificate or @ServerAsymmetricKey")
	}
}

const thirdParty = "third-party backup tools are not supported"

func (v *conversion) backupLacks() {
	for _, parameter := range []string{"@BackupSoftware", "@CompressionLevelNumeric", "@Threads", "@Throttle", "@EncryptionKey", "@AdaptiveCompression",
		"@DataDomainBoostHost", "@DataDomainBoostUser", "@DataDomainBoostDevicePath", "@DataDomainBoostLockboxPath"} {
		v.needs(parameter, "", thirdParty)
	}
	v.needs("@ObjectLevelRecoveryMap", "N", thirdParty)
	v.needs("@DataDomainBoostNoOutputTable", "N", thirdParty)
	v.needs("@ReadWriteFileGroups", "N", "maintd backs up whole databases")
	v.needs("@NoRecovery", "N", "a job never takes a database out of use; `maintd restore-script` writes the tail-log step")
	const newFiles = "every backup goes to new files, and only `keep` or `keep_chains` removes old ones"
	v.lacks("@Init", "N", newFiles)
	v.lacks("@Format", "N", newFiles)
	v.lacks("@ExpireDate", "", newFiles)
	v.lacks("@RetainDays", "", newFiles)
	v.lacks("@ExcludeSeedingFromLogBackup", "N", "use `maintd pause JOB` while seeding")
	v.carryYes("@AllowNonCopyOnlyBackupsOnForwarder", option("forwarder_logs"))
	v.lacks("@DatabaseOrder", "", "databases are backed up in parallel, the longest first")
	if v.no("@DirectoryCheck") {
		v.note("@DirectoryCheck = 'N' needs no option: missing directories are created")
	}
	if v.departs("@Stats", "") {
		v.note("@Stats needs no option: `maintd run` and `maintd status` show the percentage done")
	}
}
