package ola

import (
	"fmt"
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
)

// agentJob is a job of SQL Server Agent, with the columns of msdb's tables.
type agentJob struct {
	name      string
	enabled   int
	startStep int
	// email is when it notifies an operator; 0 is never.
	email     int
	steps     []agentStep
	schedules []agentSchedule
	// report holds what could not be read of it.
	report
}

type agentStep struct {
	id                   int
	name, command        string
	onSuccess, onFailure action
	retries              int
}

// action is what follows a step.
type action struct{ kind, step int }

const (
	quitWithSuccess = iota + 1
	quitWithFailure
	goToNext
	goToStep
)

// after returns the step that an action leads to, or 0 for the job's end.
func (s agentStep) after(a action) int {
	switch a.kind {
	case goToNext:
		return s.id + 1
	case goToStep:
		return a.step
	}
	return 0
}

func (s agentStep) String() string { return fmt.Sprintf("step %d (%q)", s.id, s.name) }

// chain is an Agent job in the making: jobs that follow each other.
type chain struct {
	*importer
	agent *agentJob
	made  []*job
	// last is the latest job that does work, and always whether the next follows its failure too.
	last   *job
	always bool
	// schedule is for the first such job.
	schedule []string
	// partial is set if the Agent job also does what maintd's jobs do not.
	partial bool
}

func (im *importer) addAgentJob(a agentJob) {
	if !a.blocked && !slices.ContainsFunc(a.steps, agentStep.callsOla) {
		im.note("Agent jobs that do not call the three procedures themselves are left alone. One that wraps them in a procedure or a script file is not found: import that text as a file")
		return
	}
	c := chain{importer: im, agent: &a}
	if len(a.schedules) > maxSchedules {
		a.block("it has more than the limit of %d schedules", maxSchedules)
		a.schedules = nil
	}
	for _, s := range a.schedules {
		c.schedule = append(c.schedule, s.lines(im.Now, &a.report)...)
	}
	c.addSteps()
	c.finish()
	im.agentFindings = append(im.agentFindings, a.about(fmt.Sprintf("Agent job %q", a.name))...)
}

func (s agentStep) callsOla() bool {
	script, err := readScript(s.command)
	if err != nil {
		return callInText.MatchString(s.command)
	}
	return slices.ContainsFunc(script.calls, call.isOlas) || script.hidesCall()
}

// addSteps follows the steps as they run when all succeed.
func (c *chain) addSteps() {
	waiting := map[int]agentStep{}
	for _, s := range c.agent.steps {
		waiting[s.id] = s
	}
	next := c.agent.startStep
	for s, ok := waiting[next]; ok; s, ok = waiting[next] {
		delete(waiting, s.id)
		next = s.after(s.onSuccess)
		before := c.last
		c.addStep(s)
		if onFailure := s.after(s.onFailure); onFailure != next {
			c.always = c.always && c.last == before
			if onFailure != 0 {
				c.agent.lose("that step %d runs when %s fails is not carried over", onFailure, s)
			}
		}
	}
	if slices.ContainsFunc(c.agent.steps, func(s agentStep) bool { return s.id == next }) {
		c.agent.block("its steps go round in a loop, which is not carried over")
	}
	for _, s := range c.agent.steps {
		if _, unreached := waiting[s.id]; unreached {
			c.leave("%s is not carried over: it does not run when the steps before it succeed", s)
		}
	}
}

// leave reports work that stays with the Agent.
func (c *chain) leave(format string, args ...any) {
	c.partial = true
	c.agent.lose(format, args...)
}

func (c *chain) addStep(s agentStep) {
	if !s.callsOla() {
		c.leave("%s is not carried over: it does other work than Ola's scripts, and maintd's jobs neither wait for it nor start it", s)
		return
	}
	script, err := readScript(s.command)
	if err != nil {
		c.agent.block("%s cannot be read: %v", s, err)
		return
	}
	for _, call := range script.calls {
		if !call.isOlas() {
			script.others = append(script.others, statement{keyword: "EXECUTE", line: call.line})
		} else if j := c.addCall(call, fmt.Sprintf("Agent job %q, %s", c.agent.name, s), c.agent.name); j != nil {
			c.link(j)
		}
	}
	for _, other := range script.others {
		c.leave("in %s, %s", s, other.explain())
	}
	if s.retries > 0 {
		c.agent.note("the retries of %s need no option: maintd tries passing failures again by itself", s)
	}
}

// link gives the first job the schedule, and has each other follow the one before.
func (c *chain) link(j *job) {
	c.made = append(c.made, j)
	switch {
	case j.resting:
		return
	case c.last == nil:
		j.setList("the schedule", jobKey("schedule"), c.schedule)
	case !c.always && c.last.get(jobKey("time_limit")) != "":
		j.note("it follows %s also after a failure, so that it starts when that job reaches its time limit", c.last.name)
		fallthrough
	case c.always:
		j.set("", jobKey("after"), fmt.Sprintf("[{job: %s, always: true}]", scalar(c.last.name)))
	default:
		j.set("", jobKey("after"), scalar(c.last.name))
	}
	// An error in one of Ola's procedures does not end the batch.
	c.last, c.always = j, true
}

// finish decides between the Agent job and maintd's, so that the work is never left to neither.
func (c *chain) finish() {
	a := c.agent
	for _, j := range c.made {
		c.check(j)
		a.blocked = a.blocked || j.blocked
	}
	for _, j := range c.made {
		j.disableIf(a.blocked || a.enabled == 0)
	}
	c.mergeCopy()
	switch {
	case a.enabled == 0:
		a.note("it is disabled, and so are its jobs here")
		return
	case a.blocked:
		a.lose("leave it enabled: its jobs here are disabled until their problems are settled")
	case c.partial:
		a.lose("it has other work too, so no statement disables it; take the imported calls out of it yourself")
	case printable(a.name) != a.name:
		a.lose("its name cannot be printed; disable it yourself")
	default:
		c.disable = append(c.disable, fmt.Sprintf("EXECUTE msdb.dbo.sp_update_job @job_name = %s, @enabled = 0;", sqlserver.Literal(a.name)))
	}
	if len(c.schedule) == 0 && !a.blocked {
		a.note("it has no schedule in force. Whatever starts it must now call `maintd run`")
	}
	if a.email != 0 {
		a.note("it e-mails an operator; add a `notify` entry for that")
	}
}

// mergeCopy drops a job that only shared another one's databases: maintd's readers do that.
func (c *chain) mergeCopy() {
	if len(c.made) != 1 || !c.made[0].parallel || c.agent.blocked {
		return
	}
	j, earlier := c.made[0], c.jobs[:len(c.jobs)-1]
	if at := slices.IndexFunc(earlier, func(other *job) bool {
		return other.parallel && slices.Equal(other.settings, j.settings) && other.task == j.task
	}); at >= 0 {
		c.jobs = earlier
		c.agent.note("it shares the work of %s through @DatabasesInParallel, and needs no job of its own", earlier[at].name)
	}
}

func (j *job) disableIf(disabled bool) {
	if disabled || j.resting {
		j.settings = slices.Insert(j.settings, 0, setting{key: jobKey("enabled"), yaml: "false"})
	}
}

// slug makes a job's name of any text.
func slug(text string) string {
	const longest = 30 // runes, of up to four bytes each
	name := []rune(strings.Join(strings.FieldsFunc(strings.ToLower(text), isNoLetter), "-"))
	if len(string(name)) > 4*longest {
		name = name[:longest]
	}
	return strings.TrimRight(string(name), "-")
}

func (im *importer) uniqueName(name string) string {
	unique := name
	for n := 2; slices.ContainsFunc(im.jobs, func(j *job) bool { return j.name == unique }); n++ {
		unique = fmt.Sprintf("%s-%d", name, n)
	}
	return unique
}
