package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
)

// FromServer writes a restore script from msdb, whoever took the backups,
// and from maintd's record of those that msdb lacks.
// Of peers, only the replicas of the database's availability group are read. It
// passes over backups whose files the server finds missing, and those that
// maintd's record rules out. If the backups do not suffice, the error is a *GapError.
func FromServer(ctx context.Context, pool *sqlserver.Pool, peers []*sqlserver.Pool, own Own, r Request) (Script, error) {
	if r.As != "" {
		if _, err := inventory.ReadDatabase(ctx, pool, r.As); err == nil {
			return Script{}, fmt.Errorf("a database %s exists already; drop it, or choose another name for --as", sqlserver.Name(r.As))
		}
	}
	h := &history{
		scripter: scripter{Request: r, source: "msdb"},
		pool:     pool,
		peers:    inventory.Peers{Pools: peers},
		own:      own,
		servers:  map[string]*sqlserver.Session{},
		sessions: map[*backup]*sqlserver.Session{},
		checked:  map[*backup]bool{},
		noAccess: map[*backup]bool{},
	}
	defer h.release()
	if err := h.read(ctx); err != nil {
		return Script{}, err
	}
	if err := refuseListenersName(r, h.db.Group); err != nil {
		return Script{}, err
	}
	h.addOwn()
	if h.db.Name == "" { // it has been dropped
		h.group = groupOnRecord(h.backups, r.To)
	}
	h.group.place(h.backups, r.To)
	chosen, err := h.plan(ctx)
	if h.uncheckable != nil {
		return Script{}, h.uncheckable
	}
	if err != nil {
		return Script{}, errors.Join(err, h.unread)
	}
	if err := h.addDetails(ctx, chosen.backups); err != nil {
		return Script{}, err
	}
	h.noteDoubts(chosen)
	return h.write(chosen), nil
}

// history is what the servers know of a database's backups.
type history struct {
	scripter
	pool  *sqlserver.Pool
	peers inventory.Peers
	// db is zero if the database has been dropped.
	db      inventory.Database
	own     Own
	state   msdb.ChainState
	group   group
	backups []*backup
	// servers reach those that were read, by their instances, and sessions the one that listed or took each backup.
	servers  map[string]*sqlserver.Session
	sessions map[*backup]*sqlserver.Session
	open     []*sqlserver.Session
	checked  map[*backup]bool
	// noAccess marks the backups at a URL of which it is not known what it takes to read them.
	noAccess map[*backup]bool
	// unread names a replica whose history is missing.
	unread error
	// uncheckable is the error that ended the search for files.
	uncheckable error
}

func (h *history) release() {
	for _, s := range h.open {
		s.Release()
	}
}

func (h *history) read(ctx context.Context) (err error) {
	if err := h.readFrom(ctx, h.pool); err != nil {
		return err
	}
	h.db, err = inventory.ReadDatabase(ctx, h.pool, h.Database)
	if sqlserver.Classify(err) == sqlserver.Vanished {
		return nil
	}
	if err != nil {
		return err
	}
	h.state, err = msdb.ReadChainState(ctx, h.open[0], h.Database)
	if err != nil {
		return err
	}
	if h.db.State == "restoring" {
		h.state.Fork = chain.Fork{} // a restore that is half done has no timeline yet
	}
	var peers []inventory.Replica
	peers, h.unread = h.peers.ReachEvery(ctx, h.open[0], h.db)
	for _, peer := range peers {
		h.unread = errors.Join(h.unread, h.readFrom(ctx, peer.Pool))
	}
	if h.db.Replicated {
		h.readGroup(ctx, peers)
	}
	if h.unread != nil {
		h.notes = append(h.notes, "Later backups may exist: "+h.unread.Error()+".")
	}
	switch {
	case h.As != "", h.ofMaster():
	case h.db.Replicated:
		h.notes = append(h.notes, "Take the database out of its availability group first.")
	case h.db.Recovery == "simple":
		h.notes = append(h.notes, "This replaces the database, and loses all that changed since: it is in simple recovery.")
	}
	return nil
}

// readGroup asks the replicas that answer for their zones.
func (h *history) readGroup(ctx context.Context, peers []inventory.Replica) {
	server, _ := h.pool.Server(ctx)
	h.group = group{replicated: true, allOnSecondary: server.Since(2025), offsets: map[string]time.Duration{}}
	if others, err := inventory.ReplicaNames(ctx, h.open[0], h.Database); err == nil && h.db.Group != "" {
		h.group.replicas = append(others, server.Name)
	}
	for _, r := range append(peers, inventory.Replica{Name: server.Name, Pool: h.pool}) {
		st, err := sqlserver.WithCatalog(ctx, r.Pool, func(s *sqlserver.Session) (msdb.ChainState, error) {
			return msdb.ReadChainState(ctx, s, h.Database)
		})
		if err == nil {
			h.group.offsets[strings.ToLower(r.Name)] = msdb.OffsetOf(st.Now)
		}
	}
}

func (h *history) readFrom(ctx context.Context, pool *sqlserver.Pool) error {
	s, err := pool.Catalog(ctx, "")
	if err != nil {
		return err
	}
	h.open = append(h.open, s)
	h.servers[inventory.Identify(ctx, h.own.Directory, pool, inventory.Patience).Instance] = s
	listed, err := msdb.ReadBackups(ctx, s, "s.database_name = @p1", h.Database)
	known := map[string]bool{}
	for _, b := range h.backups {
		known[b.ID] = true
	}
	for _, row := range listed {
		if !known[row.ID] {
			known[row.ID] = true
			b := &backup{Listed: row}
			h.backups = append(h.backups, b)
			h.sessions[b] = s
		}
	}
	return err
}

// addOwn completes msdb's rows. A record that cannot be read must not stand in the way of a restore.
func (h *history) addOwn() {
	records, err := h.own.records(h.Database)
	if err != nil {
		const note = "maintd's own record cannot be read, so a backup that failed verification may be used: %v."
		h.notes = append(h.notes, fmt.Sprintf(note, err))
	}
	h.noteUnconverted(records.unconverted)
	for _, b := range h.backups {
		known := records.complete(b)
		if !known && b.AtURL() {
			b.Access, known = h.own.accessTo(b.Path())
			h.noAccess[b] = !known
		}
	}
	if len(h.backups) == 0 {
		return // the caller turns to the record alone
	}
	var added []*backup
	for _, r := range records.lacking(h.backups, h.state.NextLog(), h.isOfDatabase) {
		b := backupOf(r)
		added = append(added, b)
		h.sessions[b] = h.servers[r.Instance]
	}
	h.backups = append(added, h.backups...)
}

// isOfDatabase reports a record of this server's database, or of another replica of it.
func (h *history) isOfDatabase(r *recovery.Record) bool {
	db := h.db
	inGroup := r.Group != "" && r.Group == db.Group && r.Family == h.state.Fork.Family
	return r.Database == cmp.Or(db.Name, h.Database) && (inGroup || h.servers[r.Instance] != nil)
}

func (h *history) addDetails(ctx context.Context, backups []*backup) error {
	for _, s := range h.open {
		var listed []*msdb.Listed
		for _, b := range backups {
			if h.sessions[b] == s && b.SetID != 0 {
				listed = append(listed, &b.Listed)
			}
		}
		if len(listed) == 0 {
			continue
		}
		if err := errors.Join(msdb.AddFiles(ctx, s, h.Database, listed), msdb.AddKeys(ctx, s, h.Database, listed)); err != nil {
			return err
		}
	}
	return nil
}
