package ola

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/maintd/maintd/internal/value"
)

// job is a job of the config in the making.
type job struct {
	name, task string
	// origin says which command it comes from.
	origin   string
	settings []setting
	report
	// resting is set if the command did no work.
	resting bool
	// parallel is set if the command shared its databases with copies of itself.
	parallel bool
}

// report collects the findings about something.
type report struct {
	findings []Finding
	// blocked is set if it would do other work than Ola's scripts did.
	blocked bool
}

func (r *report) add(level Level, format string, args ...any) {
	if f := (Finding{Level: level, Text: fmt.Sprintf(format, args...)}); len(r.findings) < maxFindings && !slices.Contains(r.findings, f) {
		r.findings = append(r.findings, f)
	} else if len(r.findings) == maxFindings {
		r.findings = append(r.findings, Finding{Level: Problem, Text: "there are more findings; settle these, and import again"})
	}
}

func (r *report) note(format string, args ...any) { r.add(Note, format, args...) }

// lose reports something that is left out, though the work stays the same.
func (r *report) lose(format string, args ...any) { r.add(Problem, format, args...) }

// block reports something without which the job must not start by itself.
func (r *report) block(format string, args ...any) {
	r.blocked = true
	r.lose(format, args...)
}

func (j *job) rest(why string) {
	j.resting = true
	j.note("%s", why)
}

// key is a place in a job.
type key struct {
	depth int // 0 in the job, 1 in its options, 2 in their statistics_options
	name  string
}

func jobKey(name string) key { return key{0, name} }
func option(name string) key { return key{1, name} }

type setting struct {
	key
	yaml string
	// from is the parameter that it comes from, and remark a comment beside it.
	from, remark string
}

func (j *job) get(k key) string {
	if at := slices.IndexFunc(j.settings, func(s setting) bool { return s.key == k }); at >= 0 {
		return j.settings[at].yaml
	}
	return ""
}

func (j *job) set(parameter string, k key, yaml string) {
	j.settings = append(j.settings, setting{k, yaml, parameter, ""})
}

// setDefault writes out a default of Ola's, with what maintd would do without it.
func (j *job) setDefault(parameter string, k key, yaml, ours string) {
	j.settings = append(j.settings, setting{k, yaml, parameter, "Ola's default; without it, " + ours})
}

func (j *job) setText(parameter string, k key, text string) {
	if text != "" && j.canWrite(parameter, text) {
		j.set(parameter, k, scalar(text))
	}
}

func (j *job) setList(parameter string, k key, entries []string) {
	if len(entries) > 0 && j.canWrite(parameter, strings.Join(entries, "")) {
		j.set(parameter, k, sequence(entries))
	}
}

func (j *job) canWrite(parameter, text string) bool {
	if printable(text) != text {
		j.block("%s holds a line end or another character that cannot be printed", parameter)
	}
	return printable(text) == text
}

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
