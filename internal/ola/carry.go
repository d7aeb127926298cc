package ola

import (
	"strconv"
	"time"

	"github.com/maintd/maintd/value"
)

// The following carry a parameter over to an option that means the same.

func (v *conversion) carryText(parameter string, k key) { v.setText(parameter, k, v.text(parameter)) }

func (v *conversion) carryChoice(parameter string, k key, choices ...string) {
	v.setText(parameter, k, v.choice(parameter, choices...))
}

func (v *conversion) carryYes(parameter string, k key) {
	if v.yes(parameter) {
		v.set(parameter, k, "true")
	}
}

func (v *conversion) carryNo(parameter string, k key) {
	if v.no(parameter) {
		v.set(parameter, k, "false")
	}
}

func (v *conversion) carryNumber(parameter string, k key, least int64) {
	if n, given := v.number(parameter, least); given {
		v.set(parameter, k, strconv.FormatInt(n, 10))
	}
}

func (v *conversion) carrySize(parameter string, k key, unit value.Size) {
	if n, given := v.number(parameter, 1); given {
		v.set(parameter, k, (value.Size(n) * unit).String())
	}
}

func (v *conversion) carrySeconds(parameter string, k key, least int64) (given bool) {
	n, given := v.number(parameter, least)
	if given {
		v.set(parameter, k, duration(n, time.Second))
	}
	return given
}

func duration(n int64, unit time.Duration) string {
	const longest = 100 * 365 * 24 * time.Hour // people write 9999999 for never
	return value.Duration(time.Duration(min(n, int64(longest/unit))) * unit).String()
}

// limits carries over what IndexOptimize and DatabaseIntegrityCheck have in common.
func (v *conversion) limits() {
	if v.carrySeconds("@TimeLimit", jobKey("time_limit"), 1) {
		v.setDefault("@TimeLimit", jobKey("on_close"), "finish", "running steps may be cancelled at the limit")
	}
	if !v.carrySeconds("@LockTimeout", option("lock_timeout"), 0) {
		v.setDefault("@LockTimeout", option("lock_timeout"), "7d", "a step gives way after 20s")
	}
	if n, given := v.number("@MaxDOP", 0); n > 0 {
		v.set("@MaxDOP", option("maxdop"), strconv.FormatInt(n, 10))
	} else if given {
		v.note("@MaxDOP = 0 sets no limit in the job, but maintd stays within the server's own MAXDOP")
	}
	v.lacks("@LockMessageSeverity", "16", "work that meets a lock is tried again, then deferred, and the run exits 4")
}
