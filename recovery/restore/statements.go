package restore

import (
	"fmt"
	"path"
	"strings"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/sqlserver"
)

// tailSQL saves the log that no backup holds yet. Where maintd cannot know that
// this is possible or wanted, it is left as a comment.
func (w *scripter) tailSQL(last *backup) []string {
	tail := w.tail
	if tail == nil {
		tail = tailBeside(last, w.Database)
	}
	with := tail.Access.Clauses("BACKUP")
	with.Add(w.As == "", "NO_TRUNCATE, NORECOVERY")
	with.Add(w.As != "", "COPY_ONLY")
	statement := "BACKUP LOG " + sqlserver.Name(w.Database) + " TO " + media.Devices(tail.Copies[0]) + with.String() + ";"
	var advice string
	switch {
	case w.tail != nil && w.As == "":
		advice = "Tail of the log. This takes the database out of use, and needs every other connection to it closed."
	case w.tail != nil:
		advice = "Tail of the log. The original stays in use."
	case last.Simple, w.ofMaster():
		return nil
	default:
		advice = "Tail of the log: if the original can be reached, back it up first and restore it after the last log."
		statement = media.Comment(statement)
	}
	return []string{media.Comment(advice), statement}
}

// tailBeside names a file next to those of another backup, and reached in the same way.
func tailBeside(other *backup, database string) *backup {
	file := other.Path()
	name := []rune(media.Escape(database, media.Of(file)))
	file = media.Parent(file) + media.Separator(file) + string(name[:min(len(name), 30)]) + "_TAIL_" + media.NewTag() + ".trn"
	tail := &backup{}
	tail.Copies = [][]string{{file}}
	tail.Access = other.Access
	return tail
}

// restoresSQL recovers the database only if no restore failed: one that does makes each later one fail.
//
// Once a log backup has reached the stop, the server refuses the next. So one
// that may reach it is restored WITH RECOVERY, which takes effect only if it
// does, and what follows runs only while the database is still restoring.
func (w *scripter) restoresSQL(chosen sequence) []string {
	moved := map[string]bool{}
	if w.replacesMaster() {
		return []string{w.restoreSQL(chosen.last(), moved, "RECOVERY")}
	}
	unfinished := "CAST(DATABASEPROPERTYEX(" + sqlserver.Literal(w.target()) + ", 'Status') AS nvarchar(128)) = N'RESTORING'"
	var lines []string
	mayBeOnline := false
	for i, step := range chosen.Steps {
		if mayBeOnline {
			lines = append(lines, "IF "+unfinished)
		}
		recovers := step.MayStop && (chosen.Unsure || i < len(chosen.Steps)-1)
		var ending media.Clauses
		ending.Add(step.StopAt, "STOPAT = "+sqlserver.Literal(chosen.Reaches.Format("2006-01-02T15:04:05.000")))
		ending.Add(step.StopBefore != "", "STOPBEFOREMARK = "+sqlserver.Literal("lsn:"+string(step.StopBefore)))
		ending.Add(recovers, "RECOVERY")
		ending.Add(!recovers, "NORECOVERY")
		lines = append(lines, w.restoreSQL(chosen.backups[i], moved, ending...))
		mayBeOnline = mayBeOnline || recovers
	}
	if chosen.Unsure {
		return append(lines, "IF "+unfinished, "RAISERROR("+sqlserver.Literal(shortOfStop)+", 16, 1);")
	}
	recovery := "RESTORE DATABASE " + sqlserver.Name(w.target()) + " WITH RECOVERY;"
	if mayBeOnline {
		return append(lines, "IF @@ERROR = 0 AND "+unfinished, recovery)
	}
	return append(lines, "IF @@ERROR = 0 "+recovery)
}

// restoreSQL moves each of the database's files in the first backup that has it.
func (w *scripter) restoreSQL(b *backup, moved map[string]bool, ending ...string) string {
	verb := "RESTORE DATABASE "
	if b.Type == chain.Log {
		verb = "RESTORE LOG "
	}
	with := b.Access.Clauses("RESTORE")
	with.Add(b.Position > 1, fmt.Sprintf("FILE = %d", b.Position))
	for _, file := range b.Files {
		with.Add(!moved[file.Name], "MOVE "+sqlserver.Literal(file.Name)+" TO "+sqlserver.Literal(w.destination(file)))
		moved[file.Name] = true
	}
	with = append(with, ending...)
	return verb + sqlserver.Name(w.target()) + " FROM " + media.Devices(b.Copies[0]) + "\n  WITH " + strings.Join(with, ",\n    ") + ";"
}

// destination puts a new database's files beside the original's.
func (w *scripter) destination(file recovery.DataFile) string {
	if w.As == "" {
		return file.Path
	}
	directory := media.Parent(file.Path)
	name := media.Escape(w.As+"_"+file.Name, media.Of(file.Path))
	return directory + media.Separator(file.Path) + name + path.Ext(file.Path[len(directory):])
}
