package catalog

import (
	"context"
	"fmt"

	"github.com/maintd/maintd/sqlserver"
)

// Ref is how a step remembers its table.
type Ref struct {
	ID int32 `json:"id"`
	// Name is quoted, with its schema.
	Name string `json:"name"`
}

// Ref refers to the table.
func (t *Table) Ref() Ref { return Ref{t.ID, sqlserver.Name(t.Schema, t.Name)} }

// SameTable is a condition on object_id that takes a Ref's Args. It holds while the
// table is still the one that was planned: not dropped, renamed or made anew.
const SameTable = "object_id = @p1 AND object_id = OBJECT_ID(@p2)"

// Args are the parameters of SameTable.
func (r Ref) Args() []any { return []any{r.ID, r.Name} }

// StillThere turns the server's "does not exist, or you have no permission"
// into a failure, for an object that the catalog shows to exist.
func (r Ref) StillThere(err error) error {
	return sqlserver.Mark(sqlserver.Permanent,
		fmt.Errorf("%w; it is still in the catalog, so check the login's permissions: GRANT ALTER ON %s", err, r.Name))
}

// ConfirmAbsence fails unless the login sees every table, so that what a query
// did not find is really gone.
func ConfirmAbsence(ctx context.Context, s *sqlserver.Session) error {
	var sees bool
	if err := s.Row(ctx, "SELECT "+seesAll, &sees); err != nil || sees {
		return err
	}
	return errHidden
}

// Gone reports whether the table that was planned no longer exists.
func (r Ref) Gone(ctx context.Context, s *sqlserver.Session) (bool, error) {
	found, err := sqlserver.Column[int32](ctx, s, "SELECT object_id FROM sys.objects WHERE "+SameTable, r.Args()...)
	if err != nil || len(found) > 0 {
		return false, err
	}
	err = ConfirmAbsence(ctx, s)
	return err == nil, err
}
