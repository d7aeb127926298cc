package recovery_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/state/statetest"
)

var (
	shop  = recovery.Key{Instance: "A", Database: "Shop"}
	other = recovery.Key{Instance: "B", Database: "Shop"}
	epoch = time.Date(2027, 1, 4, 1, 0, 0, 123456789, time.UTC)
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func encode(t testing.TB, v any) []byte {
	text, err := json.Marshal(v)
	must(t, err)
	return text
}

// utcTimes makes JSON comparable, since times by maintd's clock are stored without their zone.
var utcTimes = regexp.MustCompile(`"(recorded|rechecked|full|diff|log|seen|last|FullFailed|From|Until)":"[^"]+"`)

func same(t testing.TB, what string, got, want any) {
	t.Helper()
	show := func(v any) string {
		return utcTimes.ReplaceAllStringFunc(string(encode(t, v)), func(field string) string {
			name, text, _ := strings.Cut(field, ":")
			var at time.Time
			must(t, at.UnmarshalJSON([]byte(text)))
			return name + ":" + at.UTC().String()
		})
	}
	if show(got) != show(want) {
		t.Errorf("%s:\n got %s\nwant %s", what, show(got), show(want))
	}
}

// sample is the nth backup of a database, as a job with the default names takes it every 15 minutes.
func sample(of recovery.Key, kind chain.Type, n int) recovery.Record {
	at := epoch.Add(time.Duration(n) * 15 * time.Minute)
	hash := sha256.Sum256(fmt.Append(nil, of, n))
	lsn := func(n int) chain.LSN { return chain.LSN(fmt.Sprint(4100001234500001 + n*1e9)) }
	const fork = "7B0C5D1E-2F34-4A56-8B79-0C1D2E3F4A5B"
	r := recovery.Record{Tag: fmt.Sprintf("m%x", hash[:6]), Job: string(kind), Recorded: at, Checksum: true}
	r.Set = chain.Set{
		ID:   fmt.Sprintf("%X-%X-%X-%X-%X", hash[6:10], hash[10:12], hash[12:14], hash[14:16], hash[16:22]),
		Type: kind, First: lsn(n), Last: lsn(n + 1), Family: fork, FirstFork: fork, LastFork: fork,
	}
	r.Finished = at.Truncate(time.Second).In(time.FixedZone("", -5*3600))
	r.Started = r.Finished.Add(-time.Second)
	r.Position = 1
	const path = `\\nas\backups\%s\%s\%s\%[1]s_%[2]s_%[3]s_%s_%s.trn`
	r.Copies = [][]string{{fmt.Sprintf(path, of.Instance, of.Database, strings.ToUpper(string(kind)), at.Format("20060102_150405"), r.Tag)}}
	r.Files = []recovery.DataFile{{Name: "data", Path: `D:\Data\` + of.Database + ".mdf"}, {Name: "log", Path: `L:\Logs\` + of.Database + ".ldf"}}
	return r
}

// catalog is one in a new store.
type catalog struct {
	recovery.Catalog
	t     *testing.T
	store *state.Store
}

func newCatalog(t *testing.T) catalog {
	store := statetest.Open(t, t.TempDir())
	return catalog{recovery.NewCatalog(store), t, store}
}

// save sends the changes through JSON, as a step's result goes.
func (c catalog) save(changes ...recovery.Change) {
	c.t.Helper()
	var sent recovery.Changes
	must(c.t, json.Unmarshal(encode(c.t, changes), &sent))
	must(c.t, c.Save(sent...))
}

func (c catalog) expect(read func(recovery.Key) ([]recovery.Record, error), of recovery.Key, want ...recovery.Record) {
	c.t.Helper()
	got, err := read(of)
	must(c.t, err)
	same(c.t, fmt.Sprint(of), got, want)
}

func (c catalog) expectRows(table string, want int) {
	c.t.Helper()
	count, err := state.Column[int](c.store, "SELECT count(*) FROM "+table)
	must(c.t, err)
	same(c.t, "rows of "+table, count[0], want)
}

// fill gives every field that travels as JSON a value of its own, so that a new one cannot be left out of the tables.
func fill(v reflect.Value, counter *int) {
	*counter++
	if v.Type() == reflect.TypeFor[time.Time]() {
		v.Set(reflect.ValueOf(time.Unix(1_800_000_000+int64(*counter), 0).In(time.FixedZone("", 19800))))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).Tag.Get("json") != "-" {
				fill(v.Field(i), counter)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), counter)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0), counter)
		fill(v.Index(1), counter)
	case reflect.String:
		v.SetString(fmt.Sprint(*counter))
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.SetInt(int64(*counter))
	}
}

func filled[T any]() (value T) {
	fill(reflect.ValueOf(&value).Elem(), new(0))
	return value
}

func TestEveryFieldIsStored(t *testing.T) {
	c := newCatalog(t)
	a := filled[recovery.Attempt]()
	status := filled[recovery.Status]()
	job := filled[recovery.Job]()
	quiet := filled[recovery.QuietPeriod]()
	of := status.Key
	c.save(of.Put(a.Record), of.PutAttempt(a), of.SetTerms(job.Name, job.Terms), of.SetQuietPeriod(job.Name, quiet))
	c.save(of.SetFullFailed(status.FullFailed), of.SetBadFulls(status.BadFulls), of.SetGap(status.Gap), of.SetEvidence(status.Evidence))

	c.expect(c.Kept, of, a.Record)
	attempts, attemptsErr := c.Attempts(of)
	statuses, statusErr := c.Statuses(of)
	jobs, jobsErr := c.Jobs(of)
	period, periodErr := c.QuietPeriod(of, job.Name)
	must(t, errors.Join(attemptsErr, statusErr, jobsErr, periodErr))
	same(t, "attempts", attempts, []recovery.Attempt{a})
	same(t, "statuses", statuses, []recovery.Status{status})
	same(t, "jobs", jobs, []recovery.Job{job})
	same(t, "quiet period", period, quiet)
}

func TestUnusualValuesComeBackAsTheyWere(t *testing.T) {
	for name, edit := range map[string]func(*recovery.Record){
		"an LSN of 25 digits":     func(r *recovery.Record) { r.Last = chain.Highest },
		"no ID and no LSNs":       func(r *recovery.Record) { r.Set = chain.Set{Type: chain.Log} },
		"the tag as ID":           func(r *recovery.Record) { r.ID = r.Tag },
		"a GUID in lower case":    func(r *recovery.Record) { r.ID = strings.ToLower(r.ID) },
		"an ID of 16 letters":     func(r *recovery.Record) { r.ID = "0123456789ABCDEF" },
		"a mirror elsewhere":      func(r *recovery.Record) { r.Copies = append(r.Copies, []string{"s3://b/2027/x.trn"}) },
		"stripes on two drives":   func(r *recovery.Record) { r.Copies = [][]string{{`D:\é\a.trn`, `D:\è\a.trn`, `E:\a.trn`}} },
		"a path with no date":     func(r *recovery.Record) { r.Copies = [][]string{{"/b/\"x\"\n.trn"}} },
		"a secondary, unanswered": func(r *recovery.Record) { r.Lag = &recovery.Lag{} },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCatalog(t)
			r := sample(shop, chain.Log, 1)
			edit(&r)
			c.save(shop.Put(r))
			c.expect(c.Kept, shop, r)
		})
	}
}

func TestTheLatestBackupOutlivesItsFilesUntilTheNext(t *testing.T) {
	c := newCatalog(t)
	full, older, log, next := sample(shop, chain.Full, 0), sample(shop, chain.Log, 1), sample(shop, chain.Log, 2), sample(shop, chain.Log, 3)
	older.Job = "retired"
	c.save(shop.PutLatest(full), shop.PutLatest(older), shop.PutLatest(log))
	c.expectRows("backup_series", 3)

	c.save(shop.Forget(older.Tag), shop.Forget(log.Tag))
	c.expect(c.Kept, shop, full)
	c.expect(c.Latest, shop, full, log)
	c.expectRows("backup_series", 2)
	if _, found, err := c.Find(shop, log.Tag); found || err != nil {
		t.Errorf("a backup without files is found: %v", err)
	}

	c.save(shop.PutLatest(next))
	c.expect(c.Latest, shop, full, next)
	c.expectRows("backups", 2)
}

func TestAgesAndOneChainDecodeNoOtherRecords(t *testing.T) {
	c := newCatalog(t)
	stock := recovery.Key{Instance: "A", Database: "Stock"}
	own, older, latest := sample(shop, chain.Full, 0), sample(stock, chain.Log, 1), sample(stock, chain.Log, 2)
	c.save(shop.PutLatest(own), stock.PutLatest(older), stock.PutLatest(latest))
	must(t, c.store.Write(func(tx *state.Tx) error {
		_, err := tx.Exec("UPDATE backups SET copies = '[' WHERE tag = ?", older.Tag)
		return err
	}))
	if _, err := c.Kept(stock); err == nil {
		t.Fatal("the spoilt record can be read")
	}
	c.expect(c.Latest, recovery.Key{}, own, latest)
	c.expect(c.Unusable, recovery.Key{})
	c.expect(c.Kept, recovery.Key{Database: "Shop"}, own)
}

func TestChangesAreUndoneWithTheirTransaction(t *testing.T) {
	c := newCatalog(t)
	refused := errors.New("the step's history cannot be written")
	err := c.store.Write(func(tx *state.Tx) error {
		return errors.Join(recovery.Changes{shop.PutLatest(sample(shop, chain.Full, 0))}.Save(tx), refused)
	})
	if !errors.Is(err, refused) {
		t.Fatal(err)
	}
	c.expect(c.Latest, shop)
}

func TestMergedInstancesKeepAllTheirBackups(t *testing.T) {
	c := newCatalog(t)
	full, gone, log := sample(shop, chain.Full, 0), sample(shop, chain.Log, 1), sample(other, chain.Log, 2)
	open := recovery.Attempt{Record: sample(other, chain.Log, 3)}
	bad := recovery.BadFulls{Count: 2, Last: epoch}
	c.save(shop.PutLatest(full), shop.PutLatest(gone), shop.Forget(gone.Tag), shop.SetBadFulls(bad))
	c.save(other.PutLatest(log), other.PutAttempt(open), other.SetFullFailed(epoch), other.SetTerms("log", recovery.Terms{}))
	must(t, c.store.Write(func(tx *state.Tx) error { return recovery.MergeInstance(tx, "B", "A") }))
	must(t, c.store.Write(func(tx *state.Tx) error { return recovery.MergeInstance(tx, "A", "A") })) // which changes nothing

	c.expect(c.Kept, shop, full, log)
	c.expect(c.Latest, shop, full, log)
	c.expectRows("backups", 2)
	statuses, statusErr := c.Statuses(recovery.Key{})
	attempts, attemptsErr := c.Attempts(shop)
	jobs, jobsErr := c.Jobs(shop)
	must(t, errors.Join(statusErr, attemptsErr, jobsErr))
	same(t, "statuses", statuses, []recovery.Status{{Key: shop, FullFailed: epoch, BadFulls: bad}})
	same(t, "attempts", attempts, []recovery.Attempt{open})
	same(t, "jobs", jobs, []recovery.Job{{Key: shop, Name: "log"}})
}

func TestSplitBackupsGoWithTheirRuns(t *testing.T) {
	c := newCatalog(t)
	moved, stays, last := sample(shop, chain.Log, 0), sample(shop, chain.Log, 1), sample(shop, chain.Log, 2)
	open := recovery.Attempt{Record: sample(shop, chain.Log, 3)}
	c.save(shop.PutLatest(moved), shop.PutLatest(stays), shop.PutLatest(last), shop.PutAttempt(open))
	must(t, c.store.Write(func(tx *state.Tx) error {
		const run = `INSERT INTO runs (job, part, task, server, instance, cause, spec, outcome, started)
VALUES ('log', '', 'backup', ?, 'A', '', '', 'succeeded', ?)`
		for i, server := range []string{"clone", "original", "clone"} {
			if _, err := tx.Exec(run, server, sample(shop, chain.Log, i).Recorded.UnixMicro()); err != nil {
				return err
			}
		}
		return recovery.SplitInstance(tx, history.Split{From: "A", To: "B", Server: "clone", LastRun: 3})
	}))
	c.expect(c.Kept, shop, stays)
	c.expect(c.Latest, shop)
	c.expect(c.Kept, other, moved, last)
	c.expect(c.Latest, other, last)
	attempts, err := c.Attempts(recovery.Key{})
	if err != nil || len(attempts) != 1 || attempts[0].Key != other {
		t.Errorf("the attempts are %+v, %v", attempts, err)
	}
}
