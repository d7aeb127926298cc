package dispatcher_test

import (
	"testing"
	"time"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/state/history"
)

func TestWhatFollowsALogBackupDoesNotHoldUpTheNext(t *testing.T) {
	for stuck, option := range map[string]string{"VERIFYONLY": "verify: true", "xp_delete_file": "keep_chains: 1"} {
		logs := "task: backup, options: {type: log, " + option + "}"
		inWorld(t, shop(nil, second), func(w *world) {
			w.limits = "max_log_backups: 1"
			for _, job := range [][2]string{{"full", fullBackups}, {"logs", logs}, {"full", fullBackups}} {
				w.expect(w.start(job[0], job[1]), history.Succeeded, history.Counts{Done: 1})
			}
			w.server.AddFault(estate.Fault{Match: stuck, Hang: true})
			for range 3 {
				w.startAs(dispatcher.Request{Job: w.jobs("logs", logs)[0], Trigger: dispatcher.Scheduled})
				w.pass(10 * time.Second)
			}
			if files := w.server.Files(); len(files) != 6 {
				w.Errorf("while %s hangs, there are %d files, want 6: %+v", stuck, len(files), files)
			}
		})
	}
}
