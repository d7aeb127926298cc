package ola

import (
	"slices"
	"strings"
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
