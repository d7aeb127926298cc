package ola

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

func TestTheDocsAndTheImporterKnowTheSameParameters(t *testing.T) {
	firstCell, parameter := regexp.MustCompile("(?m)^\\| `@[^|]*"), regexp.MustCompile(`@\w+`)
	for name, p := range procedures {
		page, err := os.ReadFile("../../docs/ola/" + name + ".md")
		if err != nil {
			t.Fatal(err)
		}
		documented := parameter.FindAllString(strings.ToLower(strings.Join(firstCell.FindAllString(string(page), -1), " ")), -1)
		known := slices.Collect(maps.Keys(p.retired))
		for _, asked := range convert(call{procedure: name}, nil).asked {
			known = append(known, strings.ToLower(asked))
		}
		for _, each := range slices.Concat(documented, known, p.positions, slices.Collect(maps.Values(p.retired))) {
			if each = strings.ToLower(each); !slices.Contains(known, each) || !slices.Contains(documented, each) {
				t.Errorf("%s %s: known %t, documented %t", p.name, each, slices.Contains(known, each), slices.Contains(documented, each))
			}
		}
	}
}

func TestParametersBecomeOptions(t *testing.T) {
	const diff, log = backupUser + ", @BackupType = 'DIFF'", backupUser + ", @BackupType = 'LOG'"
	for _, c := range []struct {
		command string
		lines   []string
	}{
		{indexUser, []string{"task: reindex", "databases: user", "medium: [reorganize, rebuild-online, rebuild-offline]", "high: [rebuild-online, rebuild-offline]",
			"resumable: never", "low_priority_wait: 0", "lock_timeout: 7d", "columnstore: none", "rescan_after: 0", "!low:", "!statistics"}},
		{indexUser + `, @FragmentationLow = 'INDEX_REORGANIZE', @FragmentationMedium = NULL, @FragmentationHigh = ' index_rebuild_offline ',
			@FragmentationLevel1 = 50, @FragmentationLevel2 = 80, @MinNumberOfPages = 0, @MaxNumberOfPages = 9000, @SortInTempdb = 'Y', @MaxDOP = 4,
			@FillFactor = 90, @PadIndex = 'N', @DataCompression = 'PAGE', @LOBCompaction = 'N', @MSShippedObjects = 'Y', @Delay = 5, @LockTimeout = 0`,
			[]string{"low: reorganize", "medium: none", "high: rebuild-offline", "medium_fragmentation: 50", "high_fragmentation: 80", "min_pages: 0", "max_pages: 9000",
				"sort_in_tempdb: true", "maxdop: 4", "fill_factor: 90", "pad_index: off", "data_compression: page", "lob_compaction: false", "ms_shipped: true", "delay: 5s", "lock_timeout: 0s"}},
		{indexUser + ", @Resumable = 'Y', @WaitAtLowPriorityMaxDuration = 5, @WaitAtLowPriorityAbortAfterWait = 'BLOCKERS', @TimeLimit = 5400, @PageCountLevel = 10",
			[]string{"resumable: always", "low_priority_wait: 5m", "abort_after_wait: blockers", "time_limit: 1h30m", "on_close: finish", "min_pages: 10"}},
		{indexUser + ", @UpdateStatistics = 'INDEX', @PartitionLevel = 'N', @StatisticsSample = 25",
			[]string{"partition_level: false", "statistics: true\nstatistics_options:\nscope: index\nonly_modified: false\nsample: 25%", "persisted_sample: ignore", "incremental: false"}},
		{statsUser + ", @UpdateStatistics = 'ALL', @StatisticsModificationLevel = 5, @StatisticsSample = 100, @StatisticsPersistSample = 'Y', @FillFactor = 80",
			[]string{"task: update-stats", "modified_percent: 5", "modified_sqrt: true", "sample: full", "persisted_sample: set", "!only_modified", "!fill_factor", "!medium", "!enabled"}},
		{statsUser + ", @UpdateStatistics = 'COLUMNS', @OnlyModifiedStatistics = 'Y', @StatisticsResample = 'Y'", []string{"scope: columns", "only_modified: true", "sample: resample"}},
		{statsUser, []string{"enabled: false"}},
		{indexUser + ", @Execute = 'N'", []string{"enabled: false"}},
		{indexUser + ", @Indexes = 'ALL_INDEXES'", []string{"!tables", "!indexes"}},
		{indexUser + ", @Indexes = 'A.dbo.T, %.[s.x].%'", []string{"tables: ['A.dbo.T', '%.[s.x].%']"}},
		{indexUser + ", @Indexes = 'ALL_INDEXES, -A.dbo.T, -A.dbo.U.IX'", []string{"indexes: ['-A.dbo.T.%', '-A.dbo.U.IX']"}},
		{"EXEC IndexOptimize @AvailabilityGroups = 'ALL_AVAILABILITY_GROUPS, -East'", []string{"databases: ['ag:%', '-ag:East']"}},
		{"EXEC IndexOptimize 'ALL_DATABASES,\n -system_databases,\n-AVAILABILITY_GROUP_DATABASES'", []string{"databases: [all, '-system', '-ag:%']"}},

		{checkAll, []string{"task: checkdb", "databases: all", "lock_timeout: 7d", "!checks"}},
		{checkAll + `, @CheckCommands = 'CHECKALLOC,CHECKTABLE,CHECKCATALOG', @Objects = 'ALL_OBJECTS, -A.dbo.T', @DataPurity = 'Y', @NoIndex = 'Y', @TabLock = 'Y',
			@ExtendedLogicalChecks = 'Y', @AvailabilityGroupReplicas = 'PREFERRED_BACKUP_REPLICA', @Updateability = 'READ_WRITE', @DatabaseOrder = 'DATABASE_SIZE_DESC'`,
			[]string{"checks: [allocation, tables, catalog]", "tables: '-A.dbo.T'", "data_purity: true", "no_index: true", "tablock: true", "extended_checks: true",
				"replicas: preferred-backup", "updateability: read-write", "order: fastest"}},
		{checkAll + ", @CheckCommands = 'CHECKFILEGROUP', @FileGroups = 'A.PRIMARY', @PhysicalOnly = 'Y'", []string{"checks: filegroups", "filegroups: 'A.PRIMARY'", "physical_only: true"}},

		{fullUser, []string{"task: backup", "databases: user", "checksum: false", "!verify", "!keep", "!on_no_base", "!directory"}},
		{fullUser + `, @Directory = 'E:\a, F:\b', @MirrorDirectory = 'G:\a, H:\b', @NumberOfFiles = 4, @CleanupTime = 170, @MirrorCleanupTime = 170, @CopyOnly = 'Y',
			@Compress = 'Y', @CompressionAlgorithm = 'ZSTD', @CompressionLevel = 'HIGH', @BlockSize = 65536, @BufferCount = 50, @MaxTransferSize = 4194304,
			@MinBackupSizeForMultipleFiles = 1024, @Encrypt = 'Y', @EncryptionAlgorithm = 'AES_128', @ServerCertificate = 'My Cert', @Updateability = 'READ_ONLY'`,
			[]string{`directory: ['E:\a', 'F:\b']`, `mirror: ['G:\a', 'H:\b']`, "files: 4", "keep: 7d2h", "copy_only: true", "compress: true", "compression_algorithm: zstd", "compression_level: high",
				"block_size: 64KB", "buffer_count: 50", "max_transfer_size: 4MB", "stripe_from: 1GB", "encryption_algorithm: aes_128", "certificate: 'My Cert'", "updateability: read_only"}},
		{fullUser + ", @CleanupTime = 0, @Compress = 'N', @MaxFileSize = 500", []string{"keep_chains: 1", "!keep:", "compress: false", "max_file_size: 500MB"}},
		{fullUser + `, @StringDelimiter = ';', @Directory = 'E:\a,b;F:\c'`, []string{`directory: ['E:\a,b', 'F:\c']`}},
		{fullUser + `, @URL = 's3://s3.example.com:9000/b', @BackupOptions = '{"s3": {"region":"eu-west-1"}}'`, []string{"url: 's3://s3.example.com:9000/b'", "s3_region: eu-west-1"}},
		{fullUser + ", @URL = 'https://a.blob.core.windows.net/b', @Credential = 'Key'", []string{"credential: Key"}},
		{log + ", @AllowNonCopyOnlyBackupsOnForwarder = 'Y'", []string{"forwarder_logs: true"}},
		{diff, []string{"type: diff", "on_no_base: fail"}},
		{diff + ", @ChangeBackupType = 'Y', @ModificationLevel = 50, @MinDatabaseSizeForDifferentialBackup = 100", []string{"on_no_base: full", "full_if_changed: 50", "full_if_smaller: 100MB"}},
		{log + ", @LogSizeSinceLastLogBackup = 1024, @TimeSinceLastLogBackup = 300, @ExcludeLogShippedFromLogBackup = 'N', @OverrideBackupPreference = 'Y', @FileExtensionLog = 'log', @FileExtensionFull = 'x'",
			[]string{"min_log_size: 1GB", "max_log_interval: 5m", "include_log_shipped: true", "ignore_preference: true", "extension: log"}},
		{fullUser + ", @DirectoryStructure = '{DatabaseName}{DirectorySeparator}{BackupType}_{Partial}', @FileName = '{DatabaseName}_{Day}.{FileExtension}'",
			[]string{"folder: '{DatabaseName}/{BackupType}'", "ag_folder: '" + groupFolder + "'", "file_name: '{DatabaseName}_{Day}'", "ag_file_name: '" + groupFileName + "'"}},
		{fullUser + ", @DirectoryStructure = NULL, @AvailabilityGroupDirectoryStructure = NULL", []string{"folder: ''", "!ag_folder"}},
		{fullUser + ", @AvailabilityGroupDirectoryStructure = NULL, @DirectoryStructureCase = 'LOWER', @FileNameCase = 'LOWER', @TokenTimezone = 'UTC', @BackupSetName = 'null'",
			[]string{"!folder", "ag_folder: '/'", "name_case: lower", "name_time: utc", "name: 'null'"}},
	} {
		t.Run("", func(t *testing.T) { importText(t, c.command).clean().has(c.lines...) })
	}
}

func TestWhatHasNoOptionIsNamed(t *testing.T) {
	const disabled, enabled = "enabled: false", "!enabled"
	for _, c := range []struct{ command, problem, line string }{
		{indexUser + ", @DatabaseOrder = 'DATABASE_SIZE_ASC'", "@DatabaseOrder is not carried over", enabled},
		{indexUser + ", @LockMessageSeverity = 10", "@LockMessageSeverity", enabled},
		{indexUser + ", @ExecuteAsUser = 'dbo'", "@ExecuteAsUser", enabled},
		{indexUser + ", @WaitAtLowPriorityMaxDuration = 0, @WaitAtLowPriorityAbortAfterWait = 'SELF'", "@WaitAtLowPriorityMaxDuration", "low_priority_wait: 1m"},
		{indexUser + ", @FillFactor = 900", "@FillFactor is not carried over as fill_factor: 900 is too large", "!fill_factor"},
		{indexUser + ", @FragmentationLevel2 = 2", "do not go together", disabled},
		{indexUser + ", @FragmentationHigh = 'INDEX_REBUILD'", "@FragmentationHigh has an entry", disabled},
		{indexUser + ", @Indexes = '-A.dbo.T'", "only excludes", disabled},
		{indexUser + ", @Indexes = 'dbo.T'", `"dbo.T"`, disabled},
		{"EXEC IndexOptimize 'Shop[0-9]%'", "[ranges]", disabled},
		{fullUser + ", @CleanupMode = 'BEFORE_BACKUP'", "@CleanupMode", enabled},
		{fullUser + ", @Init = 'Y'", "@Init", enabled},
		{fullUser + ", @FileName = '{DatabaseName}_{Microsecond}'", "{Microsecond} in @FileName", "file_name: '{DatabaseName}'"},
		{fullUser + `, @MirrorDirectory = 'F:\m', @CleanupTime = 24, @MirrorCleanupTime = 72`, "@MirrorCleanupTime", "keep: 3d"},
		{fullUser + `, @MirrorDirectory = 'F:\m', @CleanupTime = 24`, "@MirrorCleanupTime", "!keep"},
		{fullUser + ", @URL = 'https://a.example/b?sig=x'", "SAS token", "url: 'https://a.example/b'"},
		{fullUser + ", @URL = 'https://a.example/b', @CleanupTime = 24", "@CleanupTime is not carried over as keep", disabled},
		{fullUser + ", @Directory = 'NUL'", "NUL", disabled},
		{fullUser + ", @Directory = 'Backup'", "@Directory is not carried over as directory", disabled},
		{fullUser + ", @Encrypt = 'Y'", "@ServerCertificate", disabled},
		{fullUser + ", @CompressionLevel = 4", "third-party", disabled},
		{fullUser + ", @BackupSoftware = 'SQLBACKUP'", "@BackupSoftware", disabled},
		{fullUser + ", @ReadWriteFileGroups = 'Y'", "@ReadWriteFileGroups", disabled},
		{backupUser + ", @BackupType = 'LOG', @NoRecovery = 'Y'", "@NoRecovery", disabled},
	} {
		t.Run(c.problem, func(t *testing.T) { importText(t, c.command).finds(Problem, c.problem).has(c.line) })
	}
}

func TestBackupsFollowTheServersDefaults(t *testing.T) {
	commands, _ := ReadFile(fullUser)
	importWith(t, commands, offline).has("checksum: false", "!compress").finds(Note, "Compression is left on")
	importWith(t, commands, connected(t, Server{})).has("checksum: false", "compress: false")
	importWith(t, commands, connected(t, Server{Checksums: true, Compresses: true, Replicated: true})).has("!checksum", "!compress").finds(Note, "list all their replicas")
}

func TestDifferingCleanupTimesAreNoted(t *testing.T) {
	importText(t, fullUser+", @CleanupTime = 24\n"+backupUser+", @BackupType = 'LOG'").clean().finds(Note, "differ in @CleanupTime")
}

func TestADatabasesNameSelectsThatDatabaseAlone(t *testing.T) {
	names := []string{"user", "All", "ag:x", "-a", " a", "a", "a,b", "b", "a.b", "a]b", "[a]", "a_b", "it's", "no", "#1: {x}", "数据"}
	for _, name := range names {
		im := importText(t, "EXEC DatabaseIntegrityCheck @StringDelimiter = '|', @Databases = "+sqlserver.Literal(sqlserver.Name(name))).clean()
		for _, other := range names {
			if got := im.loaded.Jobs[0].Databases.Includes(sqlserver.Server{}, tasks.Database{Name: other, ID: 5}); got != (other == name) {
				t.Errorf("%q selects %q: %t\n%s", name, other, got, im.Config)
			}
		}
	}
}

func connected(t *testing.T, server Server) Options {
	options := offline
	dsn, err := sqlserver.ParseDSN("sqlserver://dba:hunter2@db1.example.com")
	if err != nil {
		t.Fatal(err)
	}
	server.Name, server.DSN = `DB1\SALES`, dsn
	options.Server, options.Timezone = &server, ""
	return options
}

// Each parameter gets values that it may not expect. The config must load, and must show that the parameter was there.
func TestNoParameterIsIgnored(t *testing.T) {
	for _, base := range []string{indexUser + ", @UpdateStatistics = 'ALL'", checkAll, fullUser} {
		s, _ := readScript(base)
		plain := importText(t, base).Config
		for _, parameter := range slices.Compact(slices.Sorted(slices.Values(convert(s.calls[0], nil).asked))) {
			// These three matter only to a list, or to another type of backup.
			shows := slices.Contains([]string{"@StringDelimiter", "@FileExtensionDiff", "@FileExtensionLog"}, parameter)
			for _, value := range []string{"'Y'", "'N'", "2147483647", "'-[a]], #b: {c}'"} {
				shows = importText(t, base+", "+parameter+" = "+value).Config != plain || shows
			}
			if !shows {
				t.Errorf("%s changes nothing in %s", parameter, base)
			}
		}
	}
}
