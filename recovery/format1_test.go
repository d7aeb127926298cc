package recovery_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/state/statetest"
)

func fact(t testing.TB, of recovery.Key, kind, name string, value any) history.Fact {
	return history.Fact{Server: of.Instance, Database: of.Database, Kind: kind, Key: name, Value: encode(t, value)}
}

// inBothWays runs a test on a state of format 1 as a reader sees it, and then as its owner has migrated it.
func inBothWays(t *testing.T, dir string, test func(catalog)) {
	for i, open := range []func(testing.TB, string) *state.Store{statetest.OpenReadOnly, statetest.Open} {
		t.Run([]string{"reader", "owner"}[i], func(t *testing.T) {
			store := open(t, dir)
			test(catalog{recovery.NewCatalog(store), t, store})
		})
	}
}

// The fixtures were written by the first and the last program of format 1. Each has mirrors,
// stripes, encryption, copies, failed verifications, and a log backup that a crash cut off.
func TestEveryFactOfFormat1IsInTheCatalog(t *testing.T) {
	for _, fixture := range []string{"format-1", "format-1-last"} {
		dir := t.TempDir()
		statetest.Unpack(t, "testdata/"+fixture+".db.gz", dir)
		old := history.New(statetest.OpenReadOnly(t, dir))
		facts := map[string][]history.Fact{}
		for _, kind := range []string{"file", "latest", "attempt", "terms", "failure"} {
			found, err := old.Recall("", "", "backup-"+kind)
			if err != nil || len(found) == 0 {
				t.Fatalf("%s has no fact of kind %s: %v", fixture, kind, err)
			}
			facts[kind] = found
		}
		inBothWays(t, dir, func(c catalog) {
			for kind, list := range facts {
				for _, f := range list {
					c.expectFact(kind, f)
				}
			}
			kept, err := c.Kept(recovery.Key{})
			must(t, err)
			same(t, "records", len(kept), len(facts["file"]))
			left, err := c.Unconverted(recovery.Key{})
			must(t, err)
			same(t, "facts that are left", len(left), 0)
		})
	}
}

// expectFact compares JSON as it was written with what the catalog has, so that it also sees a field that no type knows.
func (c catalog) expectFact(kind string, f history.Fact) {
	of := recovery.Key{Instance: f.Server, Database: f.Database}
	var got any
	var err error
	switch kind {
	case "file":
		var r recovery.Record
		r, _, err = c.Find(of, f.Key)
		if !bytes.Contains(f.Value, []byte(`"files"`)) {
			r.Files = nil // only the repeat had them
		}
		got = r
	case "latest":
		var latest []recovery.Record
		latest, err = c.Latest(of)
		if !slices.ContainsFunc(latest, func(r recovery.Record) bool { return bytes.Contains(f.Value, []byte(r.ID)) }) {
			c.t.Errorf("%s is not among the latest", f.Value)
		}
		must(c.t, err)
		return
	case "attempt":
		got, _, err = c.FindAttempt(of, f.Key)
	case "terms":
		var jobs []recovery.Job
		jobs, err = c.Jobs(of)
		got = jobs[slices.IndexFunc(jobs, func(j recovery.Job) bool { return j.Name == f.Key })].Terms
	case "failure":
		var status recovery.Status
		status, err = c.Status(of)
		got = status.FullFailed.UTC()
	}
	must(c.t, err)
	var gotFields, wantFields any
	must(c.t, errors.Join(json.Unmarshal(encode(c.t, got), &gotFields), json.Unmarshal(f.Value, &wantFields)))
	same(c.t, kind+" "+f.Key, gotFields, wantFields)
}

func TestTheRepeatsOfARecordBecomeOne(t *testing.T) {
	full, log, gone := sample(shop, chain.Full, 0), sample(shop, chain.Log, 1), sample(shop, chain.Diff, 2)
	full.Rechecked = epoch
	log.Unusable = "it failed verification"
	storedFull, latestFull, storedLog := full, full, log
	storedFull.Rechecked = time.Time{}
	latestFull.Unverified = true
	storedLog.Unusable = ""
	storedLog.Files = nil
	status := recovery.Status{
		Key:      shop,
		BadFulls: recovery.BadFulls{Count: 2, Last: epoch},
		Gap:      recovery.Gap{File: "x.trn", Earlier: []string{full.Tag}},
		Evidence: recovery.Evidence{Full: epoch, Seen: epoch.Add(time.Hour)},
	}
	dir := statetest.Format1(t,
		fact(t, shop, "backup-file", full.Tag, storedFull), fact(t, shop, "backup-latest", "full", latestFull),
		fact(t, shop, "backup-file", log.Tag, storedLog), fact(t, shop, "backup-latest", "log", log),
		fact(t, shop, "backup-latest", "diff", gone),
		fact(t, shop, "backup-bad-fulls", "", status.BadFulls),
		fact(t, shop, "backup-gap", "", status.Gap),
		fact(t, shop, "backup-evidence", "", status.Evidence),
	)
	inBothWays(t, dir, func(c catalog) {
		c.expect(c.Kept, shop, full, log)
		c.expect(c.Latest, shop, full, log, gone)
		c.expect(c.Unusable, shop, log)
		got, err := c.Status(shop)
		must(c.t, err)
		same(c.t, "status", got, status)
	})
}

func TestAFactThatCannotBeDecodedStays(t *testing.T) {
	good := sample(shop, chain.Full, 0)
	cut := history.Fact{Server: "A", Database: "Shop", Kind: "backup-file", Key: "m1", Value: []byte(`{"id": "1", "cop`)}
	dir := statetest.Format1(t, cut, fact(t, shop, "backup-file", good.Tag, good),
		fact(t, shop, "backup-file", "m2", nil), fact(t, other, "backup-terms", "full", "weekly"))
	inBothWays(t, dir, func(c catalog) {
		c.expect(c.Kept, shop, good)
		left, err := c.Unconverted(recovery.Key{})
		must(c.t, err)
		same(c.t, "facts that are left", left, []recovery.Unconverted{
			{Key: shop, Kind: "backup-file", Name: "m1", Text: string(cut.Value)},
			{Key: shop, Kind: "backup-file", Name: "m2", Text: "null"},
			{Key: other, Kind: "backup-terms", Name: "full", Text: `"weekly"`},
		})
	})
}

func TestAMigrationThatFailsChangesNothing(t *testing.T) {
	first, second := sample(shop, chain.Full, 0), sample(other, chain.Full, 1)
	dir := statetest.Format1(t, fact(t, shop, "backup-file", first.Tag, first), fact(t, other, "backup-file", second.Tag, second))
	statetest.Exec(t, dir, "CREATE TRIGGER refuse BEFORE DELETE ON facts WHEN old.server = 'B' BEGIN SELECT raise(ABORT, 'refused'); END")
	if _, err := state.Open(dir); err == nil || !strings.Contains(err.Error(), "refused") {
		t.Fatalf("it opens with %v", err)
	}
	facts, err := history.New(statetest.OpenReadOnly(t, dir)).Recall("", "", "backup-file")
	must(t, err)
	same(t, "facts", len(facts), 2)

	statetest.Exec(t, dir, "DROP TRIGGER refuse")
	inBothWays(t, dir, func(c catalog) { c.expect(c.Kept, recovery.Key{}, first, second) })
}

func TestAReaderSeesAStateThatIsMigratedUnderIt(t *testing.T) {
	full := sample(shop, chain.Full, 0)
	dir := statetest.Format1(t, fact(t, shop, "backup-file", full.Tag, full))
	reader := catalog{Catalog: recovery.NewCatalog(statetest.OpenReadOnly(t, dir)), t: t}
	statetest.Open(t, dir)
	reader.expect(reader.Kept, shop, full)
}
