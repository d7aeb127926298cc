package simulator_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
)

func (o operator) column(statement, name string) (string, error) {
	rows, err := sqlserver.QueryNamed(o.t.Context(), o.session, statement, func(s *string) map[string]any { return map[string]any{name: s} })
	return strings.Join(rows, " "), err
}

func TestHeadersAgreeWithMsdb(t *testing.T) {
	for _, version := range []int{2016, 2022} {
		synctest.Test(t, func(t *testing.T) {
			e := simtest.Shop(1000)
			e.Server.Version = version
			o := operate(t, e, nil)
			o.script("BACKUP DATABASE Shop TO DISK = 'a'\nBACKUP LOG Shop TO DISK = 'a'")
			const headers, files = "RESTORE HEADERONLY FROM DISK = 'a'", "RESTORE FILELISTONLY FROM DISK = 'a' WITH FILE = 2"
			for _, c := range [][3]string{
				{headers, "LastLSN", "SELECT last_lsn FROM msdb.dbo.backupset"},
				{headers, "backupsetguid", "SELECT CAST(backup_set_uuid AS nvarchar(36)) FROM msdb.dbo.backupset"},
				{files, "PhysicalName", "SELECT physical_name FROM msdb.dbo.backupfile WHERE backup_set_id = 2"},
			} {
				began := time.Now()
				got, err := o.column(c[0], c[1])
				if want := o.text(c[2]); got != want || err != nil || time.Since(began) != 50*time.Millisecond {
					t.Errorf("%s is %q, %v, after %v; want %q", c[1], got, err, time.Since(began), want)
				}
			}
			if _, err := o.column(headers, "CompressionAlgorithm"); (err == nil) != (version == 2022) {
				t.Errorf("CompressionAlgorithm in %d: %v", version, err)
			}
		})
	}
}

func TestHeadersOfWhatIsNoWholeBackup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := simtest.Shop(1000)
		e.Databases[0].BadPage = true
		e.Faults = []estate.Fault{{Match: "'empty'", Error: 3202}}
		o := operate(t, e, nil)
		o.AddFile(`D:\Backup\text`)
		o.script(`
			BACKUP DATABASE Shop TO DISK = 'empty' -- 3202
			BACKUP DATABASE Shop TO DISK = 'part' WITH CHECKSUM -- 3043
			RESTORE HEADERONLY FROM DISK = 'none' -- 3201 3013
			RESTORE HEADERONLY FROM DISK = 'empty' -- 3254
			RESTORE FILELISTONLY FROM DISK = 'text' -- 3241
			RESTORE HEADERONLY FROM DISK = 'part'
			RESTORE VERIFYONLY FROM DISK = 'part' -- 32`)
		o.Change(func(s *estate.Server) { s.Denied = []string{"CREATE DATABASE"} })
		o.script("RESTORE HEADERONLY FROM DISK = 'part' -- 262")
	})
}

func TestBackupsThatMsdbDoesNotRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := operate(t, simtest.Shop(1000), nil)
		o.DeadlockBackupHistory(true)
		o.script(`
			BACKUP DATABASE Shop TO DISK = 'victim' -- 1205
			SET DEADLOCK_PRIORITY NORMAL
			BACKUP DATABASE Shop TO DISK = 'recorded'`)
		purge := o.Connect("purge", "msdb")
		<-purge.LockBackupHistory(simulator.Exclusive)
		o.script(`
			BACKUP DATABASE Shop TO DISK = 'locked' -- 1222
			SELECT position FROM msdb.dbo.backupset -- 1222
			SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED`)
		if got := o.text("SELECT physical_device_name FROM msdb.dbo.backupmediafamily"); got != "recorded" {
			t.Errorf("msdb lists %q", got)
		}
		purge.Close()
		o.ChangeDatabase("msdb", func(db *estate.Database) { db.State = estate.Offline })
		o.script(`
			BACKUP DATABASE Shop TO DISK = 'offline' -- 942
			RESTORE VERIFYONLY FROM DISK = 'victim'
			RESTORE VERIFYONLY FROM DISK = 'locked'
			RESTORE VERIFYONLY FROM DISK = 'offline'`)
	})
}
