// Package restore chooses the backups that restore a database, and writes the script that does so.
package restore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
)

// Request asks for a restore script.
type Request struct {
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

// backup is one that a script may use.
type backup struct {
	msdb.Listed
	// own is maintd's record of it, or nil.
	own *recovery.Record
}

// scripter writes a Script.
type scripter struct {
	Request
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

func (b *backup) unverified() bool { return b.own != nil && b.own.InDoubt() }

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
	lines := []string{media.Comment(title)}
	for _, key := range script.Keys {
		lines = append(lines, media.Comment("Needs in master: "+key+"."))
	}
	for _, note := range script.Notes {
		lines = append(lines, media.Comment(note))
	}
	lines = append(lines, "USE [master];")
	lines = append(lines, w.tailSQL(chosen.last())...)
	lines = append(lines, w.restoresSQL(chosen)...)
	script.SQL = strings.Join(lines, "\n") + "\n"
	return script
}

func (w *scripter) target() string { return cmp.Or(w.As, w.Database) }

func (w *scripter) ofMaster() bool { return strings.EqualFold(w.Database, "master") }

func (w *scripter) replacesMaster() bool { return w.ofMaster() && w.As == "" }

// refuseListenersName is for the master and msdb of a contained availability group, which
// have those names only through its listener. A restore under them would replace the instance's own.
func refuseListenersName(r Request, group string) error {
	if r.As != "" || group == "" || !inventory.IsSystemName(r.Database) {
		return nil
	}
	return fmt.Errorf("this %s belongs to the contained availability group %s; add --as %s, and run the script on the instance",
		r.Database, sqlserver.Name(group), group+"_"+r.Database)
}
