package dispatcher

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/maintd/maintd/dispatcher/monitor"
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
type Reader = monitor.Status

// Progress describes the run as it is now.
func (r *Run) Progress() Progress {
	now := time.Now()
	record := r.snapshot() // first, so that all else is at least as new as a record that has its end
	phase := r.currentPhase()
	counts := r.sites.counts()
	p := Progress{
		Run:      record,
		Planning: phase < working,
		Stopping: phase >= stopping && record.Ended.IsZero(),
		Tables:   counts.Finished + counts.Open,
		Finished: counts.Finished,
		Readers:  []Reader{},
	}
	for _, standing := range r.sites.standings() {
		p.Held = append(p.Held, standing.Reasons()...)
	}
	for _, site := range r.sites.all() {
		p.SecondsLeft = max(p.SecondsLeft, site.gate.TimeLeft(now).Seconds())
		p.Readers = append(p.Readers, site.watch.Readers(now)...)
		if left := site.lingering.Load(); left != nil {
			p.Lingering = append(p.Lingering, *left...)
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
		seen = r.journal.feed.fill(&u, seen)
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
