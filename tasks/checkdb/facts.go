package checkdb

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
	"github.com/maintd/maintd/value"
)

// Kinds of fact, beside tasks.Corruption. Each depth has facts of its own, so
// that a quick nightly job does not disturb the order of a thorough one.
const (
	// wholeChecked and partChecked hold when a check's last good run began.
	wholeChecked = "checked"
	partChecked  = "checked-part"
	// splitRound holds a round, by depth.
	splitRound = "check-round"
)

func (c check) kind() string {
	if c.Scope == wholeDatabase {
		return wholeChecked
	}
	return partChecked
}

func (c check) key() string { return fmt.Sprintf("%s %s %d", c.Depth, c.Scope, c.Object.ID) }

func tableKey(d depth, id int32) string {
	return check{Scope: oneTable, Depth: d, Object: catalog.Ref{ID: id}}.key()
}

// round says what a split check must cover to be complete. Each good check of
// the catalog starts one.
type round struct {
	Depth  depth   `json:"depth"`
	Tables []int32 `json:"tables"`
	// Before is what the earlier rounds achieved, which a new table does not undo.
	Before time.Time `json:"before,omitzero"`
}

// goodSince returns a time since which every part has passed, or zero.
func (r round) goodSince(passed map[string]time.Time) time.Time {
	oldest := passed[check{Scope: systemCatalog, Depth: r.Depth}.key()]
	for _, part := range r.parts() {
		if at := passed[part]; at.Before(oldest) {
			oldest = at
		}
	}
	return value.Latest(r.Before, oldest)
}

// parts lists the keys of the checks beside the catalog's.
func (r round) parts() []string {
	keys := []string{check{Scope: allocationMaps, Depth: r.Depth}.key()}
	for _, id := range r.Tables {
		keys = append(keys, tableKey(r.Depth, id))
	}
	return keys
}

// LastGood returns when a database's last good whole check began or, if that is
// later, the time since which every part of a split check has passed. It is
// zero if maintd has seen neither.
func LastGood(memory tasks.Memory, instance, db string) (time.Time, error) {
	in := tasks.Input{Memory: memory, Instance: instance, Database: tasks.Database{Name: db}}
	whole, err := tasks.Recall[time.Time](in, wholeChecked)
	if err != nil {
		return time.Time{}, err
	}
	last := value.Latest(slices.Collect(maps.Values(whole))...)
	rounds, passed, err := recallRounds(in)
	for _, r := range rounds {
		last = value.Latest(last, r.goodSince(passed))
	}
	return last, err
}

func recallRounds(in tasks.Input) (rounds map[string]round, passed map[string]time.Time, err error) {
	rounds, err = tasks.Recall[round](in, splitRound)
	if err == nil && len(rounds) > 0 {
		passed, err = tasks.Recall[time.Time](in, partChecked)
	}
	return rounds, passed, err
}

// nextRound follows a good check of the catalog. It forgets the tables that are gone.
func nextRound(in tasks.Input, c check) ([]tasks.Fact, error) {
	rounds, passed, err := recallRounds(in)
	if err != nil {
		return nil, err
	}
	previous, known := rounds[c.Depth.String()]
	next := round{Depth: c.Depth, Tables: c.Tables}
	if known {
		next.Before = previous.goodSince(passed)
	}
	facts := []tasks.Fact{in.Fact(splitRound, c.Depth.String(), tasks.Encode(next))}
	current := slices.Sorted(slices.Values(c.Tables))
	for _, id := range previous.Tables {
		if _, found := slices.BinarySearch(current, id); !found {
			facts = append(facts, in.Fact(partChecked, tableKey(c.Depth, id), nil))
		}
	}
	return facts, nil
}

// finding is the value of a tasks.Corruption fact.
type finding struct {
	// Began is when the check that found it did.
	Began   time.Time `json:"began"`
	Depth   depth     `json:"depth"`
	Command string    `json:"command"`
}

// clearFindings follows a good check of the whole database. It returns the
// facts that forget what that check would have found, and the findings that stand.
func clearFindings(in tasks.Input, passed depth) (cleared []tasks.Fact, standing []finding, err error) {
	findings, err := tasks.Recall[finding](in, tasks.Corruption)
	for _, key := range slices.Sorted(maps.Keys(findings)) {
		// A check that began later looked at a newer state of the database.
		if f := findings[key]; passed.covers(f.Depth) && !f.Began.After(in.Now) {
			cleared = append(cleared, in.Fact(tasks.Corruption, key, nil))
		} else {
			standing = append(standing, f)
		}
	}
	return cleared, standing, err
}
