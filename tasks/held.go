package tasks

import (
	"context"

	"github.com/maintd/maintd/sqlserver"
)

// Held is the error of a step that keeps its progress, and has stopped for its
// database's log. The log guard then holds the database's steps, even if it is off.
type Held struct {
	Reason string
	// Look says why they must still wait, or is empty. The session is in the database.
	Look func(context.Context, *sqlserver.Session) (reason string, err error)
}

func (h *Held) Error() string { return h.Reason }
