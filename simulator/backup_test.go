package simulator_test

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
)

// operator is a session that types statements, and expects their outcomes.
type operator struct {
	*simulator.Server
	t       *testing.T
	session *sqlserver.Session
}

func operate(t *testing.T, e estate.Estate, network *simulator.Network) operator {
	t.Helper()
	server := simtest.Start(t, e, simulator.Options{Network: network})
	dsn, err := sqlserver.ParseDSN(server.DSN())
	if err != nil {
		t.Fatal(err)
	}
	pool := sqlserver.NewPool(dsn, server)
	t.Cleanup(pool.Close)
	session, err := pool.Get(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(session.Close)
	return operator{server, t, session}
}

// script runs a statement a line. One that ends in "-- n" must fail with that error first.
func (o operator) script(lines string) {
	o.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		statement, want, _ := strings.Cut(strings.TrimSpace(line), " -- ")
		_, err := o.session.Exec(o.t.Context(), statement)
		if numbers := sqlserver.Numbers(err); (err == nil) != (want == "") || err != nil && !strings.HasPrefix(fmt.Sprint(numbers), "["+want) {
			o.t.Errorf("%s: got %v, want %q", statement, err, want)
		}
	}
}

func (o operator) text(query string) string {
	o.t.Helper()
	rows, err := sqlserver.Query(o.t.Context(), o.session, query, func(s *string) []any { return []any{s} })
	if err != nil {
		o.t.Fatalf("%s: %v", query, err)
	}
	return strings.Join(rows, " ")
}

func TestBackupRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := simtest.Shop(1000)
		e.Server.Credentials, e.Server.DeniedPaths = []string{"https://a.example/c"}, []string{`S:\`}
		e.Databases = append(e.Databases, estate.Database{Name: "Bad", BadPage: true}, estate.Database{Name: "Off", State: estate.Offline})
		operate(t, e, nil).script(`
			BACKUP LOG Shop TO DISK = 'a' -- 4214 3013
			BACKUP DATABASE Shop TO DISK = 'a' WITH DIFFERENTIAL -- 3035
			BACKUP DATABASE Shop TO DISK = 'copy' WITH COPY_ONLY
			BACKUP DATABASE Shop TO DISK = 'a' WITH DIFFERENTIAL -- 3035
			BACKUP LOG msdb TO DISK = 'a' -- 4208
			BACKUP LOG master TO DISK = 'a' -- 4212
			BACKUP DATABASE tempdb TO DISK = 'a' -- 3147
			BACKUP DATABASE [Off] TO DISK = 'a' -- 942
			BACKUP DATABASE Nope TO DISK = 'a' -- 911
			BACKUP DATABASE Bad TO DISK = 'bad' WITH CHECKSUM -- 3043
			BACKUP DATABASE Shop TO DISK = 'E:\no\a' -- 3201
			BACKUP DATABASE Shop TO DISK = 'S:\a' -- 3201
			BACKUP DATABASE Shop TO DISK = 'E:\a?' -- 3201
			BACKUP DATABASE Shop TO DISK = 'a' WITH CHECKSUM, NO_CHECKSUM -- 3031
			BACKUP DATABASE Shop TO DISK = 'a' WITH FAST -- 155
			BACKUP DATABASE Shop TO DISK = 'a' WITH COMPRESSION (ALGORITHM = ZSTD) -- 102
			BACKUP DATABASE Shop TO DISK = 'a' WITH MAXTRANSFERSIZE = 100000 -- 3217
			BACKUP DATABASE Shop TO DISK = 'a' WITH ENCRYPTION (ALGORITHM = AES_256, SERVER CERTIFICATE = c) -- 15151
			BACKUP DATABASE Shop TO DISK = 'a' MIRROR TO DISK = 'b' -- 3215
			BACKUP DATABASE Shop TO DISK = 'copy', DISK = 'b' -- 3231
			BACKUP DATABASE Shop TO DISK = 'copy' WITH COMPRESSION -- 3098
			BACKUP DATABASE Shop TO URL = 'https://a.example/other/a' -- 3201
			BACKUP DATABASE Shop TO URL = 'https://a.example/c/a'
			BACKUP DATABASE Shop TO URL = 'https://a.example/c/a' -- 3201
			BACKUP LOG Shop TO DISK = 'log'
			ALTER DATABASE Shop SET RECOVERY SIMPLE
			ALTER DATABASE Shop SET RECOVERY FULL
			BACKUP LOG Shop TO DISK = 'a' -- 4214
			BACKUP DATABASE Shop TO DISK = 's1', DISK = 's2' WITH DIFFERENTIAL
			BACKUP LOG Shop TO DISK = 'log'
			RESTORE VERIFYONLY FROM DISK = 's2' -- 3132
			RESTORE VERIFYONLY FROM DISK = 's2', DISK = 's1'
			RESTORE VERIFYONLY FROM DISK = 'log' WITH FILE = 2
			RESTORE VERIFYONLY FROM DISK = 'log' WITH CHECKSUM -- 3187
			RESTORE VERIFYONLY FROM DISK = 'bad' -- 3241`)
	})
}

func TestRestoreSequence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := simtest.Shop(1000)
		e.Databases[0].FirstLSN = new(big.Int).Lsh(big.NewInt(1), 70)
		o := operate(t, e, nil)
		var times []string
		for _, backup := range []string{"DATABASE Shop TO DISK = 'f1'", "LOG Shop TO DISK = 'l1'", "DATABASE Shop TO DISK = 'f2'",
			"DATABASE Shop TO DISK = 'd2' WITH DIFFERENTIAL", "LOG Shop TO DISK = 'l2'", "LOG Shop TO DISK = 'l3'"} {
			o.Commit("Shop")
			times = append(times, o.Now().Add(time.Second).Format("2006-01-02T15:04:05"))
			time.Sleep(time.Minute)
			o.script("BACKUP " + backup)
		}
		const move = "MOVE 'Shop' TO 'D:\\c.mdf', MOVE 'Shop_log' TO 'D:\\c.ldf', NORECOVERY"
		o.script(`
			RESTORE DATABASE Shop FROM DISK = 'f1' -- 3159
			RESTORE DATABASE Copy FROM DISK = 'f1' -- 1834
			RESTORE DATABASE Copy FROM DISK = 'f1' WITH ` + move + `
			RESTORE DATABASE Copy FROM DISK = 'd2' WITH NORECOVERY -- 3136
			RESTORE LOG Copy FROM DISK = 'l2' WITH NORECOVERY -- 4305
			RESTORE LOG Copy FROM DISK = 'l1' WITH NORECOVERY, STOPAT = '` + times[0] + `' -- 4335
			RESTORE LOG Copy FROM DISK = 'l1' WITH NORECOVERY
			RESTORE LOG Copy FROM DISK = 'l1' WITH NORECOVERY -- 4326
			RESTORE LOG Copy FROM DISK = 'l2' WITH NORECOVERY, STOPAT = '` + times[2] + `'
			RESTORE DATABASE Copy WITH RECOVERY
			RESTORE LOG Copy FROM DISK = 'l3' -- 3117
			BACKUP LOG Copy TO DISK = 'forked'`)
		if got := o.Commits("Copy"); got != 3 {
			t.Errorf("restored %d commits, want 3", got)
		}
		o.script(`
			DROP DATABASE Copy
			RESTORE DATABASE Copy FROM DISK = 'f2' WITH ` + move + `
			RESTORE DATABASE Copy FROM DISK = 'd2' WITH NORECOVERY
			RESTORE LOG Copy FROM DISK = 'forked' WITH NORECOVERY -- 4326
			RESTORE LOG Copy FROM DISK = 'l2' WITH NORECOVERY
			BACKUP LOG Shop TO DISK = 'tail' WITH NO_TRUNCATE, NORECOVERY
			RESTORE LOG Copy FROM DISK = 'l3' WITH NORECOVERY
			RESTORE LOG Copy FROM DISK = 'tail'`)
		if got := o.Commits("Copy"); got != 6 {
			t.Errorf("restored %d commits, want 6", got)
		}
		if got := o.text(`SELECT m.physical_device_name FROM msdb.dbo.backupset AS d JOIN msdb.dbo.backupset AS f ON f.checkpoint_lsn = d.differential_base_lsn
			JOIN msdb.dbo.backupmediafamily AS m ON m.media_set_id = f.media_set_id`); got != "f2" {
			t.Errorf("the differential's base is %q", got)
		}
		if got := o.text("SELECT first_lsn FROM msdb.dbo.backupset WHERE backup_set_id = 1"); len(got) != 22 {
			t.Errorf("first_lsn is %s", got)
		}
	})
}

func TestFilesOnTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := simtest.Shop(1280)
		e.Server.BackupDiskMB = 40
		o := operate(t, e, nil)
		o.AddFile(`E:\b\notes.bak`)
		o.script(`
			EXEC master.dbo.xp_create_subdir N'E:\b\c\d'
			BACKUP DATABASE Shop TO DISK = 'E:\b\c\d\1.bak'
			BACKUP DATABASE Shop TO DISK = 'e:\B\c\d\1.bak'
			BACKUP DATABASE Shop TO DISK = 'E:\b\2.bak' -- 3202 3013
			EXEC master.dbo.xp_delete_file 0, N'E:\b\notes.bak'
			EXEC master.dbo.xp_delete_file 0, N'2.bak' -- 22049`)
		want := []simulator.File{{Path: `E:\b\2.bak`, Bytes: 4<<20 - 1}, {Path: `E:\b\c\d\1.bak`, Bytes: 36 << 20, Backups: 2}, {Path: `E:\b\notes.bak`, Bytes: 1}}
		if got := o.Files(); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		o.DamageFile(want[1].Path)
		o.script(`
			RESTORE VERIFYONLY FROM DISK = 'E:\b\c\d\1.bak' -- 3189
			EXEC master.sys.xp_delete_files N'E:\b\*.bak'`)
		if got := o.Files(); !slices.Equal(got, want[1:2]) {
			t.Errorf("left %v", got)
		}
	})
}

func TestReplicasShareOneChain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, network := simtest.Shop(1000), &simulator.Network{}
		e.Databases[0].Group, e.Server.Name = "G", "A"
		e.Server.Groups = []estate.Group{{Name: "G", Primary: "A", Replicas: []estate.Replica{{Name: "A"}, {Name: "B"}}}}
		a := operate(t, e, network)
		e.Server.Name = "B"
		b := operate(t, e, network)
		a.script(`BACKUP DATABASE Shop TO DISK = '\\nas\b\f'`)
		b.script(`
			BACKUP DATABASE Shop TO DISK = '\\nas\b\x' -- 3059
			BACKUP LOG Shop TO DISK = '\\nas\b\l1'
			BACKUP LOG Shop TO DISK = 'local'`)
		a.script(`
			BACKUP LOG Shop TO DISK = '\\nas\b\l3'
			RESTORE DATABASE Copy FROM DISK = '\\nas\b\f' WITH MOVE 'Shop' TO 'D:\c.mdf', MOVE 'Shop_log' TO 'D:\c.ldf', NORECOVERY
			RESTORE LOG Copy FROM DISK = '\\nas\b\l1' WITH NORECOVERY
			RESTORE LOG Copy FROM DISK = 'local' WITH NORECOVERY -- 3201
			RESTORE LOG Copy FROM DISK = '\\nas\b\l3' -- 4305`)
		const preferred = "SELECT sys.fn_hadr_backup_is_preferred_replica(N'Shop')"
		if got := a.text(preferred) + " " + b.text(preferred); got != "false true" {
			t.Errorf("preferred: %s", got)
		}
	})
}
