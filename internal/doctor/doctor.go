// Package doctor finds what would go wrong, and says how to fix it. It changes
// nothing, and scans no index.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/sqlserver"
)

// Severity says how bad a finding is.
type Severity string

const (
	OK Severity = "ok"
	// Warning may be meant.
	Warning Severity = "warning"
	// Problem makes work fail, or puts a restore at risk.
	Problem Severity = "problem"
)

// Finding is one result of a check.
type Finding struct {
	// Server is empty for the config and the state directory.
	Server string `json:"server,omitempty"`
	// Receiver is the target, and the e-mail address, that a test message went to.
	Receiver string   `json:"receiver,omitempty"`
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Text     string   `json:"text"`
	// Details are the databases, jobs or errors that Text is about.
	Details []string `json:"details,omitempty"`
	Fix     string   `json:"fix,omitempty"`
	// SQL carries out the fix.
	SQL []string `json:"sql,omitempty"`
}

// Options say what to examine.
type Options struct {
	// Config is nil if there is none, or ConfigError says what is wrong with it.
	Config      *config.Config
	ConfigError error
	// StateDir is empty if it is not known.
	StateDir string
	Servers  []config.Server
	// JobsOn returns the jobs to check a server for, once it has answered.
	JobsOn func(context.Context, config.Server, *sqlserver.Pool) ([]config.Job, error)
	// Notify sends a test message to each of the config's receivers.
	Notify bool
	// Dialer is nil for the network.
	Dialer sqlserver.Dialer
}

// Examine returns all findings: this machine's, then each server's. It also
// shows each of those parts as soon as it is complete, one at a time.
func Examine(ctx context.Context, options Options, show func([]Finding)) []Finding {
	var local chart
	local.checkConfig(options)
	if options.Notify {
		local.tryReceivers(ctx, options.Config)
	}
	past := local.checkState(options)
	defer past.close()
	show(local.findings)

	parts := make([][]Finding, len(options.Servers))
	var showing sync.Mutex
	var exams sync.WaitGroup
	for i, server := range options.Servers {
		exams.Go(func() {
			e := exam{chart: chart{server: server.Name}, Options: options, target: server, past: past}
			e.run(ctx)
			showing.Lock()
			defer showing.Unlock()
			parts[i] = e.findings
			if ctx.Err() == nil {
				show(e.findings)
			}
		})
	}
	exams.Wait()
	return append(local.findings, slices.Concat(parts...)...)
}

// Count is how many of the findings have that severity.
func Count(findings []Finding, severity Severity) (n int) {
	for _, f := range findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// chart collects the findings about this machine, or one server.
type chart struct {
	server, current string
	findings        []Finding
}

// check runs a check, and notes that it passed if it adds no finding. One that
// could not be made never passes.
func (c *chart) check(name, passed string, look func() error) {
	c.current = name
	before := len(c.findings)
	if err := look(); err != nil {
		c.add(Problem, "could not be checked", "remove that cause, and run `maintd doctor` again", lines(err)...)
	}
	if len(c.findings) == before {
		c.add(OK, passed, "")
	}
}

// add returns the finding, which is valid until the next is added.
func (c *chart) add(severity Severity, text, fix string, details ...string) *Finding {
	c.findings = append(c.findings, Finding{Server: c.server, Check: c.current, Severity: severity, Text: text, Details: details, Fix: fix})
	return &c.findings[len(c.findings)-1]
}

// addList adds a finding if there are details.
func (c *chart) addList(severity Severity, text, fix string, details []string) {
	if len(details) > 0 {
		c.add(severity, text, fix, details...)
	}
}

func lines(err error) []string { return strings.Split(err.Error(), "\n") }

// some names the first few.
func some(names []string) string {
	const most = 3
	if len(names) > most+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
