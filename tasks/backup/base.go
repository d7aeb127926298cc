package backup

import (
	"context"
	"slices"

	"github.com/maintd/maintd/internal/mssql"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup/chain"
)

const (
	noBase  = "there is no full backup to base it on"
	noChain = "the database has no log chain"
)

// missingBase says why a differential or log backup taken now could not be
// restored, or is empty.
//
// That the server would take it is not enough. A database that was restored
// from another inherits that one's base and chain, whose files expire without
// regard for it; and a VM snapshot becomes a base that RESTORE cannot read.
func (t *Task) missingBase(ctx context.Context, s *mssql.Session, in tasks.Input, st state) (string, error) {
	switch {
	case t.Type == chain.Full, st.fork.ID == "", t.Type == chain.Diff && !st.seesFiles:
		return "", nil // where the catalog is hidden, the server's refusal tells
	case t.Type == chain.Diff && st.base == "":
		return noBase, nil
	case t.Type == chain.Log && st.logStart == "":
		return noChain, nil
	}
	serves := func(b backup) bool {
		return b.Type == chain.Full && b.Fork() == st.fork && (t.Type == chain.Log || !b.CopyOnly && b.Checkpoint == st.base)
	}

	own, err := recallRecords(in.Memory, groupScope(in), in.Database.Name, latestFact)
	if err != nil {
		return "", err
	}
	for _, r := range own {
		switch {
		case !serves(r.backup):
		case r.Unusable == "":
			return "", nil
		case t.Type == chain.Diff:
			return "its base cannot be restored: " + r.Unusable, nil
		}
	}

	fulls, err := t.readFulls(ctx, s, in, st)
	if err != nil {
		return "", err
	}
	fulls = slices.DeleteFunc(fulls, func(b backup) bool { return !serves(b) })
	switch {
	case len(fulls) == 0:
		return "the database has had no full backup of its own since it was created, renamed or restored", nil
	case t.Type == chain.Diff && fulls[0].Unusable != "":
		return "its base cannot be restored: " + fulls[0].Unusable, nil
	}
	return "", nil
}

// readFulls finds the newest full backup that may serve, in each replica's
// msdb. One that cannot be read costs a full backup at worst.
func (t *Task) readFulls(ctx context.Context, s *mssql.Session, in tasks.Input, st state) ([]backup, error) {
	newest := `SELECT ISNULL(MAX(backup_set_id), 0) FROM msdb.dbo.backupset WHERE type = 'D' AND database_name = ` + mssql.Literal(in.Database.Name) +
		` AND last_recovery_fork_guid = CAST(` + mssql.Literal(st.fork.ID) + ` AS uniqueidentifier)`
	if t.Type == chain.Diff {
		newest += " AND is_copy_only = 0"
	}
	if !in.Database.Replicated {
		// A restore copies the source's history into msdb.
		newest += " AND server_name = " + mssql.Literal(in.Server.Name)
	}
	read := func(s *mssql.Session) ([]backup, error) {
		var id int64
		if err := s.Row(ctx, newest, &id); err != nil || id == 0 {
			return nil, err
		}
		return readBackups(ctx, s, "s.backup_set_id = @p1", id)
	}
	fulls, err := read(s)
	for _, peer := range replicas(ctx, in) {
		found, _ := onPool(ctx, peer.pool, read)
		fulls = append(fulls, found...)
	}
	return fulls, err
}
