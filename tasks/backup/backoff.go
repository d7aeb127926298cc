package backup

import (
	"fmt"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

const longestBackoff = 7 * 24 * time.Hour

// pauseAfter is how long no full backup makes up for a missing base, after some in
// a row that were of no use. Nothing is deleted meanwhile, so one more with each
// run would fill the disk. It is nothing after the first, an hour after the second,
// and then four times as long each time.
func pauseAfter(badFulls int) time.Duration {
	if badFulls < 2 {
		return 0
	}
	return min(time.Hour<<(2*min(badFulls-2, 4)), longestBackoff)
}

func (r *runner) countBadFull() {
	status, err := r.x.Backups.Status(r.key)
	if err != nil {
		r.warn("cannot count the full backups that gave no base: " + err.Error())
	}
	r.change(r.key.SetBadFulls(recovery.BadFulls{Count: status.BadFulls.Count + 1, Last: r.x.Now}))
}

// backingOff says why no full backup makes up for a missing base just now, or is empty.
func backingOff(in tasks.Input, missing string) (string, error) {
	status, err := in.Backups.Status(keyOf(in))
	bad := status.BadFulls
	waited := in.Now.Sub(bad.Last)
	if err != nil || waited < 0 || waited >= pauseAfter(bad.Count) {
		return "", err
	}
	const reason = "%s; the last %d full backups were of no use, so this job tries the next in %s; find the cause, and run a full job"
	return fmt.Sprintf(reason, missing, bad.Count, value.Rough(pauseAfter(bad.Count)-waited)), nil
}
