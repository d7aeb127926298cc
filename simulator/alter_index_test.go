package simulator_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/sqlserver"
)

// indexLab is a server whose database Shop has the table dbo.T1.
type indexLab struct {
	*simulator.Server
	t    *testing.T
	pool *sqlserver.Pool
}

func newIndexLab(t *testing.T, e estate.Estate) indexLab {
	server := simtest.Start(t, e, simulator.Options{})
	dsn, err := sqlserver.ParseDSN(server.DSN())
	if err != nil {
		t.Fatal(err)
	}
	pool := sqlserver.NewPool(dsn, server)
	t.Cleanup(pool.Close)
	return indexLab{server, t, pool}
}

// exec returns the number of the first error, 0 for none and -1 for a cancel.
func (l indexLab) exec(ctx context.Context, batch string) int32 {
	s, err := l.pool.Get(l.t.Context(), "Shop")
	if err != nil {
		l.t.Error(err)
		return 0
	}
	defer s.Release()
	if _, err = s.Exec(ctx, "SET LOCK_TIMEOUT -1; "+batch); err == nil {
		return 0
	}
	return append(sqlserver.Numbers(err), -1)[0]
}

func (l indexLab) expect(batch string, want int32) {
	l.t.Helper()
	if got := l.exec(l.t.Context(), batch); got != want {
		l.t.Errorf("%s: error %d, want %d", batch, got, want)
	}
}

func (l indexLab) start(batch string) <-chan int32 {
	ended := make(chan int32, 1)
	go func() { ended <- l.exec(l.t.Context(), batch) }()
	time.Sleep(time.Second)
	return ended
}

func (l indexLab) index() estate.Index { return l.Table("Shop", "dbo.T1").Indexes[0] }

func TestAlterIndexRefusals(t *testing.T) {
	const online, resumable = "REBUILD WITH (ONLINE = ON)", "REBUILD WITH (ONLINE = ON, RESUMABLE = ON)"
	tree, columns := estate.Index{Kind: estate.Nonclustered}, estate.Index{Kind: estate.Columnstore}
	for _, c := range []struct {
		server estate.Server
		index  estate.Index
		action string
		want   int32
	}{
		{estate.Server{}, tree, resumable, 0},
		{estate.Server{Edition: estate.Standard}, tree, online, 1712},
		{estate.Server{Version: 2016}, tree, "REBUILD WITH (RESUMABLE = OFF)", 155},
		{estate.Server{Version: 2016}, columns, online, 35328},
		{estate.Server{}, estate.Index{Kind: estate.Columnstore, Ordered: true}, online, 10679},
		{estate.Server{}, columns, "REBUILD WITH (FILLFACTOR = 90)", 35327},
		{estate.Server{}, columns, resumable, 153},
		{estate.Server{}, estate.Index{Kind: estate.XML}, online, 153},
		{estate.Server{}, estate.Index{Kind: estate.Nonclustered, PageLocks: new(false)}, "REORGANIZE", 2552},
		{estate.Server{}, estate.Index{Kind: estate.Nonclustered, Disabled: true}, "REORGANIZE", 1973},
		{estate.Server{}, estate.Index{Kind: estate.Nonclustered, Filtered: true}, resumable, 10675},
		{estate.Server{}, estate.Index{Kind: estate.Nonclustered, Key: estate.Computed}, resumable, 10644},
		{estate.Server{}, estate.Index{Kind: estate.Nonclustered, Key: estate.Rowversion}, resumable, 10639},
		{estate.Server{}, estate.Index{Kind: estate.Nonclustered, Storage: estate.Storage{Filegroup: "old"}}, "REBUILD", 1924},
		{estate.Server{}, tree, "REBUILD WITH (RESUMABLE = ON)", 11438},
		{estate.Server{}, tree, "REBUILD WITH (ONLINE = ON, MAX_DURATION = 5)", 11431},
		{estate.Server{}, tree, "REBUILD PARTITION = 1", 7729},
		{estate.Server{}, tree, "REBUILD PARTITION = 1 WITH (FILLFACTOR = 90)", 153},
		{estate.Server{}, tree, "REORGANIZE WITH (MAXDOP = 1)", 155},
		{estate.Server{}, tree, "RESUME", 10638},
		{estate.Server{}, tree, "PAUSE", 10641},
	} {
		synctest.Test(t, func(t *testing.T) {
			e := simtest.Shop(100)
			db := &e.Databases[0]
			e.Server, c.index.Name, db.Filegroups = c.server, "IX", []estate.Filegroup{{Name: "old", ReadOnly: true}}
			db.Tables[0].Indexes = append(db.Tables[0].Indexes, c.index)
			newIndexLab(t, e).expect("ALTER INDEX IX ON dbo.T1 "+c.action, c.want)
		})
	}
}

func TestResumableRebuildPausesAndResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newIndexLab(t, simtest.Shop(768_000)) // 200 s online on one core
		l.expect("ALTER INDEX PK_T1 ON T1 REBUILD WITH (ONLINE = ON, RESUMABLE = ON, MAX_DURATION = 1, MAXDOP = 1, FILLFACTOR = 80)", 3643)
		if op := l.index().Resumable; op == nil || op.Running || op.Percent < 29 || op.Percent > 31 {
			t.Fatalf("after a minute: %+v", op)
		}
		l.expect("ALTER INDEX PK_T1 ON T1 REBUILD", 10637)
		resumed := l.start("ALTER INDEX PK_T1 ON T1 RESUME")
		l.expect("ALTER INDEX PK_T1 ON T1 REORGANIZE", 2551)
		l.expect("ALTER INDEX PK_T1 ON T1 PAUSE", 0)
		if got := <-resumed; got != 1219 {
			t.Errorf("the paused session got %d", got)
		}
		l.expect("ALTER INDEX PK_T1 ON T1 RESUME", 0)
		if index := l.index(); index.Resumable != nil || index.Fragmentation != 0 || index.FillFactor != 80 {
			t.Errorf("after the rebuild: %+v", index)
		}

		l.AddFault(estate.Fault{Error: 1205, Times: 1})
		l.expect("ALTER INDEX PK_T1 ON T1 REBUILD WITH (ONLINE = ON, RESUMABLE = ON)", 1205)
		if l.index().Resumable == nil {
			t.Error("a deadlock did not leave it paused")
		}
		time.Sleep(25 * time.Hour)
		l.expect("ALTER INDEX PK_T1 ON T1 ABORT", 10638)
	})
}

func TestLowPriorityWait(t *testing.T) {
	for then, want := range map[string]int32{"SELF": 1222, "BLOCKERS": 0} {
		synctest.Test(t, func(t *testing.T) {
			l := newIndexLab(t, simtest.Shop(100))
			writer := l.Connect("app", "Shop")
			<-writer.Lock("dbo.T1", simulator.IntentExclusive)
			ended := l.start(fmt.Sprintf("ALTER INDEX PK_T1 ON T1 REBUILD WITH (ONLINE = ON (WAIT_AT_LOW_PRIORITY (MAX_DURATION = 1, ABORT_AFTER_WAIT = %s)))", then))
			select {
			case <-l.Connect("app", "Shop").Lock("dbo.T1", simulator.IntentExclusive):
			default:
				t.Error("a second writer has to queue")
			}
			if got := <-ended; got != want || writer.Alive() != (then == "SELF") {
				t.Errorf("%s: error %d, writer alive %t", then, got, writer.Alive())
			}
		})
	}
}

func TestCancelKeepsOnlyAReorganizesProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newIndexLab(t, simtest.Shop(192_000)) // 100 s to reorganize
		var seen []float64
		for _, action := range []string{"REBUILD WITH (MAXDOP = 1)", "REORGANIZE"} {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			l.exec(ctx, "ALTER INDEX PK_T1 ON T1 "+action)
			cancel()
			s, err := l.pool.Get(t.Context(), "Shop")
			if err != nil {
				t.Fatal(err)
			}
			var percent int
			if err := s.Row(t.Context(), `SELECT CAST(avg_fragmentation_in_percent + 0.5 AS int)
FROM sys.dm_db_index_physical_stats(DB_ID(), OBJECT_ID(N'dbo.T1'), 1, NULL, 'LIMITED')`, &percent); err != nil {
				t.Fatal(err)
			}
			s.Release()
			seen = append(seen, float64(percent))
		}
		if !slices.Equal(seen, []float64{50, 40}) {
			t.Errorf("fragmentation went %v", seen)
		}
	})
}
