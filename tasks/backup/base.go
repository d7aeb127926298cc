package backup

import (
	"context"
	"slices"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/msdb"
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
type fullReader = func(context.Context, *sqlserver.Session) ([]msdb.Listed, error)

// missingBase says why a differential or log backup taken now could not be
// restored, or is empty.
//
// That the server would take it is not enough. A database that was restored
// from another inherits that one's base and chain, whose files expire without
// regard for it; and a VM snapshot or a backup to NUL leaves nothing that
// RESTORE can read.
func (t *Task) missingBase(ctx context.Context, s *sqlserver.Session, in tasks.Input, st msdb.ChainState) (string, error) {
	return t.findBase(ctx, in, st, func(read fullReader) ([]msdb.Listed, error) { return read(ctx, s) })
}

// findBase is missingBase, given the way to this server's msdb.
func (t *Task) findBase(ctx context.Context, in tasks.Input, st msdb.ChainState,
	here func(fullReader) ([]msdb.Listed, error),
) (string, error) {
	switch {
	case t.Type == chain.Full, st.Fork.ID == "", t.Type == chain.Diff && !st.SeesFiles:
		return "", nil // where the catalog is hidden, the server's refusal tells
	case t.Type == chain.Diff && st.Base == "":
		return noBase, nil
	case t.Type == chain.Log && st.LogStart == "":
		return noChain, nil
	}
	serves := func(b recovery.Backup) bool {
		return st.IsBase(b) || t.Type == chain.Log && b.Type == chain.Full && b.Fork() == st.Fork
	}

	own, err := in.Backups.Latest(groupKeyOf(in))
	if err != nil {
		return "", err
	}
	ruledOut, err := in.Backups.Unusable(groupKeyOf(in))
	if err != nil {
		return "", err
	}
	if t.Type == chain.Log {
		statuses, err := in.Backups.Statuses(groupKeyOf(in))
		if err != nil {
			return "", err
		}
		if broken := recovery.BrokenChain(own, ruledOut, statuses, st.Fork); broken != "" {
			return broken, nil
		}
	}
	if slices.ContainsFunc(own, func(r recovery.Record) bool { return serves(r.Backup) && r.Unusable == "" }) {
		return "", nil
	}

	read := t.newestFull(in, st, ruledOut)
	fulls, err := here(read)
	if err != nil {
		return "", err
	}
	listedServes := func(b msdb.Listed) bool { return serves(b.Backup) }
	if !slices.ContainsFunc(fulls, listedServes) {
		fulls = readReplicas(ctx, in, read)
	}
	at := slices.IndexFunc(fulls, listedServes)
	for _, bad := range ruledOut {
		if at >= 0 && bad.Describes(fulls[at].Backup) || t.Type == chain.Diff && serves(bad.Backup) {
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

func (t *Task) newestFull(in tasks.Input, st msdb.ChainState, ruledOut []recovery.Record) fullReader {
	newest := `SELECT ISNULL(MAX(s.backup_set_id), 0) FROM msdb.dbo.backupset AS s WHERE s.type = 'D'` +
		` AND s.database_name = ` + sqlserver.Literal(in.Database.Name) +
		` AND s.last_recovery_fork_guid = CAST(` + sqlserver.Literal(st.Fork.ID) + ` AS uniqueidentifier)`
	if t.Type == chain.Diff {
		newest += " AND s.is_copy_only = 0" // only the newest can be the base
	} else {
		newest += " AND " + msdb.Restorable + " AND " + msdb.NotAmong(ruledOut)
	}
	if !in.Database.Replicated {
		// A restore copies the source's history into msdb.
		newest += " AND s.server_name = " + sqlserver.Literal(in.Server.Name)
	}
	return func(ctx context.Context, s *sqlserver.Session) ([]msdb.Listed, error) {
		var id int64
		if err := s.Row(ctx, newest, &id); err != nil || id == 0 {
			return nil, err
		}
		return msdb.ReadBackups(ctx, s, "s.backup_set_id = @p1", id)
	}
}

// readReplicas asks the other replicas. One that does not answer costs a full backup at worst.
func readReplicas(ctx context.Context, in tasks.Input, read fullReader) (fulls []msdb.Listed) {
	if !in.Database.Replicated || len(in.Peers) == 0 {
		return nil
	}
	names, _ := sqlserver.WithCatalog(ctx, in.Pool, func(s *sqlserver.Session) ([]string, error) {
		return inventory.ReplicaNames(ctx, s, in.Database.Name)
	})
	for _, peer := range in.Others().Reach(ctx, names, backupPatience) {
		found, _ := sqlserver.Glance(ctx, peer.Pool, "msdb", read)
		fulls = append(fulls, found...)
	}
	return fulls
}
