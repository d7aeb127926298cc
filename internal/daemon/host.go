package daemon

import (
	"runtime"
	"runtime/debug"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// host is all that the scheduler knows of the world.
type host interface {
	Record
	// Now reads the wall clock, which may step.
	Now() time.Time
	// Start begins a run, and returns a function that waits for its record.
	Start(dispatcher.Request) (wait func() history.Run, err error)
	// Wait returns the record of a run that an earlier scheduler started, once it has ended.
	Wait(history.Run) history.Run
	// Commit stores facts and queues notifications, all or none.
	Commit([]tasks.Fact, []notify.Event) error
}

// ownerHost is the host that the owner of a state directory gives.
type ownerHost struct {
	history.Log
	owner *control.Owner
}

// Now drops the monotonic reading, which would hide a step from comparisons.
func (ownerHost) Now() time.Time { return time.Now().Round(0) }

func (h ownerHost) Start(req dispatcher.Request) (func() history.Run, error) {
	run, err := h.owner.Start(req)
	if err != nil {
		return nil, err
	}
	return func() history.Run {
		defer h.returnMemoryIfIdle()
		return run.Wait()
	}, nil
}

// returnMemoryIfIdle gives back what past runs used. Go keeps it for minutes in a process that allocates nothing.
func (h ownerHost) returnMemoryIfIdle() {
	if h.owner.Idle() {
		runtime.GC() // the driver's pooled buffers take two collections
		debug.FreeOSMemory()
	}
}

func (h ownerHost) Wait(run history.Run) history.Run {
	if live := h.owner.Dispatcher.Runs(dispatcher.Selector{Run: run.ID}); len(live) > 0 {
		return live[0].Wait()
	}
	ended, err := h.Run(run.ID)
	if err != nil {
		run.Outcome = history.RunFailed
		run.Ended = h.Now()
		return run
	}
	return ended
}

func (h ownerHost) Commit(facts []tasks.Fact, events []notify.Event) error {
	return h.owner.Broker.Write(func(tx *broker.Tx) error {
		for _, event := range events {
			if err := h.owner.Notifier.Queue(tx, notify.Receivers{}, event); err != nil {
				return err
			}
		}
		return history.SaveFacts(tx.Tx, facts...)
	})
}
