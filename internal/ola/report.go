package ola

import (
	"fmt"
	"slices"
)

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

func (r *report) about(subject string) []Finding {
	findings := slices.Clone(r.findings)
	for i := range findings {
		findings[i].About = subject
	}
	return findings
}
