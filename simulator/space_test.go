package simulator_test

import (
	"testing"
	"testing/synctest"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

func TestIndexWorkFillsTheLog(t *testing.T) {
	const (
		rebuild    = "ALTER INDEX PK_T1 ON T1 REBUILD;"
		online     = "ALTER INDEX PK_T1 ON T1 REBUILD WITH (ONLINE = ON);"
		resumable  = "ALTER INDEX PK_T1 ON T1 REBUILD WITH (ONLINE = ON, RESUMABLE = ON);"
		reorganize = "ALTER INDEX PK_T1 ON T1 REORGANIZE;"
		full       = "BACKUP DATABASE Shop TO DISK = 'NUL';"
		log        = "BACKUP LOG Shop TO DISK = 'NUL';"
	)
	for _, c := range []struct {
		recovery string
		mb       int64
		batch    string
		error    int32
	}{
		{estate.Simple, 150, online, 9002},
		{estate.Full, 150, rebuild, 9002},
		{estate.Simple, 150, rebuild + resumable + reorganize, 0},
		{estate.BulkLogged, 150, full + rebuild, 0},
		{estate.Full, 150, resumable, 0},
		{estate.Full, 150, full + resumable, 9002},
		{estate.Full, 150, full + reorganize, 9002},
		{estate.Full, 60, full + online + online, 9002},
		{estate.Full, 60, full + online + log + online, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			e := simtest.Shop(c.mb * 128)
			db := &e.Databases[0]
			db.Recovery, db.LogMB, db.LogMaxMB = c.recovery, 10, 100
			newIndexLab(t, e).expect(c.batch, c.error)
		})
	}
}

func TestAPausedCopyKeepsTheSpaceThatItFilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := simtest.Shop(150*128, 10*128)
		e.Server.FreeMB = 100
		l := newIndexLab(t, e)
		l.expect("ALTER INDEX PK_T1 ON T1 REBUILD WITH (ONLINE = ON, RESUMABLE = ON)", 1105)
		l.expect("ALTER INDEX PK_T2 ON T2 REBUILD", 1105)
		l.expect("ALTER INDEX PK_T1 ON T1 ABORT; ALTER INDEX PK_T2 ON T2 REBUILD", 0)
	})
}

func TestTheLogAndTheCopyShareAVolume(t *testing.T) {
	for logVolumeMB, number := range map[int64]int32{0: 9002, 6000: 0, 1000: 9002} {
		synctest.Test(t, func(t *testing.T) {
			e := simtest.Shop(4600 * 128)
			e.Server.FreeMB, e.Server.LogFreeMB = 6000, logVolumeMB
			newIndexLab(t, e).expect("ALTER INDEX PK_T1 ON T1 REBUILD WITH (ONLINE = ON)", number)
		})
	}
}

func TestACopyCountsTowardsAzuresSizeLimit(t *testing.T) {
	for limitMB, number := range map[int64]int32{150: 40544, 250: 0} {
		synctest.Test(t, func(t *testing.T) {
			e := simtest.Shop(100 * 128)
			e.Server.Edition, e.Server.DefaultDatabase, e.Databases[0].MaxSizeMB = estate.AzureDatabase, "Shop", limitMB
			newIndexLab(t, e).expect("ALTER INDEX PK_T1 ON T1 REBUILD", number)
		})
	}
}
