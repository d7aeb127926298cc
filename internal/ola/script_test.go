package ola

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/maintd/maintd/config"
)

func TestACommandMeansTheSameHoweverItIsSaved(t *testing.T) {
	const arguments = `@Databases = 'Shop', @Directory = 'E:\Backup', @BackupType = 'FULL', @CleanupTime = 48`
	const plain = "EXECUTE dbo.DatabaseBackup " + arguments
	want := importText(t, plain).clean().has("databases: Shop", `directory: 'E:\Backup'`, "type: full", "keep: 2d", "!enabled").settings()
	doubled := strings.ReplaceAll(plain, "'", "''")
	for name, text := range map[string]string{
		"lower case":       `exec dbo.databasebackup @databases=N'Shop',@directory=n'E:\Backup',@backuptype='full',@cleanuptime=48;`,
		"three parts":      `EXEC [DBA Tools].[dbo]."DatabaseBackup" ` + arguments,
		"no schema":        "EXEC DBA..DatabaseBackup " + arguments,
		"no EXEC":          "DatabaseBackup " + arguments,
		"return value":     "USE [DBA]\nGO\nDECLARE @rc int\nEXEC @rc = DatabaseBackup " + arguments + "\nSELECT 'Return Value' = @rc\nGO 1",
		"leading commas":   "EXEC DatabaseBackup\n  " + strings.ReplaceAll(arguments, ", ", "\r\n\t,"),
		"spare commas":     "EXEC DatabaseBackup\n-- @Verify = 'Y'\n, " + arguments + ",\n-- @CopyOnly = 'Y'",
		"comments":         "/* EXEC IndexOptimize /* it's */ */ -- don't\rEXEC DatabaseBackup /* @Verify = 'Y', */ " + arguments + " -- , @Verify = 'Y'",
		"by position":      `EXEC DatabaseBackup 'Shop', 'E:\Backup', 'FULL', DEFAULT, 48`,
		"bare words":       `EXEC DatabaseBackup @Databases = Shop, @Directory = [E:\Backup], @BackupType = FULL, @CleanupTime = '48'`,
		"from a web page":  "\ufeff" + strings.ReplaceAll(plain, " ", "\u00a0") + "\u200b",
		"spelt-out NULLs":  plain + ", @URL = NULL, @Verify = 'N', @CleanupMode = 'AFTER_BACKUP', @DatabaseOrder = NULL, @LogToTable = 'Y', @Execute = 'Y'",
		"in a string":      "SET NOCOUNT ON; PRINT 'start'; EXEC ('" + doubled + "')",
		"in sp_executesql": "EXEC sys.sp_executesql N'" + doubled + "'",
		"sqlcmd":           `sqlcmd -E -S $(ESCAPE_SQUOTE(SRVR)) -d master -Q "` + plain + `" -b`,
		"sqlcmd, attached": `SQLCMD.EXE /E /S.\SQLEXPRESS /Q"` + strings.ReplaceAll(plain, ", ", ",\n") + `"`,
		"batch file":       "@echo off\nREM don't sqlcmd -Q \"EXEC IndexOptimize @x\"\n\"C:\\Program Files\\Tools\\sqlcmd.exe\" -E ^\n  -Q \"" + plain + `" -o D:\log.txt`,
		"shell script":     "#!/bin/sh\n# it's nightly\n/opt/mssql-tools/bin/sqlcmd -S localhost \\\n -Q \"" + plain + `"`,
		"PowerShell":       "Invoke-Sqlcmd -ServerInstance '(local)' -QueryTimeout 0 `\n -Query '" + doubled + "'",
	} {
		t.Run(name, func(t *testing.T) {
			if got := importText(t, text).clean().settings(); !slices.Equal(got, want) {
				t.Errorf("got %q\nwant %q", got, want)
			}
		})
	}
}

func TestEachCommandOfAFileBecomesAJob(t *testing.T) {
	im := importText(t, sample(t, "pasted.sql")+`sqlcmd -Q "`+checkAll+`" && sqlcmd -Q "`+indexUser+`"`).clean()
	if want := []string{"reindex", "update-stats", "backup-full", "checkdb", "checkdb-2", "reindex-2"}; !slices.Equal(im.Jobs, want) {
		t.Errorf("jobs %q, want %q", im.Jobs, want)
	}
	im.has("min_pages: 500", "!fill_factor", "description: 'Zürich''s nightly'").finds(Note, "will no longer expire", "has no schedule")
}

func TestNothingIsDroppedSilently(t *testing.T) {
	const disabled, enabled = "enabled: false", "!enabled"
	for _, c := range []struct{ text, problem, line string }{
		{indexUser + ", @FragmentationHihg = NULL", "@FragmentationHihg is not a parameter of IndexOptimize; did you mean @FragmentationHigh?", disabled},
		{checkAll + ", @FillFactor = 80", "@FillFactor is not a parameter of DatabaseIntegrityCheck", disabled},
		{"DECLARE @dbs sysname = 'Shop'\nEXEC IndexOptimize @Databases = @dbs", "@Databases is held in the variable @dbs", disabled},
		{fullUser + ", @CleanupTime = $(Hours)", "@CleanupTime is held in the variable $(Hours)", disabled},
		{fullUser + `, @Directory = 'E:\$(ESCAPE_NONE(MACH))'`, "@Directory holds a variable", disabled},
		{fullUser + `, @Directory = 'E:\%COMPUTERNAME%'`, "@Directory holds an environment variable", disabled},
		{fullUser + ", @CleanupTime = 24 * 7", "@CleanupTime cannot be read", disabled},
		{fullUser + ", @CleanupTime = -1", "@CleanupTime cannot be read", disabled},
		{fullUser + ", @Verify = ‘Y’", "straight quotes", disabled},
		{fullUser + ", @Verify = 'Yes'", "@Verify is none of Y, N", disabled},
		{fullUser + ", @Verify = 'Y', @verify = 'N'", "@verify is given twice", disabled},
		{fullUser + ", 'Y'", "argument 3, on line 1, has no name", disabled},
		{fullUser + ", @Description = 'Z\xfcrich'", "@Description is not UTF-8", disabled},
		{fullUser + ", @Description = 'a\x1bc'", "cannot be printed", disabled},
		{backupUser, "needs @BackupType", disabled},
		{"EXEC IndexOptimize", "needs one of @Databases and @AvailabilityGroups", disabled},
		{"IF DATEPART(dw, GETDATE()) = 1\n" + checkAll, "depends on the IF on line 1", disabled},
		{"BEGIN TRY PRINT 1 END TRY BEGIN CATCH " + checkAll + " END CATCH", "depends on the CATCH", disabled},
		{"IF 1 = 1 PRINT 1\nGO\n" + checkAll + "\nDELETE dbo.CommandLog", "DELETE on line 4 is not carried over", enabled},
		{checkAll + ";\necho \"" + indexUser + "\" | sqlcmd", "the text on line 2 holds a call", enabled},
		{checkAll + "\nsqlcmd -E -i more.sql", "sqlcmd without a query on line 2", enabled},
		{checkAll + "\nSET @sql = 'EXEC IndexOptimize @Databases = ' + @db", "SET on line 2 holds a call that cannot be read", enabled},
		{"SET @sql = 'EXEC IndexOptimize @Databases = ' + @db", "holds a call that cannot be read", "!task"},
		{`sqlcmd -S db1\A -Q "` + checkAll + "\"\n" + `sqlcmd -S db2 -Q "` + checkAll + `"`, "another server", `host: 'db1\A'`},
	} {
		t.Run(c.problem, func(t *testing.T) { importText(t, c.text).finds(Problem, c.problem).has(c.line) })
	}
}

func TestSecretsAreNeverRepeated(t *testing.T) {
	const secret = "hunter2"
	for _, text := range []string{
		`sqlcmd -U sa -P hunter2 -Q "` + fullUser + `"`,
		`sqlcmd -Usa -P"-Shunter2" -Q "` + fullUser + `"`,
		`sqlcmd -U sa -P -Shunter2 -Q "` + fullUser + `"`,
		"set SQLCMDPASSWORD=hunter2\n" + fullUser,
		fullUser + "\nother.exe -P @hunter2",
		`if exist x sqlcmd -P hunter2 -Q "` + fullUser + `"`,
		`Invoke-Sqlcmd -Password "hunter2" -Query "` + fullUser + `"`,
		"CREATE CREDENTIAL c WITH IDENTITY = 'x', SECRET = 'hunter2'\n" + fullUser,
		fullUser + ", @URL = 'https://a.blob.core.windows.net/b?sv=1&spr=https,http&sig=hunter2'",
		fullUser + ", @URL = 's3://key:hunter2?/x@host/bucket'",
		fullUser + ", @URL = 'https://a.example/b', @MirrorURL = 'https://key:hunter2@b.example/c'",
		fullUser + ", @Directory = 'https://a.example/b?sig=hunter2'",
		fullUser + ", @BackupSoftware = 'LITESPEED', @Encrypt = 'Y', @EncryptionKey = 'hunter2'",
		fullUser + ", @EncryptoinKey = 'hunter2'",
		fullUser + `, @BackupOptions = '{"s3": {"region": "x", "key": "hunter2"}}'`,
	} {
		im := importText(t, text)
		if strings.Contains(im.Config, secret) || slices.ContainsFunc(im.Findings, func(f Finding) bool { return strings.Contains(f.Text, secret) }) {
			t.Errorf("%s\nshows its secret:\n%s", text, im.Config)
		}
	}
}

func TestUnreadableFilesAreRefused(t *testing.T) {
	nested := checkAll
	for range maxDepth {
		nested = "EXEC ('" + strings.ReplaceAll(nested, "'", "''") + "')"
	}
	for want, text := range map[string]string{
		"line 2: a ' is not closed":   "\n" + checkAll + ", @NoIndex = 'Y",
		`line 1: a " is not closed`:   `sqlcmd -P hunter2" -Q "EXEC x"`,
		"line 1: a /* comment":        "/* /* */ " + checkAll,
		"without a byte order mark":   "E\x00X\x00",
		"line 2 holds a terminal's":   "\n\x1b[31m" + checkAll,
		"limit of 300000 words":       strings.Repeat("(", maxTokens+1),
		"nested deeper":               nested,
		"no sp_add_job above it":      "EXEC sp_add_jobstep @job_name = 'x', @command = 'y'",
		"more than the limit of 500 ": strings.Repeat("EXEC DatabaseIntegrityCheck 'a'\n", maxCalls+1),
		ErrNoCalls.Error():            "-- " + checkAll + "\nDBCC CHECKDB",
	} {
		commands, err := ReadFile(text)
		if err == nil {
			_, err = Import(commands, offline)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzImport checks that whatever can be read gives a valid config, in which no text acts as anything else.
func FuzzImport(f *testing.F) {
	f.Add(sample(f, "pasted.sql"))
	f.Add(sample(f, "scripted.sql"))
	f.Add(`sqlcmd -S db1,1433 -Q "` + fullUser + `, @FileName = '{Partial}x', @URL = 's3://a/b'"`)
	f.Add(checkAll + ", @CheckCommands = 'CHECKTABLE', @Objects = 'a.[b.c].%, -[x]]y].b.c'")
	f.Add("sp_add_job @job_name='a''b' EXEC sp_add_jobstep @command='IndexOptimize a' EXEC sp_add_jobschedule @freq_type=32, @freq_interval=9, @freq_relative_interval=16, @freq_subday_type=4, @freq_subday_interval=50")
	f.Fuzz(func(t *testing.T, text string) {
		commands, err := ReadFile(text)
		if err != nil {
			return
		}
		result, err := Import(commands, offline)
		if errors.Is(err, ErrNoCalls) || err != nil && strings.Contains(err.Error(), "limit") {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		loaded, err := config.Parse(config.Source{Text: []byte(result.Config)}, offline.Tasks)
		if err != nil || len(loaded.Jobs) != len(result.Jobs) {
			t.Fatalf("%v, with jobs %q in\n%s", err, result.Jobs, result.Config)
		}
		if oneLine := strings.ReplaceAll(result.Config, "\n", ""); printable(oneLine) != oneLine {
			t.Fatalf("not plain text: %q", result.Config)
		}
	})
}
