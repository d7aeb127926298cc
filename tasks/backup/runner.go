package backup

import (
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/tasks"
)

// runner carries out one backup step and collects its result.
type runner struct {
	*Task
	x      tasks.Execution
	key    recovery.Key
	files  media.FileSystem
	began  time.Time
	result tasks.Result
	// step is the ID of a backup step's intent.
	step string
	// patient is set in a step that no backup waits for.
	patient bool
	// position is where this replica stood as the backup began.
	position position
	// since is a backup known to be later than the attempts being resolved, or nil.
	since *recovery.Record
	// resolved holds the tags of the attempts that this step has resolved.
	resolved map[string]bool
}

func (t *Task) runner(x tasks.Execution) *runner {
	return &runner{Task: t, x: x, key: keyOf(x.Input), files: filesAt(x), began: time.Now(), resolved: map[string]bool{}}
}

func filesAt(x tasks.Execution) media.FileSystem {
	return media.FileSystem{Session: x.Session, Server: x.Server}
}

func (r *runner) change(c recovery.Change) { r.result.Backups = append(r.result.Backups, c) }

func (r *runner) warn(warning string) { r.result.Warnings = append(r.result.Warnings, warning) }
