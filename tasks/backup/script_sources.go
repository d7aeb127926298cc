package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/maintd/maintd/internal/mssql"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup/chain"
)

var errSameName = errors.New("--as names the database itself; leave it out to restore over the original")

// ScriptFromRecord writes a restore script from maintd's own record, for when
// the server is gone. server is an @@SERVERNAME, and may be empty if only one
// server or availability group has a database of that name. If the backups do
// not suffice, the error is a *GapError.
func ScriptFromRecord(memory tasks.Memory, server string, r Restore) (Script, error) {
	if strings.EqualFold(r.As, r.Database) {
		return Script{}, errSameName
	}
	records, err := recallRecords(memory, "", r.Database, fileFact)
	if err != nil {
		return Script{}, err
	}
	if records, err = ofServer(records, server, r.Database); err != nil {
		return Script{}, err
	}
	w := &scripter{Restore: r, source: "record", notes: []string{"The files were not checked, and backups that maintd did not take are not known."}}
	var backups []*backup
	var unlisted []string
	for i, written := range records {
		if written.ID == "" {
			unlisted = append(unlisted, written.paths()...)
		} else {
			backups = append(backups, &records[i].backup)
		}
	}
	attempts, err := recallRecords(memory, "", r.Database, attemptFact)
	if err != nil {
		return Script{}, err
	}
	for _, a := range attempts {
		if slices.ContainsFunc(records, func(written record) bool { return written.server == a.server }) {
			unlisted = append(unlisted, a.paths()...)
		}
	}
	sequence, err := w.sequence(backups, chain.Fork{})
	if len(unlisted) > 0 {
		hint := "RESTORE HEADERONLY tells whether these files, of which maintd knows only the names, hold more: " + strings.Join(unlisted, ", ")
		if w.notes = append(w.notes, hint); err != nil {
			err = fmt.Errorf("%w; %s", err, hint)
		}
	}
	if err != nil {
		return Script{}, err
	}
	return w.write(sequence), nil
}

// ofServer keeps the records of one server, and of its availability group's other replicas.
func ofServer(records []record, server, database string) ([]record, error) {
	servers := map[string]bool{}
	for _, r := range records {
		servers[r.server] = true
	}
	names := slices.Sorted(maps.Keys(servers))
	if len(names) == 0 || server != "" && !containsFold(names, server) {
		return nil, fmt.Errorf("maintd has no record of a backup of %s there; check the spelling and letter case, and --state", mssql.Name(database))
	}
	subject := server
	if subject == "" {
		subject = names[0]
	}
	type member struct{ group, family string }
	groups := map[member]bool{}
	for _, r := range records {
		if strings.EqualFold(r.server, subject) && r.Group != "" {
			groups[member{r.Group, r.Family}] = true
		}
	}
	holders := map[string]bool{}
	for _, r := range records {
		if strings.EqualFold(r.server, subject) || groups[member{r.Group, r.Family}] {
			holders[r.server] = true
		}
	}
	if server == "" && len(holders) < len(names) {
		return nil, fmt.Errorf("%s each have a database %s; choose one with --server", strings.Join(names, " and "), mssql.Name(database))
	}
	return slices.DeleteFunc(records, func(r record) bool { return !holders[r.server] }), nil
}

// ScriptFromServer writes a restore script from msdb, whoever took the backups.
// Of peers, only the replicas of the database's availability group are read. It
// passes over backups whose files the server finds missing. If the backups do
// not suffice, the error is a *GapError.
func ScriptFromServer(ctx context.Context, pool *mssql.Pool, peers []*mssql.Pool, r Restore) (Script, error) {
	if strings.EqualFold(r.As, r.Database) {
		return Script{}, errSameName
	}
	if r.As != "" {
		if _, err := tasks.ReadDatabase(ctx, pool, r.As); err == nil {
			return Script{}, fmt.Errorf("a database %s exists already; drop it, or choose another name for --as", mssql.Name(r.As))
		}
	}
	h := &history{scripter: scripter{Restore: r, source: "msdb"}, in: tasks.Input{Pool: pool, Peers: peers}, sessions: map[*backup]*mssql.Session{}}
	defer h.release()
	if err := h.read(ctx); err != nil {
		return Script{}, err
	}
	for {
		sequence, err := h.choose()
		if err != nil {
			return Script{}, errors.Join(err, h.unread)
		}
		if whole, err := h.checkFiles(ctx, sequence); err != nil {
			return Script{}, err
		} else if whole {
			if err := h.addDetails(ctx, sequence); err != nil {
				return Script{}, err
			}
			return h.write(sequence), nil
		}
	}
}

// history is what the servers know of a database's backups.
type history struct {
	scripter
	in      tasks.Input
	state   state
	backups []*backup
	// sessions reach the server that listed each backup, until its files are checked.
	sessions map[*backup]*mssql.Session
	open     []*mssql.Session
	checked  map[*backup]bool
	// unread names a replica whose history is missing.
	unread error
}

func (h *history) release() {
	for _, s := range h.open {
		s.Release()
	}
}

func (h *history) read(ctx context.Context) (err error) {
	if err := h.readFrom(ctx, h.in.Pool); err != nil {
		return err
	}
	h.in.Database, err = tasks.ReadDatabase(ctx, h.in.Pool, h.Database)
	if mssql.Classify(err) == mssql.Vanished {
		return nil
	}
	if err != nil {
		return err
	}
	if h.state, err = readState(ctx, h.open[0], h.Database); err != nil {
		return err
	}
	var peers []replica
	peers, h.unread = allReplicas(ctx, h.open[0], h.in)
	for _, peer := range peers {
		h.unread = errors.Join(h.unread, h.readFrom(ctx, peer.pool))
	}
	if h.unread != nil {
		h.notes = append(h.notes, "Later backups may exist: "+h.unread.Error()+".")
	}
	switch {
	case h.As != "":
	case h.in.Database.Replicated:
		h.notes = append(h.notes, "Take the database out of its availability group first.")
	case h.in.Database.Recovery == "simple":
		h.notes = append(h.notes, "This replaces the database, and loses all that changed since: it is in simple recovery.")
	}
	return nil
}

func (h *history) readFrom(ctx context.Context, pool *mssql.Pool) error {
	s, err := pool.Catalog(ctx, "")
	if err != nil {
		return err
	}
	h.open = append(h.open, s)
	listed, err := readBackups(ctx, s, "s.database_name = @p1", h.Database)
	known := map[string]bool{}
	for _, b := range h.backups {
		known[b.ID] = true
	}
	for i, b := range listed {
		if !known[b.ID] {
			known[b.ID], h.backups, h.sessions[&listed[i]] = true, append(h.backups, &listed[i]), s
		}
	}
	return err
}

// choose adds the tail of the log when the original is restored over, since
// SQL Server refuses otherwise, or when the time asked for lies in it.
func (h *history) choose() ([]*backup, error) {
	h.tail = nil
	sequence, err := h.sequence(h.backups, h.state.fork)
	db := h.in.Database
	if len(h.backups) == 0 || db.Recovery == "simple" || db.State != "online" || h.state.logStart == "" || h.As != "" && (err == nil || h.To.IsZero()) {
		return sequence, err
	}
	beside := h.backups[0]
	for _, b := range h.backups {
		if b.Unusable == "" {
			beside = b
		}
	}
	h.tail = &backup{Set: h.state.nextLog(), Copies: [][]string{{tailPath(beside, h.Database)}}}
	return h.sequence(append(slices.Clip(h.backups), h.tail), h.state.fork)
}

// checkFiles puts a copy with no missing file first, or rules the backup out.
// msdb knows nothing of deleted files.
func (h *history) checkFiles(ctx context.Context, sequence []*backup) (whole bool, err error) {
	if h.checked == nil {
		h.checked = map[*backup]bool{}
	}
	whole = true
	for _, b := range sequence {
		if b == h.tail || h.checked[b] {
			continue
		}
		h.checked[b] = true
		for _, stripes := range b.Copies {
			if b.Unusable, err = missingFile(ctx, h.sessions[b], stripes); err != nil {
				return false, err
			}
			if b.Unusable == "" {
				b.Copies[0] = stripes
				break
			}
		}
		whole = whole && b.Unusable == ""
	}
	return whole, nil
}

func missingFile(ctx context.Context, s *mssql.Session, stripes []string) (string, error) {
	for _, path := range stripes {
		if found, err := (fileSystem{session: s}).find(ctx, path); err != nil || found == absent {
			return "its file " + path + " is missing", err
		}
	}
	return "", nil
}

func (h *history) addDetails(ctx context.Context, sequence []*backup) error {
	for _, s := range h.open {
		listed := slices.DeleteFunc(slices.Clone(sequence), func(b *backup) bool { return h.sessions[b] != s })
		if len(listed) == 0 {
			continue
		}
		if err := errors.Join(addFiles(ctx, s, h.Database, listed), addKeys(ctx, s, h.Database, listed)); err != nil {
			return err
		}
	}
	return nil
}
