package backup

import (
	"fmt"
	"time"

	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

const longestBackoff = 7 * 24 * time.Hour

// badFulls counts the full backups in a row that left files and gave no base.
// Nothing is deleted meanwhile, so one more with each run would fill the disk.
type badFulls struct {
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}

// backoff is nothing after the first, an hour after the second, and then four times as long each time.
func (b badFulls) backoff() time.Duration {
	if b.Count < 2 {
		return 0
	}
	return min(time.Hour<<(2*min(b.Count-2, 4)), longestBackoff)
}

func (r *runner) countBadFull() {
	bad, _, err := recallOne[badFulls](r.x.Input, badFullsFact, "")
	if err != nil {
		r.warn("cannot count the full backups that gave no base: " + err.Error())
	}
	r.remember(r.x.Fact(badFullsFact, "", tasks.Encode(badFulls{bad.Count + 1, r.x.Now})))
}

// backingOff says why no full backup makes up for a missing base just now, or is empty.
func backingOff(in tasks.Input, missing string) (string, error) {
	bad, _, err := recallOne[badFulls](in, badFullsFact, "")
	waited := in.Now.Sub(bad.Last)
	if err != nil || waited < 0 || waited >= bad.backoff() {
		return "", err
	}
	const reason = "%s; the last %d full backups were of no use, so this job tries the next in %s; find the cause, and run a full job"
	return fmt.Sprintf(reason, missing, bad.Count, value.Rough(bad.backoff()-waited)), nil
}
