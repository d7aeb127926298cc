package recovery_test

import (
	"fmt"
	"testing"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/health"
	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/state/statetest"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/checkdb"
)

// rounds backs some databases up so many times, with a full backup a day and log backups between.
func rounds(databases, count int, take func(recovery.Key, recovery.Record)) {
	for n := range count {
		kind := chain.Log
		if n%96 == 0 {
			kind = chain.Full
		}
		for i := range databases {
			of := recovery.Key{Instance: "SQLPROD01", Database: fmt.Sprintf("Customer%03d", i)}
			take(of, sample(of, kind, n))
		}
	}
}

func filledStore(t testing.TB, databases, count int) *state.Store {
	var changes recovery.Changes
	rounds(databases, count, func(of recovery.Key, r recovery.Record) { changes = append(changes, of.PutLatest(r)) })
	store := statetest.Open(t, t.TempDir())
	must(t, store.Write(changes.Save))
	return store
}

// bytesInUse leaves out the pages that are free.
func bytesInUse(t testing.TB, store *state.Store) int {
	const query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
	size, err := state.Column[int](store, query)
	must(t, err)
	return size[0]
}

func bytesPerBackup(t testing.TB, store *state.Store, backups int) float64 {
	return float64(bytesInUse(t, store)-bytesInUse(t, statetest.Open(t, t.TempDir()))) / float64(backups)
}

// Half of a backup's 350 bytes of lasting state are left for its history.
func TestABackupTakesUnder175BytesOfTheCatalog(t *testing.T) {
	if size := bytesPerBackup(t, filledStore(t, 5, 1000), 5000); size > 175 {
		t.Errorf("it takes %.0f", size)
	}
}

func TestBackupsShareTheirSeriesWhateverTheOrderOfTheDate(t *testing.T) {
	for _, layout := range []string{`/b/2006/01/02/1504`, `/b/Shop_150405_02-01-2006`, `/b/0102/1504/Shop`} {
		c := newCatalog(t)
		for n := range 3 {
			r := sample(shop, chain.Log, n*100)
			r.Copies = [][]string{{r.Recorded.Format(layout) + "_" + r.Tag + ".trn"}}
			c.save(shop.Put(r))
		}
		c.expectRows("backup_series", 1)
	}
}

// The benchmarks have 100,000 records: 1,000 for each of 100 databases.
const databases, backupsOfEach = 100, 1000

func BenchmarkCatalog(b *testing.B) {
	store := filledStore(b, databases, backupsOfEach)
	catalog := recovery.NewCatalog(store)
	b.Run("ages", func(b *testing.B) {
		for b.Loop() {
			record, err := health.ReadRecord(catalog, checkdb.Findings(tasks.InBulk(history.New(store))))
			must(b, err)
			ages, err := record.Ages("", recovery.MaxAge{}, epoch)
			if err != nil || len(ages) != databases {
				b.Fatal(len(ages), err)
			}
		}
		b.ReportMetric(bytesPerBackup(b, store, databases*backupsOfEach), "B/backup")
	})
	b.Run("chain", func(b *testing.B) {
		for b.Loop() {
			_, err := restore.FromRecord(catalog, "", restore.Request{Database: "Customer050"})
			must(b, err)
		}
	})
}

func BenchmarkMigration(b *testing.B) {
	var facts []history.Fact
	rounds(databases, backupsOfEach, func(of recovery.Key, r recovery.Record) {
		facts = append(facts, fact(b, of, "backup-latest", string(r.Type), r))
		if r.Type == chain.Log {
			r.Files = nil
		}
		facts = append(facts, fact(b, of, "backup-file", r.Tag, r))
	})
	b.Run("owner", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			dir := statetest.Format1(b, facts...)
			b.StartTimer()
			statetest.Open(b, dir)
		}
	})
	b.Run("reader", func(b *testing.B) {
		dir := statetest.Format1(b, facts...)
		for b.Loop() {
			_, err := recovery.NewCatalog(statetest.OpenReadOnly(b, dir)).Latest(recovery.Key{})
			must(b, err)
		}
	})
}
