package recovery

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/state"
)

// State format 1 kept the catalog as facts, with the JSON that this package's types still have.

func init() { state.RegisterConversion(2, convertFacts) }

// The kinds of fact that it had. A record could be repeated under the second and the third.
const (
	fileFact     = "backup-file"
	unusableFact = "backup-unusable"
	latestFact   = "backup-latest"
	attemptFact  = "backup-attempt"
	termsFact    = "backup-terms"
	failureFact  = "backup-failure"
	badFullsFact = "backup-bad-fulls"
	gapFact      = "backup-gap"
	evidenceFact = "backup-evidence"
	lullFact     = "backup-lull"
)

// factKinds is the order of conversion: a record comes before its repeats.
var factKinds = []string{
	fileFact, unusableFact, latestFact, attemptFact, termsFact, failureFact, badFullsFact, gapFact, evidenceFact, lullFact,
}

// isBackupFact is a condition on facts that uses their index.
const isBackupFact = "kind > 'backup-' AND kind < 'backup.'"

// Unconverted is a fact of format 1 that could not be decoded. It stays in the facts table.
type Unconverted struct {
	Key
	Kind, Name, Text string
}

// Unconverted lists what the migration had to leave. maintd neither restores from such backups nor deletes them.
func (c Catalog) Unconverted(of Key) ([]Unconverted, error) {
	const query = "SELECT server, db, kind, key, value FROM facts WHERE " + isBackupFact +
		" AND ?1 IN (db, '') AND ?2 IN (server, '')"
	fields := func(u *Unconverted) []any { return []any{&u.Instance, &u.Database, &u.Kind, &u.Name, &u.Text} }
	return view(c, func(from state.Source) ([]Unconverted, error) {
		return state.Query(from, query, fields, of.Database, of.Instance)
	})
}

// convertFacts goes by database, so that only one's records are in memory.
func convertFacts(tx *state.Tx) error {
	databases, err := state.Query(tx, "SELECT DISTINCT server, db FROM facts WHERE "+isBackupFact+" ORDER BY db, server",
		func(k *Key) []any { return []any{&k.Instance, &k.Database} })
	if err != nil {
		return err
	}
	for _, of := range databases {
		c := conversion{of: of, byTag: map[string]*Record{}}
		for _, kind := range factKinds {
			if err := c.takeFacts(tx, kind); err != nil {
				return err
			}
		}
		if err := c.changes.Save(tx); err != nil {
			return err
		}
	}
	return nil
}

// conversion gathers one database's facts.
type conversion struct {
	of      Key
	changes Changes
	// byTag points into the changes, so that a repeat can complete its record.
	byTag map[string]*Record
}

// takeFacts deletes the facts of a kind that it can convert.
func (c *conversion) takeFacts(tx *state.Tx, kind string) error {
	const ofKind = " FROM facts WHERE kind = ? AND db = ? AND server = ?"
	type fact struct {
		name string
		text []byte
	}
	var left []string
	fields := func(f *fact) []any { return []any{&f.name, &f.text} }
	err := state.Each(tx, "SELECT key, value"+ofKind, fields, func(f fact) {
		if c.add(kind, f.name, f.text) != nil {
			left = append(left, f.name)
		}
	}, kind, c.of.Database, c.of.Instance)
	if err != nil {
		return err
	}
	const notLeft = " AND key NOT IN (SELECT value FROM json_each(nullif(?, '')))"
	_, err = tx.Exec("DELETE"+ofKind+notLeft, kind, c.of.Database, c.of.Instance, listAt(&left))
	return err
}

// add drops a lull, which retention works out again.
func (c *conversion) add(kind, name string, text []byte) error {
	switch kind {
	case fileFact, unusableFact, latestFact:
		return c.addRecord(kind, text)
	case attemptFact:
		var a Attempt
		if err := errors.Join(json.Unmarshal(text, &a), a.check()); err != nil {
			return err
		}
		c.changes = append(c.changes, c.of.PutAttempt(a))
	case termsFact:
		return addDecoded(c, text, func(t Terms) Change { return c.of.SetTerms(name, t) })
	case failureFact:
		return addDecoded[time.Time](c, text, c.of.SetFullFailed)
	case badFullsFact:
		return addDecoded(c, text, c.of.SetBadFulls)
	case gapFact:
		return addDecoded(c, text, c.of.SetGap)
	case evidenceFact:
		return addDecoded(c, text, c.of.SetEvidence)
	}
	return nil
}

func addDecoded[T any](c *conversion, text []byte, change func(T) Change) error {
	var value T
	if err := json.Unmarshal(text, &value); err != nil {
		return err
	}
	c.changes = append(c.changes, change(value))
	return nil
}

func (c *conversion) addRecord(kind string, text []byte) error {
	r := &Record{}
	if err := errors.Join(json.Unmarshal(text, r), r.check()); err != nil {
		return err
	}
	if original := c.byTag[r.Tag]; original != nil {
		original.complete(*r)
		r = original
	} else {
		r.Gone = kind == latestFact
		c.byTag[r.Tag] = r
	}
	change := Change{Of: c.of, Edit: put, Record: r}
	if kind == latestFact {
		change.Edit = putLatest
	}
	c.changes = append(c.changes, change)
	return nil
}

// check refuses a record without what every reader takes for granted.
func (r *Record) check() error {
	hasType := slices.Contains([]chain.Type{chain.Full, chain.Diff, chain.Log}, r.Type)
	hasFiles := len(r.Copies) > 0 && !slices.ContainsFunc(r.Copies, func(stripes []string) bool { return len(stripes) == 0 })
	if r.Tag == "" || !hasType || !hasFiles {
		return errors.New("the record is incomplete")
	}
	return nil
}

// complete adds what only a repeat of the record had. Damage was written to the
// repeat first. That verification passed was not always written to it at all.
func (r *Record) complete(repeat Record) {
	r.Rechecked = repeat.Rechecked
	r.Unusable = cmp.Or(r.Unusable, repeat.Unusable)
	if len(r.Damaged) == 0 && len(repeat.Damaged) > 0 {
		r.RuleOut(repeat.Damaged)
	}
	if len(r.Files) == 0 {
		r.Files = repeat.Files
	}
}
