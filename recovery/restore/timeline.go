package restore

import (
	"context"
	"slices"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/sqlserver"
)

// plan adds the tail of the log when the original is restored over, since SQL
// Server refuses otherwise. For a copy it does so only if the backups fall short.
func (h *history) plan(ctx context.Context) (sequence, error) {
	inspect := func(b *backup) { h.checkFiles(ctx, b) }
	if !h.hasTail() {
		backups, fork := h.timeline()
		return h.choose(backups, fork, inspect)
	}
	if h.As != "" {
		chosen, err := h.choose(h.backups, h.state.Fork, inspect)
		reaches := err == nil && chosen.Exact && (!chosen.Unsure || h.db.Secondary)
		if h.To.IsZero() && h.backedUpOnFork() || reaches {
			return chosen, err
		}
	}
	beside := h.backups[0]
	for _, b := range h.backups {
		if b.Unusable == "" {
			beside = b
		}
	}
	tail := tailBeside(beside, h.Database)
	tail.Set = h.state.NextLog()
	tail.Started = tail.Finished
	if h.db.Secondary {
		tail.Lags = true
		tail.OtherClock = !h.group.hasOneZone(h.backups, h.To)
	}
	chosen, err := h.choose(append(slices.Clip(h.backups), tail), h.state.Fork, inspect)
	if h.As == "" || slices.Contains(chosen.backups, tail) {
		h.tail = tail
		h.noAccess[tail] = h.noAccess[beside]
	}
	return chosen, err
}

// hasTail reports whether the database's log can be backed up, and there is something to add it to.
func (h *history) hasTail() bool {
	db := h.db
	return len(h.backups) > 0 && db.Recovery != "simple" && db.State == "online" && h.state.LogStart != "" && !h.ofMaster()
}

// backedUpOnFork is false for a database that has had no backup since it was restored.
func (h *history) backedUpOnFork() bool {
	return slices.ContainsFunc(h.backups, func(b *backup) bool { return b.Fork() == h.state.Fork })
}

// timeline returns the backups to choose from, and the fork of the newest. If
// the database was restored after them all, it leaves out those that this undid.
func (h *history) timeline() ([]*backup, chain.Fork) {
	if !h.To.IsZero() || h.backedUpOnFork() || h.state.Fork.ID == "" || h.state.ForkPoint == "" {
		return h.backups, h.state.Fork
	}
	origin := chain.Fork{Family: h.state.Fork.Family, ID: h.state.FirstFork}
	undone := func(b *backup) bool { return b.Fork() == origin && h.state.ForkPoint.Before(b.Last) }
	kept := slices.DeleteFunc(slices.Clone(h.backups), undone)
	if !slices.ContainsFunc(kept, func(b *backup) bool { return b.Fork() == origin }) {
		return h.backups, h.state.Fork
	}
	h.notes = append(h.notes, "The database has been restored, and has had no backup since. "+
		"Backups of what that restore undid are left out.")
	return kept, origin
}

// checkFiles puts a copy with no missing file first, or rules the backup out.
// msdb knows nothing of deleted files.
func (h *history) checkFiles(ctx context.Context, b *backup) {
	if h.checked[b] || h.sessions[b] == nil || h.uncheckable != nil {
		return
	}
	h.checked[b] = true
	for _, stripes := range b.Copies {
		b.Unusable, h.uncheckable = missingFile(ctx, h.sessions[b], stripes)
		if h.uncheckable != nil {
			return
		}
		if b.Unusable == "" {
			b.Copies[0] = stripes
			return
		}
	}
}

func missingFile(ctx context.Context, s *sqlserver.Session, stripes []string) (string, error) {
	for _, path := range stripes {
		found, err := media.FileSystem{Session: s}.Find(ctx, path)
		if err != nil || found == media.Absent {
			return "its file " + path + " is missing", err
		}
	}
	return "", nil
}
