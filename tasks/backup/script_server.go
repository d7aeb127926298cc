package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/maintd/maintd/internal/mssql"
	"github.com/maintd/maintd/tasks"
)

// ScriptFromServer writes a restore script from msdb, whoever took the backups.
// Of peers, only the replicas of the database's availability group are read. It
// passes over backups whose files the server finds missing. If the backups do
// not suffice, the error is a *GapError.
func ScriptFromServer(ctx context.Context, pool *mssql.Pool, peers []*mssql.Pool, r Restore) (Script, error) {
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
