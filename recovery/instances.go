package recovery

import (
	"errors"
	"slices"

	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
)

// databaseTables are those whose rows belong to one of backup_databases.
var databaseTables = []string{
	"backup_series", "backups", "latest_backups", "backup_attempts", "backup_jobs", "backup_quiet_periods",
}

// MergeInstance gives the backups of one instance to another, which is the same
// server. Where both have a value for something, that of the first stands.
func MergeInstance(tx *state.Tx, from, to string) error {
	if from == to {
		return nil
	}
	databases, err := readStatuses(tx, Key{Instance: from})
	if err != nil {
		return err
	}
	for _, status := range databases {
		if err := mergeDatabase(tx, status, Key{to, status.Database}); err != nil {
			return err
		}
	}
	return nil
}

func mergeDatabase(tx *state.Tx, from Status, to Key) error {
	source, err := openWriter(tx, from.Key)
	if err != nil {
		return err
	}
	target, err := openWriter(tx, to)
	if err != nil {
		return err
	}
	for _, table := range databaseTables {
		if err := target.exec("UPDATE OR REPLACE "+table+" SET db = ? WHERE db = ?", source.db); err != nil {
			return err
		}
	}
	return errors.Join(
		target.exec("DELETE FROM backups WHERE db = ?1 AND gone"+notLatest),
		from.changesFor(to).Save(tx),
		source.exec("DELETE FROM backup_databases WHERE id = ?"),
	)
}

// changesFor gives a database the parts of the status that are set.
func (s Status) changesFor(to Key) (changes Changes) {
	if !s.FullFailed.IsZero() {
		changes = append(changes, to.SetFullFailed(s.FullFailed))
	}
	if s.BadFulls.Count > 0 {
		changes = append(changes, to.SetBadFulls(s.BadFulls))
	}
	if s.Gap.File != "" {
		changes = append(changes, to.SetGap(s.Gap))
	}
	if !s.Evidence.Seen.IsZero() {
		changes = append(changes, to.SetEvidence(s.Evidence))
	}
	return changes
}

// SplitInstance has backups and attempts go with the runs that took them. Call it before the runs move.
func SplitInstance(tx *state.Tx, split history.Split) error {
	if split.From == split.To {
		return nil
	}
	databases, err := readStatuses(tx, Key{Instance: split.From})
	if err != nil {
		return err
	}
	for _, status := range databases {
		err := errors.Join(splitBackups(tx, status.Key, split), splitAttempts(tx, status.Key, split))
		if err != nil {
			return err
		}
	}
	return nil
}

func splitBackups(tx *state.Tx, from Key, split history.Split) error {
	records, err := readRecords(tx, allRows, from)
	if err != nil {
		return err
	}
	latest, err := readRecords(tx, latestRows, from)
	if err != nil {
		return err
	}
	source, err := openWriter(tx, from)
	if err != nil {
		return err
	}
	to := Key{split.To, from.Database}
	var changes Changes
	for _, r := range records {
		moves, err := split.Takes(tx, r.Job, r.Recorded)
		if err != nil {
			return err
		}
		switch {
		case !moves:
		case slices.ContainsFunc(latest, func(last Record) bool { return last.Tag == r.Tag }):
			if err := source.exec("DELETE FROM latest_backups WHERE db = ? AND tag = ?", r.Tag); err != nil {
				return err
			}
			changes = append(changes, to.PutLatest(r), from.Forget(r.Tag))
		default:
			changes = append(changes, to.Put(r), from.Forget(r.Tag))
		}
	}
	return changes.Save(tx)
}

func splitAttempts(tx *state.Tx, from Key, split history.Split) error {
	attempts, err := readAttempts(tx, from)
	if err != nil {
		return err
	}
	to := Key{split.To, from.Database}
	var changes Changes
	for _, a := range attempts {
		moves, err := split.Takes(tx, a.Job, a.Recorded)
		if err != nil {
			return err
		}
		if moves {
			changes = append(changes, to.PutAttempt(a), from.ForgetAttempt(a.Tag))
		}
	}
	return changes.Save(tx)
}
