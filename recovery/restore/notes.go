package restore

import (
	"fmt"
	"slices"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
)

const (
	forkNote = "The database was itself restored during the last log backup. " +
		"If the time asked for lies in what that restore undid, you get the state it went back to."
	lagNote     = "A secondary replica may have taken the last backup, which then holds only what that replica had applied."
	unsureNote  = lagNote + " The script fails, and leaves the database restoring, unless it finds a transaction after the time."
	shortOfStop = "The log backups end before the time asked for, or nothing was committed after it. " +
		"Restore later ones, or accept this state with RESTORE DATABASE ... WITH RECOVERY."
	masterNote = "master is restored on a server started with -m, which then shuts down. If master has been rebuilt, add REPLACE."
)

var sourceNames = map[string]string{"msdb": "the backup history in msdb", "record": "maintd's own record"}

func (w *scripter) notesOn(chosen sequence) []string {
	notes := []string{}
	last := chosen.last()
	if !chosen.Exact && !last.Lags && (last.Type != chain.Log || chosen.Reaches.Before(last.Finished)) {
		notes = append(notes, fmt.Sprintf("All of %s is restored. It holds the database as it was at some moment while it ran.", &last.Set))
	}
	switch {
	case chosen.Unsure:
		notes = append(notes, unsureNote)
	case !chosen.Exact && last.Lags:
		notes = append(notes, lagNote)
	}
	if slices.ContainsFunc(chosen.Steps, func(s chain.Step) bool { return s.MayStop && s.FirstFork != s.LastFork }) {
		notes = append(notes, forkNote)
	}
	for _, b := range chosen.backups {
		if b.unverified() {
			notes = append(notes, b.Path()+" has not passed the verification that its job asked for.")
		}
	}
	if w.replacesMaster() {
		notes = append(notes, masterNote)
	}
	return notes
}

// noteUnconverted warns of records that the migration could not read, which may have ruled a backup out.
func (w *scripter) noteUnconverted(left []recovery.Unconverted) {
	if len(left) > 0 {
		const note = "%d of maintd's own records cannot be read, so a backup may be missing, " +
			"or one that failed verification may be used. maintd doctor lists them."
		w.notes = append(w.notes, fmt.Sprintf(note, len(left)))
	}
}

// noteDoubts names what may make the script fail.
func (h *history) noteDoubts(chosen sequence) {
	recorded := slices.DeleteFunc(slices.Clone(chosen.backups), func(b *backup) bool { return b.SetID != 0 || b == h.tail })
	if len(recorded) > 0 {
		h.notes = append(h.notes, fmt.Sprintf("msdb lacks %d of these backups, which come from maintd's own record.", len(recorded)))
	}
	noted := map[media.Medium]bool{}
	for _, b := range append(slices.Clip(chosen.backups), h.tail) {
		if !h.noAccess[b] {
			continue
		}
		file := b.Path()
		if on := media.Of(file); !noted[on] {
			noted[on] = true
			h.notes = append(h.notes, "No record or job tells how to reach "+media.Parent(file)+". "+accessAdvice[on])
		}
	}
	if chosen.Exact && chosen.last() == h.tail && h.db.Recovery == "bulk_logged" {
		h.notes = append(h.notes, "If the tail of the log holds bulk-logged changes, the restore cannot stop inside it, and fails.")
	}
}

var accessAdvice = map[media.Medium]string{
	media.Azure: "Add CREDENTIAL to its statements if it takes an account key; a shared access signature needs nothing.",
	media.S3:    "If the bucket needs a region, add it to its statements, in RESTORE_OPTIONS or BACKUP_OPTIONS.",
}
