// Package ola turns calls of Ola Hallengren's IndexOptimize, DatabaseBackup and
// DatabaseIntegrityCheck, and the Agent jobs around them, into a config.
//
// ReadFile and ReadAgent find the commands, and Import converts them. What it
// cannot carry over it names. It never changes anything on a server.
package ola

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/tasks"
)

// Limits on the input, far above what one server has.
const (
	MaxBytes     = 4 << 20
	maxTokens    = 300_000
	maxCalls     = 500
	maxSchedules = 50   // of one Agent job
	maxAgentJobs = 5000 // in a file
	maxFindings  = 100  // about one thing
)

// Commands is what there is to import.
type Commands struct {
	agentJobs []agentJob
	// pasted stands outside any Agent job.
	pasted script
}

// Options are the circumstances of an import.
type Options struct {
	// Server is nil when there is only a file.
	Server *Server
	// Timezone is that of the schedules; empty for the server's.
	Timezone string
	Now      time.Time
	Tasks    []tasks.Definition
}

// Level says whether a finding calls for action.
type Level string

const (
	// Note is a difference to know of.
	Note Level = "note"
	// Problem is something that was not carried over.
	Problem Level = "problem"
)

// Finding is a remark on the import.
type Finding struct {
	Level Level `json:"level"`
	// About is a job of the config, an Agent job, or empty.
	About string `json:"about,omitempty"`
	Text  string `json:"text"`
}

func (f Finding) String() string {
	if f.About == "" {
		return fmt.Sprintf("%s: %s", f.Level, f.Text)
	}
	return fmt.Sprintf("%s: %s: %s", f.Level, f.About, f.Text)
}

// Result is a finished import.
type Result struct {
	// Config is valid, and repeats the rest as comments.
	Config   string    `json:"config"`
	Jobs     []string  `json:"jobs"`
	Findings []Finding `json:"findings"`
	// Disable are the statements that disable the Agent jobs which are replaced whole.
	Disable []string `json:"disable"`
}

// Problems counts what was not carried over.
func (r Result) Problems() (n int) {
	for _, f := range r.Findings {
		if f.Level == Problem {
			n++
		}
	}
	return n
}

// ErrNoCalls means that there is nothing to import.
var ErrNoCalls = errors.New("no call of IndexOptimize, DatabaseBackup or DatabaseIntegrityCheck was found")

// importer holds an import in progress. Its own report is about the whole.
type importer struct {
	Options
	report
	jobs []*job
	// agentFindings are about Agent jobs.
	agentFindings []Finding
	disable       []string
	// host is the server that the commands of a file name.
	host  string
	calls int
}

// Import converts commands.
func Import(commands Commands, options Options) (Result, error) {
	im := &importer{Options: options}
	for _, a := range commands.agentJobs {
		im.addAgentJob(a)
	}
	im.addPasted(commands.pasted)
	if im.calls > maxCalls {
		return Result{}, fmt.Errorf("there are more than the limit of %d calls", maxCalls)
	}
	if len(im.jobs) == 0 && len(im.agentFindings) == 0 && !commands.pasted.hidesCall() {
		return Result{}, ErrNoCalls
	}
	im.settleTimezone()
	im.warnOfBackups()
	return im.result()
}

func (im *importer) addPasted(s script) {
	for _, c := range s.calls {
		if j := im.addCall(c, fmt.Sprint("line ", c.line), ""); j != nil {
			im.check(j)
			j.disableIf(j.blocked)
			im.note("a pasted command has no schedule; give its job one, or import the Agent jobs with --dsn alone")
			im.note("a pasted command does not name its Agent job; disable that yourself once maintd does its work")
		}
	}
	for _, other := range s.others {
		im.lose("%s", other.explain())
	}
}

func (s statement) explain() string {
	if s.hidesCall {
		return fmt.Sprintf("%s holds a call that cannot be read; write it as a plain EXECUTE", s)
	}
	return fmt.Sprintf("%s is not carried over; T-SQL of your own can become a job with `task: sql`", s)
}

// addCall makes a job of a call. It returns nil past the limit.
func (im *importer) addCall(c call, where, name string) *job {
	if im.calls++; im.calls > maxCalls {
		return nil
	}
	j := convert(c, im.Server).job
	j.origin = fmt.Sprintf("%s, from %s", procedures[c.procedure].name, where)
	j.name = im.uniqueName(cmp.Or(slug(name), slug(j.task+" "+j.get(option("type")))))
	if c.condition != nil {
		j.block("the call depends on the %s, which is not carried over", c.condition)
	}
	if !im.isOurServer(c.server) {
		j.block("the call goes to another server; import that one's commands by themselves")
	}
	im.jobs = append(im.jobs, j)
	return j
}

// warnOfBackups says what changes for the backups as a whole.
func (im *importer) warnOfBackups() {
	var retentions []string
	for _, j := range im.jobs {
		if j.task != "backup" {
			continue
		}
		im.note("the backup files that DatabaseBackup wrote will no longer expire: maintd deletes only its own. Remove them by hand once maintd's backups cover the time that you need")
		im.note("a DatabaseBackup job that stays enabled with @CleanupTime also deletes maintd's files in its folders, and splits the log chain between two tools")
		if im.Server != nil && im.Server.Replicated {
			im.note("the server has availability groups: list all their replicas in each backup job's `server`, and disable DatabaseBackup on all of them at the same time")
		}
		if retention := j.get(option("keep")) + j.get(option("keep_chains")); j.get(option("copy_only")) == "" && !slices.Contains(retentions, retention) {
			retentions = append(retentions, retention)
		}
	}
	if len(retentions) > 1 {
		im.note("the backup jobs differ in @CleanupTime. Where they share a database the longest applies to all its files, and a job without one holds the others' too, so allow for more disk space")
	}
}

func (im *importer) result() (Result, error) {
	r := Result{Config: im.render(), Jobs: []string{}, Findings: []Finding{}, Disable: append([]string{}, im.disable...)}
	for _, j := range im.jobs {
		r.Jobs = append(r.Jobs, j.name)
		r.Findings = append(r.Findings, j.about(j.name)...)
	}
	r.Findings = append(append(r.Findings, im.agentFindings...), im.findings...)
	if _, err := config.Parse(config.Source{Path: "the imported config", Text: []byte(r.Config)}, im.Tasks); err != nil {
		return Result{}, err
	}
	return r, nil
}
