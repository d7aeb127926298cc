package reindex

import (
	"sync"

	"github.com/maintd/maintd/internal/mssql"
)

// reserved holds the room promised to running rebuilds. The server cannot tell
// it, since a copy takes its pages only as it is written.
var reserved = reservations{groups: map[filegroup]*reservation{}}

type reservations struct {
	mu     sync.Mutex
	groups map[filegroup]*reservation
}

// filegroup is one as a run sees it.
type filegroup struct {
	pool     *mssql.Pool
	database string
	id       int
}

// reservation is in pages. room is what was free before any of its copies began.
type reservation struct{ room, promised int64 }

// take reserves pages in a filegroup that has free pages now, and returns what
// gives them back. If that is nil, wait says that running rebuilds are in the way.
func (r *reservations) take(in filegroup, pages, free int64) (release func(), wait bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	group := r.groups[in]
	if group == nil {
		group = &reservation{room: free}
	}
	if pages > min(free, group.room-group.promised) {
		return nil, group.promised > 0 && pages <= group.room
	}
	r.groups[in], group.promised = group, group.promised+pages
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if group.promised -= pages; group.promised == 0 && r.groups[in] == group {
			delete(r.groups, in)
		}
	}, false
}
