package inspect

import (
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/daemon"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/state/history"
)

// Schedule is the jobs' next starts, and the pauses that may hold them back.
type Schedule struct {
	Jobs   []daemon.Outlook   `json:"jobs"`
	Pauses []dispatcher.Pause `json:"pauses"`
}

// ReadSchedule foresees count starts of each job.
func ReadSchedule(w *workspace.Workspace, jobs []config.Job, now time.Time, count int) (Schedule, error) {
	schedule := Schedule{Pauses: []dispatcher.Pause{}}
	err := w.WithHistory(func(log history.Log) (err error) {
		schedule.Pauses, err = dispatcher.Pauses(log)
		if err != nil {
			return err
		}
		schedule.Jobs, err = daemon.Upcoming(jobs, log, now, count)
		return err
	})
	if workspace.IsEmpty(err) {
		schedule.Jobs, err = daemon.Upcoming(jobs, nil, now, count)
	}
	return schedule, err
}
