package msdb

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/value"
)

// PageSize is the unit of a file's size.
const PageSize = 8 * value.KB

// ErrBaseHidden means that the login cannot see which full backup a database last had.
var ErrBaseHidden = errors.New("the login lacks VIEW ANY DEFINITION")

// ChainState is where a database's backup chains stand.
type ChainState struct {
	// Now is by the server's clock, in its zone.
	Now time.Time
	// Fork is zero, and SeesFiles false, where the catalog hides them from the login.
	Fork      chain.Fork
	SeesFiles bool
	FirstFork string
	ForkPoint chain.LSN
	// LogStart is where the next log backup starts, and Base is the next
	// differential's. They are empty when there can be none.
	LogStart, Base chain.LSN
	// Size is that of its data files, and LogSize that of its log's.
	Size, LogSize value.Size
	// HasContainers is set if it has FILESTREAM or memory-optimized data, which Size leaves out.
	HasContainers bool
	// Encrypted is set under TDE.
	Encrypted bool
}

const stateQuery = `SELECT GETDATE(), GETUTCDATE(), ISNULL(CAST(r.family_guid AS nvarchar(36)), N''),
 ISNULL(CAST(r.recovery_fork_guid AS nvarchar(36)), N''), ISNULL(CAST(r.first_recovery_fork_guid AS nvarchar(36)), N''),
 r.fork_point_lsn, r.last_log_backup_lsn, f.differential_base_lsn, CASE WHEN f.file_id IS NULL THEN 0 ELSE 1 END,
 ISNULL(z.pages, 0), ISNULL(z.log_pages, 0), ISNULL(z.has_containers, 0), d.is_encrypted
FROM sys.databases AS d
LEFT JOIN sys.database_recovery_status AS r ON r.database_id = d.database_id
LEFT JOIN sys.master_files AS f ON f.database_id = d.database_id AND f.file_id = 1
LEFT JOIN (SELECT database_id, SUM(CASE WHEN type = 0 THEN CAST(size AS bigint) END) AS pages,
 SUM(CASE WHEN type = 1 THEN CAST(size AS bigint) END) AS log_pages, MAX(CASE WHEN type = 2 THEN 1 END) AS has_containers
 FROM sys.master_files WHERE database_id = DB_ID(@p1) GROUP BY database_id) AS z ON z.database_id = d.database_id
WHERE d.database_id = DB_ID(@p1)`

// ReadChainState fails with the class Vanished if the database no longer exists.
func ReadChainState(ctx context.Context, s *sqlserver.Session, database string) (ChainState, error) {
	type row struct {
		ChainState
		utc time.Time
	}
	rows, err := sqlserver.Query(ctx, s, stateQuery, func(r *row) []any {
		return []any{&r.Now, &r.utc, &r.Fork.Family, &r.Fork.ID, &r.FirstFork, &r.ForkPoint, &r.LogStart, &r.Base,
			&r.SeesFiles, &r.Size, &r.LogSize, &r.HasContainers, &r.Encrypted}
	}, database)
	if err != nil {
		return ChainState{}, fmt.Errorf("read the state of its backup chains: %w", err)
	}
	if len(rows) == 0 {
		return ChainState{}, sqlserver.Mark(sqlserver.Vanished, fmt.Errorf("database %s no longer exists", sqlserver.Name(database)))
	}
	r := rows[0]
	r.Now = ServerTime(r.Now, r.utc)
	r.Size *= PageSize
	r.LogSize *= PageSize
	return r.ChainState, nil
}

// NextLog describes the log backup that would be taken now.
func (st ChainState) NextLog() chain.Set {
	next := chain.Set{Type: chain.Log, First: st.LogStart, Last: chain.End, Family: st.Fork.Family,
		FirstFork: st.Fork.ID, LastFork: st.Fork.ID, Finished: st.Now}
	if st.FirstFork != "" && st.ForkPoint != "" && !st.ForkPoint.Before(st.LogStart) {
		next.FirstFork = st.FirstFork
		next.ForkPoint = st.ForkPoint
	}
	return next
}

// IsBase reports the full backup on which the next differential one builds.
func (st ChainState) IsBase(b recovery.Backup) bool {
	return b.Type == chain.Full && b.Fork() == st.Fork && !b.CopyOnly && b.Checkpoint == st.Base
}

// Present is the state as retention needs it.
func (st ChainState) Present(local time.Time) chain.Present {
	now := chain.Present{Local: local, Server: st.Now, Fork: st.Fork}
	if st.LogStart != "" {
		now.Next = append(now.Next, st.NextLog())
	}
	if st.Base != "" {
		diff := chain.Set{Type: chain.Diff, Base: st.Base, Family: st.Fork.Family, FirstFork: st.Fork.ID, LastFork: st.Fork.ID}
		now.Next = append(now.Next, diff)
	}
	return now
}

// Marker is the LSN that a full or log backup moves.
func (st ChainState) Marker(kind chain.Type) chain.LSN {
	if kind == chain.Log {
		return st.LogStart
	}
	return st.Base
}

// Ceiling is about the most that a backup of a type can take from the database's files.
func (st ChainState) Ceiling(kind chain.Type) value.Size {
	if kind == chain.Log {
		return st.LogSize
	}
	return st.Size
}
