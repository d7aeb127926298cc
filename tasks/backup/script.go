package backup

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/internal/mssql"
	"github.com/maintd/maintd/tasks/backup/chain"
)

// Restore asks for a restore script.
type Restore struct {
	Database string
	// To is the time to stop at. The zero time asks for the latest there is.
	To time.Time
	// As is the name of a new database to restore to; empty restores the original.
	As string
}

// Script is a restore sequence. maintd never runs it.
type Script struct {
	Database string `json:"database"`
	// Source is "msdb" or "record".
	Source string `json:"source"`
	// Reaches is the time to which the database is restored.
	Reaches time.Time      `json:"reaches"`
	Backups []ScriptBackup `json:"backups"`
	// Keys are the certificates or keys that the server needs first.
	Keys []string `json:"keys"`
	// Notes are what to know before running it. The SQL has them as comments.
	Notes []string `json:"notes"`
	SQL   string   `json:"sql"`
}

// ScriptBackup is a backup that a Script reads.
type ScriptBackup struct {
	Type     chain.Type `json:"type"`
	Finished time.Time  `json:"finished"`
	Files    []string   `json:"files"`
	// Tail is set for the one that the script takes itself.
	Tail bool `json:"tail,omitempty"`
}

// GapError says why the backups do not reach the time asked for.
type GapError struct {
	Database string
	Gap      error
}

func (e *GapError) Error() string {
	return fmt.Sprintf("%s cannot be restored as asked: %v", mssql.Name(e.Database), e.Gap)
}

func (e *GapError) Unwrap() error { return e.Gap }

// scripter writes a Script.
type scripter struct {
	Restore
	source string
	// tail is the log backup that the script starts with, or nil.
	tail  *backup
	notes []string
}

func (w *scripter) sequence(backups []*backup, current chain.Fork) ([]*backup, error) {
	bySet := map[*chain.Set]*backup{}
	var sets []*chain.Set
	for _, b := range backups {
		bySet[&b.Set], sets = b, append(sets, &b.Set)
	}
	chosen, err := chain.Sequence(sets, current, w.To)
	if err != nil {
		return nil, &GapError{w.Database, err}
	}
	sequence := make([]*backup, len(chosen))
	for i, set := range chosen {
		sequence[i] = bySet[set]
	}
	if last := sequence[len(sequence)-1]; w.stopsIn(last) && last.BulkLogged {
		return nil, &GapError{w.Database, fmt.Errorf("%s holds bulk-logged changes, so a restore cannot stop inside it", &last.Set)}
	}
	return sequence, nil
}

func (w *scripter) stopsIn(b *backup) bool {
	return b.Type == chain.Log && !w.To.IsZero() && w.To.Before(b.Finished)
}

func (w *scripter) write(sequence []*backup) Script {
	last, target := sequence[len(sequence)-1], mssql.Name(w.target())
	script := Script{Database: w.target(), Source: w.source, Reaches: last.Finished, Keys: []string{}, Notes: append([]string{}, w.notes...)}
	if !w.To.IsZero() {
		script.Reaches = w.To.In(last.Finished.Location())
	}
	var restores []string
	moved := map[string]bool{}
	for _, b := range sequence {
		script.Backups = append(script.Backups, ScriptBackup{b.Type, b.Finished, b.Copies[0], b == w.tail})
		for _, key := range b.Keys {
			if !slices.Contains(script.Keys, key) {
				script.Keys = append(script.Keys, key)
			}
		}
		restores = append(restores, w.restoreSQL(b, moved))
	}
	if w.stopsIn(last) && last.FirstFork != last.LastFork {
		script.Notes = append(script.Notes, forkNote)
	}
	if w.Database == "master" && w.As == "" {
		script.Notes = append(script.Notes, "master is restored on a server started with -m, and WITH RECOVERY in one statement.")
	}

	lines := []string{comment(fmt.Sprintf("Restores %s to %s, from %s.", target, script.Reaches.Format(time.RFC3339), sourceNames[w.source]))}
	for _, key := range script.Keys {
		lines = append(lines, comment("Needs in master: "+key+"."))
	}
	for _, note := range script.Notes {
		lines = append(lines, comment(note))
	}
	lines = append(lines, "USE [master];")
	lines = append(lines, w.tailSQL(last)...)
	lines = append(lines, restores...)
	// A failed restore makes each later one fail, and must not end in recovery.
	script.SQL = strings.Join(append(lines, "IF @@ERROR = 0 RESTORE DATABASE "+target+" WITH RECOVERY;"), "\n") + "\n"
	return script
}

const forkNote = "The database was itself restored during the last log backup. If the time asked for lies in what that restore undid, you get the state it went back to."

var sourceNames = map[string]string{"msdb": "the backup history in msdb", "record": "maintd's own record"}

func (w *scripter) target() string {
	if w.As != "" {
		return w.As
	}
	return w.Database
}

// tailSQL saves the log that no backup holds yet. Where maintd cannot know that
// this is possible or wanted, it is left as a comment.
func (w *scripter) tailSQL(last *backup) []string {
	file, with := tailPath(last, w.Database), " WITH NO_TRUNCATE, NORECOVERY;"
	if w.As != "" {
		with = " WITH COPY_ONLY;"
	}
	if w.tail != nil {
		file = w.tail.Copies[0][0]
	}
	statement := "BACKUP LOG " + mssql.Name(w.Database) + " TO " + devices([]string{file}) + with
	switch {
	case w.tail != nil && w.As == "":
		return []string{comment("Tail of the log. This takes the database out of use, and needs every other connection to it closed."), statement}
	case w.tail != nil:
		return []string{comment("Tail of the log. The original stays in use."), statement}
	case last.Simple:
		return nil
	}
	return []string{comment("Tail of the log: if the original can be reached, back it up first and restore it after the last log."), comment(statement)}
}

func tailPath(beside *backup, database string) string {
	file := beside.Copies[0][0]
	name := []rune(escape(database, mediumOf(file)))
	return parent(file) + separator(file) + string(name[:min(len(name), 30)]) + "_TAIL_" + newTag() + ".trn"
}

// restoreSQL moves each of the database's files in the first backup that has it.
func (w *scripter) restoreSQL(b *backup, moved map[string]bool) string {
	verb := "RESTORE DATABASE "
	if b.Type == chain.Log {
		verb = "RESTORE LOG "
	}
	with := b.Access.clauses("RESTORE")
	with.add(b.Position > 1, fmt.Sprintf("FILE = %d", b.Position))
	for _, file := range b.Files {
		with.add(!moved[file.Name], "MOVE "+mssql.Literal(file.Name)+" TO "+mssql.Literal(w.destination(file)))
		moved[file.Name] = true
	}
	with.add(w.stopsIn(b), "STOPAT = "+mssql.Literal(w.To.In(b.Finished.Location()).Format("2006-01-02T15:04:05.000")))
	with.add(true, "NORECOVERY")
	return verb + mssql.Name(w.target()) + " FROM " + devices(b.Copies[0]) + "\n  WITH " + strings.Join(with, ",\n    ") + ";"
}

// destination puts a new database's files beside the original's.
func (w *scripter) destination(file dataFile) string {
	if w.As == "" {
		return file.Path
	}
	directory := parent(file.Path)
	return directory + separator(file.Path) + escape(w.As+"_"+file.Name, mediumOf(file.Path)) + path.Ext(file.Path[len(directory):])
}
