package backup

import (
	"context"
	"slices"
	"strings"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
)

const (
	noBase  = "there is no full backup to base it on"
	noChain = "the database has no log chain"
	badBase = "its base cannot be restored: "
)

// fullReader finds the newest full backup in one msdb that may serve as a base.
type fullReader = func(context.Context, *sqlserver.Session) ([]backup, error)

// missingBase says why a differential or log backup taken now could not be
// restored, or is empty.
//
// That the server would take it is not enough. A database that was restored
// from another inherits that one's base and chain, whose files expire without
// regard for it; and a VM snapshot or a backup to NUL leaves nothing that
// RESTORE can read.
func (t *Task) missingBase(ctx context.Context, s *sqlserver.Session, in tasks.Input, st state) (string, error) {
	return t.findBase(ctx, in, st, func(read fullReader) ([]backup, error) { return read(ctx, s) })
}

// findBase is missingBase, given the way to this server's msdb.
func (t *Task) findBase(ctx context.Context, in tasks.Input, st state, here func(fullReader) ([]backup, error)) (string, error) {
	switch {
	case t.Type == chain.Full, st.fork.ID == "", t.Type == chain.Diff && !st.seesFiles:
		return "", nil // where the catalog is hidden, the server's refusal tells
	case t.Type == chain.Diff && st.base == "":
		return noBase, nil
	case t.Type == chain.Log && st.logStart == "":
		return noChain, nil
	}
	serves := func(b backup) bool {
		return st.isBase(b) || t.Type == chain.Log && b.Type == chain.Full && b.Fork() == st.fork
	}

	own, err := recallRecords(in.Memory, groupScope(in), in.Database.Name, latestFact)
	if err != nil {
		return "", err
	}
	ruledOut, err := recallRuledOut(in.Memory, groupScope(in), in.Database.Name, own)
	if err != nil {
		return "", err
	}
	if t.Type == chain.Log {
		if broken, err := brokenChain(in, own, ruledOut, st.fork); broken != "" || err != nil {
			return broken, err
		}
	}
	if slices.ContainsFunc(own, func(r record) bool { return serves(r.backup) && r.Unusable == "" }) {
		return "", nil
	}

	read := t.newestFull(in, st, ruledOut)
	fulls, err := here(read)
	if err != nil {
		return "", err
	}
	if !slices.ContainsFunc(fulls, serves) {
		fulls = readReplicas(ctx, in, read)
	}
	at := slices.IndexFunc(fulls, serves)
	for _, bad := range ruledOut {
		if at >= 0 && bad.describes(fulls[at]) || t.Type == chain.Diff && serves(bad.backup) {
			return badBase + bad.Unusable, nil
		}
	}
	switch {
	case at < 0:
		return "the database has had no full backup of its own that can be restored, since it was created, renamed or restored", nil
	case t.Type == chain.Diff && fulls[at].Unusable != "":
		return badBase + fulls[at].Unusable, nil
	}
	return "", nil
}

// recallRuledOut lists the backups that maintd knows to be bad, though msdb does
// not. State format 1 has no list of them, so the latest records lead to its own.
func recallRuledOut(memory tasks.Memory, server, database string, latest []record) ([]record, error) {
	listed, err := recallRecords(memory, server, database, unusableFact)
	for _, last := range latest {
		if err != nil || last.Unusable == "" || slices.ContainsFunc(listed, func(r record) bool { return r.Tag == last.Tag }) {
			continue
		}
		var all []record
		all, err = recallRecords(memory, last.server, last.database, fileFact)
		listed = append(listed, slices.DeleteFunc(append(all, last), func(r record) bool { return r.Unusable == "" })...)
	}
	return listed, err
}

// notAmong is a condition on backupset, as s.
func notAmong(records []record) string {
	literals := []string{"N''"}
	for _, r := range records {
		literals = append(literals, sqlserver.Literal(r.ID))
	}
	return "CAST(s.backup_set_uuid AS nvarchar(36)) NOT IN (" + strings.Join(literals, ", ") + ")"
}

func (t *Task) newestFull(in tasks.Input, st state, ruledOut []record) fullReader {
	newest := `SELECT ISNULL(MAX(s.backup_set_id), 0) FROM msdb.dbo.backupset AS s WHERE s.type = 'D' AND s.database_name = ` + sqlserver.Literal(in.Database.Name) +
		` AND s.last_recovery_fork_guid = CAST(` + sqlserver.Literal(st.fork.ID) + ` AS uniqueidentifier)`
	if t.Type == chain.Diff {
		newest += " AND s.is_copy_only = 0" // only the newest can be the base
	} else {
		newest += " AND " + restorable + " AND " + notAmong(ruledOut)
	}
	if !in.Database.Replicated {
		// A restore copies the source's history into msdb.
		newest += " AND s.server_name = " + sqlserver.Literal(in.Server.Name)
	}
	return func(ctx context.Context, s *sqlserver.Session) ([]backup, error) {
		var id int64
		if err := s.Row(ctx, newest, &id); err != nil || id == 0 {
			return nil, err
		}
		return readBackups(ctx, s, "s.backup_set_id = @p1", id)
	}
}

// readReplicas asks the other replicas. One that does not answer costs a full backup at worst.
func readReplicas(ctx context.Context, in tasks.Input, read fullReader) (fulls []backup) {
	if !in.Database.Replicated || len(in.Peers) == 0 {
		return nil
	}
	names, _ := onPool(ctx, in.Pool, func(s *sqlserver.Session) ([]string, error) { return inventory.ReplicaNames(ctx, s, in.Database.Name) })
	for _, peer := range in.Others().Reach(ctx, names, backupPatience) {
		found, _ := sqlserver.Glance(ctx, peer.Pool, "msdb", read)
		fulls = append(fulls, found...)
	}
	return fulls
}
