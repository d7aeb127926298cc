package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
)

// ScriptFromServer writes a restore script from msdb, whoever took the backups,
// and from maintd's record of those that msdb lacks.
// Of peers, only the replicas of the database's availability group are read. It
// passes over backups whose files the server finds missing, and those that
// maintd's record rules out. If the backups do not suffice, the error is a *GapError.
func ScriptFromServer(ctx context.Context, pool *sqlserver.Pool, peers []*sqlserver.Pool, own Own, r Restore) (Script, error) {
	if r.As != "" {
		if _, err := tasks.ReadDatabase(ctx, pool, r.As); err == nil {
			return Script{}, fmt.Errorf("a database %s exists already; drop it, or choose another name for --as", sqlserver.Name(r.As))
		}
	}
	h := &history{
		scripter: scripter{Restore: r, source: "msdb"},
		in:       tasks.Input{Pool: pool, Peers: peers},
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
	if err := refuseListenersName(r, h.in.Database.Group); err != nil {
		return Script{}, err
	}
	h.addOwn()
	if h.in.Database.Name == "" { // it has been dropped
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
	in      tasks.Input
	own     Own
	state   state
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
	if err := h.readFrom(ctx, h.in.Pool); err != nil {
		return err
	}
	h.in.Database, err = tasks.ReadDatabase(ctx, h.in.Pool, h.Database)
	if sqlserver.Classify(err) == sqlserver.Vanished {
		return nil
	}
	if err != nil {
		return err
	}
	if h.state, err = readState(ctx, h.open[0], h.Database); err != nil {
		return err
	}
	if h.in.Database.State == "restoring" {
		h.state.fork = chain.Fork{} // a restore that is half done has no timeline yet
	}
	var peers []inventory.Replica
	peers, h.unread = allReplicas(ctx, h.open[0], h.in)
	for _, peer := range peers {
		h.unread = errors.Join(h.unread, h.readFrom(ctx, peer.Pool))
	}
	if h.in.Database.Replicated {
		h.readGroup(ctx, peers)
	}
	if h.unread != nil {
		h.notes = append(h.notes, "Later backups may exist: "+h.unread.Error()+".")
	}
	switch {
	case h.As != "", h.ofMaster():
	case h.in.Database.Replicated:
		h.notes = append(h.notes, "Take the database out of its availability group first.")
	case h.in.Database.Recovery == "simple":
		h.notes = append(h.notes, "This replaces the database, and loses all that changed since: it is in simple recovery.")
	}
	return nil
}

// readGroup asks the replicas that answer for their zones.
func (h *history) readGroup(ctx context.Context, peers []inventory.Replica) {
	server, _ := h.in.Pool.Server(ctx)
	h.group = group{replicated: true, allOnSecondary: server.Since(2025), offsets: map[string]time.Duration{}}
	if others, err := inventory.ReplicaNames(ctx, h.open[0], h.Database); err == nil && h.in.Database.Group != "" {
		h.group.replicas = append(others, server.Name)
	}
	for _, r := range append(peers, inventory.Replica{Name: server.Name, Pool: h.in.Pool}) {
		st, err := onPool(ctx, r.Pool, func(s *sqlserver.Session) (state, error) { return readState(ctx, s, h.Database) })
		if err == nil {
			h.group.offsets[strings.ToLower(r.Name)] = offsetOf(st.now)
		}
	}
}

func (h *history) readFrom(ctx context.Context, pool *sqlserver.Pool) error {
	s, err := pool.Catalog(ctx, "")
	if err != nil {
		return err
	}
	h.open = append(h.open, s)
	h.servers[inventory.Identify(ctx, h.own.Directory, pool, expiryPatience).Instance] = s
	listed, err := readBackups(ctx, s, "s.database_name = @p1", h.Database)
	known := map[string]bool{}
	for _, b := range h.backups {
		known[b.ID] = true
	}
	for i, b := range listed {
		if !known[b.ID] {
			known[b.ID] = true
			h.backups = append(h.backups, &listed[i])
			h.sessions[&listed[i]] = s
		}
	}
	return err
}

// addOwn completes msdb's rows. A record that cannot be read must not stand in the way of a restore.
func (h *history) addOwn() {
	records, err := h.own.records(h.Database)
	if err != nil {
		h.notes = append(h.notes, "maintd's own record cannot be read, so a backup that failed verification may be used: "+err.Error()+".")
	}
	for _, b := range h.backups {
		known := records.complete(b)
		if !known && b.atURL() {
			b.Access, known = h.own.accessTo(b.Copies[0][0])
			h.noAccess[b] = !known
		}
	}
	if len(h.backups) == 0 {
		return // the caller turns to the record alone
	}
	var added []*backup
	for _, r := range records.lacking(h.backups, h.state.nextLog(), h.isOfDatabase) {
		b := r.forScript()
		added = append(added, b)
		h.sessions[b] = h.servers[r.server]
	}
	h.backups = append(added, h.backups...)
}

// isOfDatabase reports a record of this server's database, or of another replica of it.
func (h *history) isOfDatabase(r *record) bool {
	db := h.in.Database
	inGroup := r.Group != "" && r.Group == db.Group && r.Family == h.state.fork.Family
	return r.database == cmp.Or(db.Name, h.Database) && (inGroup || h.servers[r.server] != nil)
}

// plan adds the tail of the log when the original is restored over, since SQL
// Server refuses otherwise. For a copy it does so only if the backups fall short.
func (h *history) plan(ctx context.Context) (sequence, error) {
	inspect := func(b *backup) { h.checkFiles(ctx, b) }
	if !h.hasTail() {
		backups, fork := h.timeline()
		return h.choose(backups, fork, inspect)
	}
	if h.As != "" {
		chosen, err := h.choose(h.backups, h.state.fork, inspect)
		reaches := err == nil && chosen.Exact && (!chosen.Unsure || h.in.Database.Secondary)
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
	tail.Set = h.state.nextLog()
	tail.Started = tail.Finished
	if h.in.Database.Secondary {
		tail.Lags, tail.OtherClock = true, !h.group.hasOneZone(h.backups, h.To)
	}
	chosen, err := h.choose(append(slices.Clip(h.backups), tail), h.state.fork, inspect)
	if h.As == "" || slices.Contains(chosen.backups, tail) {
		h.tail = tail
		h.noAccess[tail] = h.noAccess[beside]
	}
	return chosen, err
}

// hasTail reports whether the database's log can be backed up, and there is something to add it to.
func (h *history) hasTail() bool {
	db := h.in.Database
	return len(h.backups) > 0 && db.Recovery != "simple" && db.State == "online" && h.state.logStart != "" && !h.ofMaster()
}

// backedUpOnFork is false for a database that has had no backup since it was restored.
func (h *history) backedUpOnFork() bool {
	return slices.ContainsFunc(h.backups, func(b *backup) bool { return b.Fork() == h.state.fork })
}

// timeline returns the backups to choose from, and the fork of the newest. If
// the database was restored after them all, it leaves out those that this undid.
func (h *history) timeline() ([]*backup, chain.Fork) {
	if !h.To.IsZero() || h.backedUpOnFork() || h.state.fork.ID == "" || h.state.forkPoint == "" {
		return h.backups, h.state.fork
	}
	origin := chain.Fork{Family: h.state.fork.Family, ID: h.state.firstFork}
	undone := func(b *backup) bool { return b.Fork() == origin && h.state.forkPoint.Before(b.Last) }
	kept := slices.DeleteFunc(slices.Clone(h.backups), undone)
	if !slices.ContainsFunc(kept, func(b *backup) bool { return b.Fork() == origin }) {
		return h.backups, h.state.fork
	}
	h.notes = append(h.notes, "The database has been restored, and has had no backup since. Backups of what that restore undid are left out.")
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

// noteDoubts names what may make the script fail.
func (h *history) noteDoubts(chosen sequence) {
	recorded := slices.DeleteFunc(slices.Clone(chosen.backups), func(b *backup) bool { return b.setID != 0 || b == h.tail })
	if len(recorded) > 0 {
		h.notes = append(h.notes, fmt.Sprintf("msdb lacks %d of these backups, which come from maintd's own record.", len(recorded)))
	}
	noted := map[medium]bool{}
	for _, b := range append(slices.Clip(chosen.backups), h.tail) {
		if !h.noAccess[b] {
			continue
		}
		file := b.Copies[0][0]
		if on := mediumOf(file); !noted[on] {
			noted[on] = true
			h.notes = append(h.notes, "No record or job tells how to reach "+parent(file)+". "+accessAdvice[on])
		}
	}
	if chosen.Exact && chosen.last() == h.tail && h.in.Database.Recovery == "bulk_logged" {
		h.notes = append(h.notes, "If the tail of the log holds bulk-logged changes, the restore cannot stop inside it, and fails.")
	}
}

var accessAdvice = map[medium]string{
	azure: "Add CREDENTIAL to its statements if it takes an account key; a shared access signature needs nothing.",
	s3:    "If the bucket needs a region, add it to its statements, in RESTORE_OPTIONS or BACKUP_OPTIONS.",
}

func missingFile(ctx context.Context, s *sqlserver.Session, stripes []string) (string, error) {
	for _, path := range stripes {
		if found, err := (fileSystem{session: s}).find(ctx, path); err != nil || found == absent {
			return "its file " + path + " is missing", err
		}
	}
	return "", nil
}

func (h *history) addDetails(ctx context.Context, backups []*backup) error {
	for _, s := range h.open {
		listed := slices.DeleteFunc(slices.Clone(backups), func(b *backup) bool { return h.sessions[b] != s || b.setID == 0 })
		if len(listed) == 0 {
			continue
		}
		if err := errors.Join(addFiles(ctx, s, h.Database, listed), addKeys(ctx, s, h.Database, listed)); err != nil {
			return err
		}
	}
	return nil
}
