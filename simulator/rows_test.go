package simulator_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

func (o operator) expect(query, want string) {
	o.t.Helper()
	if got := o.text(query); got != want {
		o.t.Errorf("%s: got %q, want %q", query, got, want)
	}
}

func TestRowsMoveCounters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := operate(t, simtest.Shop(10), nil)
		o.script(`
			USE Shop
			CREATE TABLE Random (k uniqueidentifier PRIMARY KEY DEFAULT NEWID(), v nchar(490) NOT NULL)
			CREATE TABLE Rising (k int IDENTITY CONSTRAINT PK PRIMARY KEY, v binary(990) NULL)
			INSERT Random (v) SELECT TOP 800 N'a' FROM T1
			INSERT INTO Rising (v) VALUES (0x01), (NULL)
			UPDATE STATISTICS Random
			INSERT Random (v) SELECT N'b' FROM Random
			INSERT Rising (v) SELECT 0x02 FROM T1 CROSS JOIN Rising
			UPDATE Rising SET v = 0x03
			CREATE TABLE Random (k int) -- 2714
			CREATE TABLE Twice (k int, K int) -- 2705
			CREATE TABLE Wide (a char(8000), b char(8000)) -- 1701
			CREATE TABLE Parts (k int) ON Missing (k) -- 1921
			INSERT Random (k) VALUES (NULL) -- 515
			INSERT Random (w) VALUES (1) -- 207
			INSERT Random (v) VALUES (1, 2) -- 110
			INSERT Random (k, v) SELECT 1 -- 120
			INSERT Missing (v) VALUES (1) -- 208
			SELECT v FROM Random -- 50000
			UPDATE Rising SET v = 0x03 WHERE k = 1 -- 50000
			BEGIN TRAN; INSERT Random (v) VALUES (1); ROLLBACK -- 50000`)
		o.expect("SELECT COUNT(*) FROM Random", "1600")
		o.expect("SELECT COUNT(*) FROM Shop.dbo.Rising", "2002")
		random, rising := o.Table("Shop", "dbo.Random"), o.Table("Shop", "dbo.Rising")
		if index := random.Base(); index.Pages != 200 || index.Fragmentation < 90 || random.Statistics[0].Modified != 800 {
			t.Errorf("%+v", random)
		}
		if index := rising.Base(); index.Pages != 251 || index.Fragmentation != 0 || rising.Writes != 3 {
			t.Errorf("%+v", rising)
		}
	})
}

func TestRowsSurviveARestoreToAPointInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := operate(t, simtest.Shop(10), nil)
		o.script(`
			CREATE TABLE Shop.dbo.A (v int)
			INSERT Shop.dbo.A (v) VALUES (1)
			BACKUP DATABASE Shop TO DISK = 'full'
			INSERT Shop.dbo.A (v) VALUES (1), (2)
			CREATE TABLE Shop.dbo.B (v int)
			WAITFOR DELAY '00:00:02'`)
		stop := o.Now().Add(-time.Second).Format("2006-01-02T15:04:05.000")
		const restoreFull = `RESTORE DATABASE Copy FROM DISK = 'full' WITH MOVE 'Shop' TO 'D:\c.mdf', MOVE 'Shop_log' TO 'D:\c.ldf'`
		o.script(`
			INSERT Shop.dbo.A (v) VALUES (1), (2), (3), (4)
			INSERT Shop.dbo.T1 (v) VALUES (1)
			BACKUP LOG Shop TO DISK = 'log'
			` + restoreFull + `
			SELECT COUNT(*) FROM Copy.dbo.B -- 208`)
		o.expect("SELECT COUNT(*) FROM Copy.dbo.A", "1")
		o.script(`
			DROP DATABASE Copy
			` + restoreFull + `, NORECOVERY
			RESTORE LOG Copy FROM DISK = 'log' WITH STOPAT = '` + stop + `'`)
		o.expect("SELECT COUNT(*) FROM Copy.dbo.A", "3")
		o.expect("SELECT COUNT(*) FROM Copy.dbo.B", "0")
		o.expect("SELECT COUNT(*) FROM Copy.dbo.T1", "1000")
	})
}

func TestAReadHoldsItsLockUntilTheTransactionEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := operate(t, simtest.Shop(10), nil)
		other := simtest.Open(t, o.DSN()+"&database=Shop", o.Server)
		rebuilds := func() bool {
			_, err := other.Exec("SET LOCK_TIMEOUT 0; ALTER INDEX PK_T1 ON T1 REBUILD")
			return err == nil
		}
		for _, step := range []struct {
			statement string
			free      bool
		}{
			{"SELECT COUNT(*) FROM Shop.dbo.T1 WITH (TABLOCKX)", true},
			{"BEGIN TRAN; SELECT COUNT(*) FROM Shop.dbo.T1", true},
			{"SELECT TOP 1 1 FROM Shop.dbo.T1 WITH (REPEATABLEREAD)", false},
			{"COMMIT", true},
		} {
			o.script(step.statement)
			if rebuilds() != step.free {
				t.Errorf("after %s, want the table free: %v", step.statement, step.free)
			}
		}
	})
}

func TestAFaultWithNoEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := simtest.Shop(1000)
		e.Faults = []estate.Fault{{Match: "T1", NoEffect: true}, {Match: "xp_create_subdir", NoEffect: true}}
		o := operate(t, e, nil)
		o.script(`
			ALTER INDEX PK_T1 ON Shop.dbo.T1 REBUILD
			UPDATE STATISTICS Shop.dbo.T1
			DECLARE @code int; EXEC @code = xp_create_subdir 'D:\New'; IF ISNULL(@code, 1) <> 0 RAISERROR('no success', 16, 1)
			BACKUP DATABASE Shop TO DISK = 'D:\New\full' -- 3201`)
		if table := o.Table("Shop", "dbo.T1"); table.Base().Fragmentation != 50 || table.Statistics[0].Modified == 0 {
			t.Errorf("%+v", table)
		}
	})
}

func TestCreatingDatabases(t *testing.T) {
	for edition, script := range map[string]string{
		estate.Enterprise: `
			CREATE DATABASE A (SERVICE_OBJECTIVE = 'S3') -- 102
			USE model; CREATE DATABASE A -- 1807
			USE master; CREATE DATABASE A
			ALTER DATABASE A SET RECOVERY SIMPLE, AUTO_CLOSE OFF`,
		estate.AzureDatabase: `
			CREATE DATABASE A; PRINT 1 -- 40530
			CREATE DATABASE A (EDITION = 'standard', SERVICE_OBJECTIVE = 'S3')
			ALTER DATABASE A SET RECOVERY SIMPLE -- 5008`,
	} {
		synctest.Test(t, func(t *testing.T) {
			operate(t, estate.Estate{Server: estate.Server{Edition: edition}}, nil).script(script)
		})
	}
}
