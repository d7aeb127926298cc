package backup

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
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
	// Reaches is the time up to which every transaction is restored. It is zero if no time is certain.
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
	return fmt.Sprintf("%s cannot be restored as asked: %v", sqlserver.Name(e.Database), e.Gap)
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

// sequence is a plan, and the backup of each of its steps.
type sequence struct {
	chain.Plan
	backups []*backup
}

func (s sequence) last() *backup { return s.backups[len(s.backups)-1] }

func (b *backup) unverified() bool { return b.own != nil && b.own.inDoubt() }

// choose plans the restore. inspect is nil, or may rule out a backup that is about to be used.
func (w *scripter) choose(backups []*backup, current chain.Fork, inspect func(*backup)) (sequence, error) {
	request := chain.Request{To: w.To, Current: current, BulkLogged: map[*chain.Set]bool{}, Avoid: map[*chain.Set]bool{}}
	bySet := map[*chain.Set]*backup{}
	var sets []*chain.Set
	for _, b := range backups {
		sets = append(sets, &b.Set)
		bySet[&b.Set] = b
		request.BulkLogged[&b.Set] = b.BulkLogged
		if b.unverified() && b.Type != chain.Log {
			request.Avoid[&b.Set] = true
		}
	}
	if inspect != nil {
		request.Inspect = func(s *chain.Set) { inspect(bySet[s]) }
	}
	plan, err := chain.Sequence(sets, request)
	if err != nil {
		return sequence{}, &GapError{w.Database, err}
	}
	chosen := sequence{Plan: plan}
	for _, step := range plan.Steps {
		chosen.backups = append(chosen.backups, bySet[step.Set])
	}
	return chosen, nil
}

func (w *scripter) write(chosen sequence) Script {
	script := Script{Database: w.target(), Source: w.source, Reaches: chosen.Reaches, Keys: []string{}}
	script.Notes = append(w.notesOn(chosen), w.notes...)
	for _, b := range chosen.backups {
		script.Backups = append(script.Backups, ScriptBackup{b.Type, b.Finished, b.Copies[0], b == w.tail})
		for _, key := range b.Keys {
			if !slices.Contains(script.Keys, key) {
				script.Keys = append(script.Keys, key)
			}
		}
	}

	end := script.Reaches.Format(time.RFC3339)
	if script.Reaches.IsZero() {
		end = "the end of its backups"
	}
	title := fmt.Sprintf("Restores %s to %s, from %s.", sqlserver.Name(w.target()), end, sourceNames[w.source])
	lines := []string{comment(title)}
	for _, key := range script.Keys {
		lines = append(lines, comment("Needs in master: "+key+"."))
	}
	for _, note := range script.Notes {
		lines = append(lines, comment(note))
	}
	lines = append(lines, "USE [master];")
	lines = append(lines, w.tailSQL(chosen.last())...)
	lines = append(lines, w.restoresSQL(chosen)...)
	script.SQL = strings.Join(lines, "\n") + "\n"
	return script
}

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
			notes = append(notes, b.Copies[0][0]+" has not passed the verification that its job asked for.")
		}
	}
	if w.replacesMaster() {
		notes = append(notes, masterNote)
	}
	return notes
}

func (w *scripter) target() string { return cmp.Or(w.As, w.Database) }

func (w *scripter) ofMaster() bool { return strings.EqualFold(w.Database, "master") }

func (w *scripter) replacesMaster() bool { return w.ofMaster() && w.As == "" }

// tailSQL saves the log that no backup holds yet. Where maintd cannot know that
// this is possible or wanted, it is left as a comment.
func (w *scripter) tailSQL(last *backup) []string {
	tail := w.tail
	if tail == nil {
		tail = tailBeside(last, w.Database)
	}
	with := tail.Access.clauses("BACKUP")
	with.add(w.As == "", "NO_TRUNCATE, NORECOVERY")
	with.add(w.As != "", "COPY_ONLY")
	statement := "BACKUP LOG " + sqlserver.Name(w.Database) + " TO " + devices(tail.Copies[0]) + with.String() + ";"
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
		statement = comment(statement)
	}
	return []string{comment(advice), statement}
}

// tailBeside names a file next to those of another backup, and reached in the same way.
func tailBeside(other *backup, database string) *backup {
	file := other.Copies[0][0]
	name := []rune(escape(database, mediumOf(file)))
	file = parent(file) + separator(file) + string(name[:min(len(name), 30)]) + "_TAIL_" + newTag() + ".trn"
	return &backup{Copies: [][]string{{file}}, Access: other.Access}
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
		var ending clauses
		ending.add(step.StopAt, "STOPAT = "+sqlserver.Literal(chosen.Reaches.Format("2006-01-02T15:04:05.000")))
		ending.add(step.StopBefore != "", "STOPBEFOREMARK = "+sqlserver.Literal("lsn:"+string(step.StopBefore)))
		ending.add(recovers, "RECOVERY")
		ending.add(!recovers, "NORECOVERY")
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
	with := b.Access.clauses("RESTORE")
	with.add(b.Position > 1, fmt.Sprintf("FILE = %d", b.Position))
	for _, file := range b.Files {
		with.add(!moved[file.Name], "MOVE "+sqlserver.Literal(file.Name)+" TO "+sqlserver.Literal(w.destination(file)))
		moved[file.Name] = true
	}
	with = append(with, ending...)
	return verb + sqlserver.Name(w.target()) + " FROM " + devices(b.Copies[0]) + "\n  WITH " + strings.Join(with, ",\n    ") + ";"
}

// destination puts a new database's files beside the original's.
func (w *scripter) destination(file dataFile) string {
	if w.As == "" {
		return file.Path
	}
	directory := parent(file.Path)
	return directory + separator(file.Path) + escape(w.As+"_"+file.Name, mediumOf(file.Path)) + path.Ext(file.Path[len(directory):])
}
