package dispatcher

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
)

// Progress is a live run at one moment.
type Progress struct {
	Run history.Run `json:"run"`
	// Planning is set while databases are being read, so Tables may still grow.
	Planning    bool    `json:"planning"`
	Stopping    bool    `json:"stopping"`
	Tables      int     `json:"tables"`
	Finished    int     `json:"finished"`
	SecondsLeft float64 `json:"estimated_seconds_left"`
	// Held says why work is held back: by the server, a pause, a queue or a guard.
	Held    []string `json:"held,omitempty"`
	Readers []Reader `json:"readers"`
	// Lingering are sessions of this or an earlier run that are being ended.
	Lingering []sqlserver.Lingering `json:"lingering,omitempty"`
}

// Reader is a step in a reader's hands.
type Reader struct {
	Number int `json:"reader"`
	// Session is 0 until it has a connection.
	Session int `json:"session"`
	history.Object
	Kind      string    `json:"kind"`
	Target    string    `json:"target,omitempty"`
	Statement string    `json:"statement"`
	Cores     int       `json:"cores"`
	Started   time.Time `json:"started"`
	Seconds   float64   `json:"elapsed_seconds"`
	// Percent is set for the statements whose progress the server reports.
	Percent float64 `json:"percent,omitempty"`
	// BlockedBy is the session that it waits for; Blocking is a user's that waits for it.
	BlockedBy int `json:"blocked_by,omitempty"`
	Blocking  int `json:"blocking,omitempty"`
	// Lingering is set while its session is being killed or rolls back.
	Lingering *sqlserver.Lingering `json:"lingering,omitempty"`
}

// Progress describes the run as it is now.
func (r *Run) Progress() Progress {
	r.d.mu.Lock()
	defer r.d.mu.Unlock()
	now := time.Now()
	p := Progress{
		Run: r.record, Planning: !r.planned && r.ctx.Err() == nil, Stopping: r.ctx.Err() != nil && r.record.Ended.IsZero(),
		Tables: r.finished + len(r.tables), Finished: r.finished, Readers: []Reader{}, Lingering: r.lingering,
	}
	for _, pace := range r.paces {
		p.SecondsLeft = max(p.SecondsLeft, pace.TimeLeft(now).Seconds())
	}
	if r.hold.kind != notHeld && r.hold.kind != heldByGuard {
		p.Held = append(p.Held, r.hold.reason)
	}
	for name, db := range r.dbs {
		if db.pressure != "" && db.open > 0 {
			p.Held = append(p.Held, name+": "+db.pressure)
		}
	}
	for rd := range r.active {
		if rd.Number > 0 {
			rd.Seconds = now.Sub(rd.Started).Seconds()
			p.Readers = append(p.Readers, rd.Reader)
		}
	}
	slices.Sort(p.Held)
	slices.SortFunc(p.Readers, func(a, b Reader) int { return cmp.Compare(a.Number, b.Number) })
	return p
}

// Update is a run's progress, with what has happened since the last Update.
type Update struct {
	Progress
	// Steps have ended, and lack their statements and output. A follower that falls far behind misses some; history has all.
	Steps  []history.Step  `json:"steps,omitempty"`
	Events []history.Event `json:"events,omitempty"`
}

// Follow calls update at once, a few times a second, and last when the run has
// ended, unless ctx ends or update fails first.
func (r *Run) Follow(ctx context.Context, update func(Update) error) error {
	const interval = 250 * time.Millisecond
	for seen := 0; ; {
		u := Update{Progress: r.Progress()}
		r.d.mu.Lock()
		seen = r.feed.since(seen, &u)
		r.d.mu.Unlock()
		if err := update(u); err != nil || !u.Run.Ended.IsZero() {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-r.done:
		case <-time.After(interval):
		}
	}
}
