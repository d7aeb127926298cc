package backup

import (
	"context"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

func TestEachOptionIsAcceptedAndRestores(t *testing.T) {
	const bucket = "s3://s3.example/bucket"
	for _, c := range []struct {
		server        estate.Server
		options, want string
		files         int
	}{
		{estate.Server{}, ``, `TO DISK = N'D:\Backup\SIM-`, 1},
		{estate.Server{Version: 2016}, ``, `WITH CHECKSUM, COMPRESSION`, 1},
		{estate.Server{Linux: true, Version: 2017}, ``, `N'/var/opt/mssql/backup/SIM-`, 1},
		{estate.Server{Edition: estate.Standard}, `checksum: false`, `NO_CHECKSUM, COMPRESSION`, 1},
		{estate.Server{Edition: estate.Express}, `name: "it's", description: d`, `WITH CHECKSUM, NAME = N'it''s', DESCRIPTION = N'd'`, 1},
		{estate.Server{}, `directory: ['E:\', '\\nas\b'], files: 4, mirror: 'F:\m', compress: false`, `MIRROR TO DISK = N'F:\m\`, 8},
		{estate.Server{}, `directory: 'E:\', folder: '', max_file_size: 300MB`, `_3_m`, 3},
		{estate.Server{}, `buffer_count: 9, max_transfer_size: 1MB, block_size: 4KB`, `BUFFERCOUNT = 9, MAXTRANSFERSIZE = 1048576, BLOCKSIZE = 4096`, 1},
		{estate.Server{Version: 2025}, `compression_algorithm: ZSTD, compression_level: high`, `(ALGORITHM = ZSTD, LEVEL = HIGH)`, 1},
		{estate.Server{Certificates: []string{"c]"}}, `certificate: 'c]'`, `AES_256, SERVER CERTIFICATE = [c]]])`, 1},
		{estate.Server{AsymmetricKeys: []string{"k"}}, `asymmetric_key: k, encryption_algorithm: aes_128`, `AES_128, SERVER ASYMMETRIC KEY = [k]`, 1},
		{estate.Server{Credentials: []string{container}}, `url: '` + container + `', files: 2`, `MAXTRANSFERSIZE = 4194304`, 2},
		{estate.Server{Credentials: []string{"key"}}, `url: '` + container + `', credential: key`, `CREDENTIAL = N'key'`, 1},
		{estate.Server{Credentials: []string{bucket}}, `url: '` + bucket + `', s3_region: eu-west-1`, `RESTORE_OPTIONS = N'{"s3":{"region":"eu-west-1"}}'`, 1},
	} {
		e := shop()
		e.Server = c.server
		inLab(t, e, func(l *lab) {
			for _, kind := range []string{"full", "diff", "log"} {
				r := l.run(kind, strings.TrimSuffix("verify: true, type: "+kind+", "+c.options, ", "))
				if l.expectSteps(r, kind+" verify"); r.Warnings != nil {
					t.Errorf("%s: %q", c.options, r.Warnings)
				}
				if kind == "full" {
					l.says(r.Statements(), c.want)
					l.expectFiles("", c.files)
				}
			}
			script, err := l.fromRecord(restore.Request{Database: "Shop", As: "Copy"})
			l.must(err)
			if commits, err := l.restored(script); err != nil || commits != 3 {
				t.Errorf("%s: %d transactions, %v", c.options, commits, err)
			}
		})
	}
}

func TestWhatTheServerLacksFailsTheRun(t *testing.T) {
	for options, server := range map[string]estate.Server{
		`compress: true`:              {Edition: estate.Express},
		`certificate: c`:              {Edition: estate.Express},
		`mirror: 'E:\m'`:              {Edition: estate.Standard},
		`compression_algorithm: zstd`: {Version: 2022},
		`url: 's3://s3.example/b'`:    {Version: 2019},
		`type: full`:                  {Edition: estate.AzureDatabase},
		`copy_only: true`:             {Edition: estate.AzureInstance},
	} {
		e := shop()
		e.Server = server
		inLab(t, e, func(l *lab) {
			if r := l.try("job", options); r.Err == nil || r.Attempts != nil {
				t.Errorf("%s: %+v", options, r)
			}
		})
	}
}

func TestSkipsAndFailuresByState(t *testing.T) {
	for _, c := range []struct {
		db            estate.Database
		options, says string
		fails         bool
	}{
		{estate.Database{State: estate.Offline}, ``, "offline", false},
		{estate.Database{State: estate.Restoring}, ``, "restoring", false},
		{estate.Database{Standby: true}, ``, "standby", false},
		{estate.Database{Recovery: estate.Simple}, `type: log`, "simple recovery", false},
		{estate.Database{LogShipped: true}, `type: log`, "log shipping", false},
		{estate.Database{ReadOnly: true}, `type: log`, "read-only", false},
		{estate.Database{ReadOnly: true}, `updateability: read_write`, "only read-write", false},
		{estate.Database{State: estate.Suspect}, ``, "suspect", true},
		{estate.Database{State: estate.Recovering}, `type: log`, "recovering", true},
		{estate.Database{SingleUser: true}, ``, "one user", true},
		{estate.Database{Access: estate.ReadAccess}, ``, "permission denied", true},
		{estate.Database{BadPage: true}, ``, "error 3043", true},
		{estate.Database{}, `type: diff, on_no_base: fail`, "on_no_base", true},
		{estate.Database{}, `type: log, copy_only: true`, "no log chain", true},
	} {
		c.db.Name = "Shop"
		inLab(t, estate.Estate{Databases: []estate.Database{c.db}}, func(l *lab) {
			r := l.try("job", c.options)
			if l.says(fmt.Sprint(r.Skips, r.Err), c.says); (r.Err != nil) != c.fails {
				t.Errorf("%+v: error %v", c.db, r.Err)
			}
			l.expectFiles("", 0)
		})
	}
}

func TestSystemDatabases(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.expectSteps(l.Run(l.use("full", "")), "full full full full")
		l.expectSteps(l.Run(l.use("diff", "type: diff"), "system"), "full diff diff")
		l.expectSteps(l.Run(l.use("log", "type: log"), "system"), "log")
		l.says(l.Run(l.use("full"), "tempdb").Err, "tempdb cannot")
	})
}

func TestWithoutBaseBecomesFullWithTheFullJobsOptions(t *testing.T) {
	for _, kind := range []string{"diff", "log"} {
		inLab(t, shop(), func(l *lab) {
			l.use("full", `directory: 'F:\Full', verify: true`)
			task := l.use(kind, `directory: 'L:\Small', type: `+kind)
			in, work := l.planned(task)
			if work.Queue != tasks.Backups {
				t.Errorf("the full backup goes to %s", work.Queue)
			}
			r := l.run(kind)
			l.expectSteps(r, "full verify")
			l.says(r.Warnings, "becomes a full one")
			l.says(l.Step(l.t.Context(), task, in, work, work.Steps[0]).Skipped, "meanwhile")
			l.expectSteps(l.run(kind), kind)
			l.expectFiles(`F:\Full`, 1)
			l.expectFiles(`L:\Small`, 1)
			l.expectRestores("Shop")
		})
	}
}

func TestChainThatBreaksAfterPlanning(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		task := l.use("log", "type: log")
		in, work := l.planned(task)
		l.must(l.exec("ALTER DATABASE Shop SET RECOVERY SIMPLE"))
		l.says(l.Step(l.t.Context(), task, in, work, work.Steps[0]).Skipped, "simple recovery")
		l.must(l.exec("ALTER DATABASE Shop SET RECOVERY FULL"))
		r := l.CarryOut(task, in, tasks.Plan{Work: []tasks.Work{work}})
		if l.expectSteps(r, "full"); r.Attempts[0].More[0].Queue != tasks.Backups {
			t.Errorf("more work: %+v", r.Attempts[0].More)
		}
		l.expectRecords(l.attempts(), 0)
	})
}

func TestOthersFullBackupsAsBases(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.must(l.exec(`BACKUP DATABASE Shop TO DISK = N'D:\other.bak'`))
		l.expectSteps(l.run("diff", "type: diff"), "diff")
		l.expectSteps(l.run("log", "type: log"), "log")
		l.server.SnapshotBackup("Shop")
		l.says(l.run("diff").Warnings, "snapshot")
		l.must(l.exec(`BACKUP DATABASE Shop TO DISK = N'NUL'`))
		l.expectSteps(l.run("diff"), "full")
		l.expectSteps(l.run("diff"), "diff")
		l.expectRestores("Shop")
	})
}

func TestDatabaseRestoredFromAnotherGetsItsOwnChain(t *testing.T) {
	for kind, want := range map[string]string{"diff": "full retention", "log": "full log retention retention"} {
		inLab(t, shop(), func(l *lab) {
			l.run("full", "keep_chains: 1")
			script, err := l.fromServer(restore.Request{Database: "Shop", As: "Test"})
			l.must(err)
			l.must(l.exec(script.SQL))
			l.server.Commit("Test")
			l.expectSteps(l.Run(l.use(kind, "keep_chains: 1, type: "+kind), "Test"), want)
			l.run("full")
			l.expectFiles(`\Shop\`, 1)
			l.expectRestores("Test")
		})
	}
}

func TestChangeThresholds(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		l.expectSteps(l.run("diff", "type: diff, full_if_smaller: 1GB"), "full")
		l.expectSteps(l.run("diff", "type: diff, full_if_smaller: 1MB, full_if_changed: 10"), "diff")
		for range 100 {
			l.server.Commit("Shop")
		}
		l.expectSteps(l.run("diff"), "full")

		l.expectSteps(l.run("log", "type: log, min_log_size: 500MB, max_log_interval: 1h"), "log")
		l.says(l.run("log").Skips, "less than 500MB")
		time.Sleep(time.Hour)
		l.expectSteps(l.run("log"), "log")
	})
}

func TestAwkwardNamesAndHugeLSNs(t *testing.T) {
	names := []string{"a", " a", "a/b", "ab", "a]'b\n--", strings.Repeat("長", 120)}
	for _, linux := range []bool{false, true} {
		e := estate.Estate{Server: estate.Server{Linux: linux, UTCOffsetMinutes: -300}}
		for _, name := range names {
			// The LSNs gain a digit on the way.
			first, _ := new(big.Int).SetString("999999999999999995000000", 10)
			e.Databases = append(e.Databases, estate.Database{Name: name, FirstLSN: first})
		}
		inLab(t, e, func(l *lab) {
			for _, kind := range []string{"full", "log", "full", "diff", "log"} {
				for _, name := range names {
					l.server.Commit(name)
				}
				l.must(l.Run(l.use(kind, "keep_chains: 1, type: "+kind), "user").Err)
				time.Sleep(time.Minute)
			}
			folders := map[string]bool{}
			for _, path := range l.files("_FULL_") {
				folders[media.Parent(path)] = true
			}
			if l.expectFiles("", 3*len(names)); len(folders) != len(names) {
				t.Errorf("folders: %v", folders)
			}
			for _, name := range names {
				l.expectRestores(name)
			}
		})
	}
}

func TestFullDiskNamesTheCauseAndLeavesNothing(t *testing.T) {
	e := shop()
	e.Server.BackupDiskMB = 300
	inLab(t, e, func(l *lab) {
		l.run("full", "files: 2, keep_chains: 1")
		good := l.files("")
		err := l.try("full").Err
		if l.says(err, "not enough space", "error 3202"); strings.Contains(err.Error(), "terminating abnormally") {
			t.Errorf("error 3013 hides the cause: %v", err)
		}
		l.says(l.files(""), good...)
		l.expectFiles("", 2)
		l.expectRecords(l.attempts(), 0)
	})
}

func TestDirectoryThatCannotBeMade(t *testing.T) {
	e := shop()
	e.Server.DeniedPaths = []string{`E:\`}
	inLab(t, e, func(l *lab) { l.says(l.try("full", `directory: 'E:\b'`).Err, `E:\b\`, "Access is denied") })
}

func TestLoginThatIsNoSysadmin(t *testing.T) {
	e := shop()
	e.Server.Denied = []string{"VIEW ANY DEFINITION", "VIEW SERVER STATE"}
	inLab(t, e, func(l *lab) {
		l.says(l.try("full", "").Err, "only a sysadmin")
		l.use("full", "folder: ''")
		l.expectSteps(l.run("diff", "type: diff, folder: ''"), "full")
		l.expectSteps(l.run("diff"), "diff")
	})
}

func TestInterruptedBackupIsSettled(t *testing.T) {
	for _, fault := range []estate.Fault{{DropConnection: true}, {Hang: true}} {
		inLab(t, shop(), func(l *lab) {
			fault.Times = 1
			l.server.AddFault(fault)
			task := l.use("full", "files: 2")
			in, work := l.planned(task)
			ctx, cancel := context.WithTimeout(l.t.Context(), time.Minute)
			defer cancel()
			first := l.Step(ctx, tasktest.Uninspected(task), in, work, work.Steps[0])
			l.expectFiles("", 2)
			if settled, done := l.Inspect(task, first); first.Err == nil || done || settled.Err != nil {
				t.Fatalf("%v, then done %t, %v", first.Err, done, settled.Err)
			}
			l.expectFiles("", 0)
			if again := l.Step(l.t.Context(), task, in, work, work.Steps[0]); again.Err != nil || again.Statements[0] == first.Statements[0] {
				t.Errorf("the retry: %v, %s", again.Err, again.Statements)
			}
		})
	}
}

func TestCrashIsSettledByTheNextBackup(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		full, log := l.use("full", "verify: true"), l.use("log", "type: log")
		in, work := l.planned(full)
		l.crashIn(full, in, work.Steps[0], time.Second)
		l.expectFiles("", 1)
		l.crashIn(full, in, work.Steps[0], time.Hour)
		r := l.CarryOut(full, in, tasks.Plan{Work: []tasks.Work{work}})
		l.says(r.Attempts[0].Output, "had finished")
		l.expectSteps(r, "full verify")
		l.expectFiles("", 1)

		in, work = l.planned(log)
		l.crashIn(log, in, work.Steps[0], time.Hour)
		l.run("log")
		l.expectFiles(".trn", 2)
		l.expectRecords(l.attempts(), 0)
		l.expectRestores("Shop")
	})
}

func TestLogBackupLeavesARunningFullAlone(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.run("full", "")
		full := l.use("full")
		in, work := l.planned(full)
		ended := make(chan error)
		go func() { ended <- l.Step(l.t.Context(), full, in, work, work.Steps[0]).Err }()
		time.Sleep(time.Second)
		r := l.Run(l.use("log", "type: log"), "Shop")
		if l.expectSteps(r, "log"); r.Warnings != nil {
			t.Error(r.Warnings)
		}
		l.expectRecords(l.attempts(), 1)
		l.must(<-ended)
		l.expectFiles(".bak", 2)
	})
}

func TestOneOf300DatabasesGoesOfflineAndOneIsDropped(t *testing.T) {
	var e estate.Estate
	for i := range 300 {
		e.Databases = append(e.Databases, estate.Database{Name: fmt.Sprintf("db%03d", i)})
	}
	inLab(t, e, func(l *lab) {
		task := l.use("full", "")
		var inputs []tasks.Input
		var plans []tasks.Plan
		for _, db := range e.Databases {
			in := l.Input(db.Name)
			plan, err := task.Plan(l.t.Context(), in)
			l.must(err)
			inputs, plans = append(inputs, in), append(plans, plan)
		}
		l.must(l.exec("ALTER DATABASE db150 SET OFFLINE; DROP DATABASE db200"))
		for i, in := range inputs {
			r := l.CarryOut(task, in, plans[i])
			if (r.Err != nil) != (i == 150) || (sqlserver.Classify(r.Attempts[0].Err) == sqlserver.Vanished) != (i == 200) {
				t.Errorf("%s: %v", in.Database.Name, r.Attempts[0].Err)
			}
		}
		l.expectFiles("", 298)
	})
}
