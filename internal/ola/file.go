package ola

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ReadFile reads pasted commands, and Agent jobs as Management Studio scripts them.
func ReadFile(text string) (Commands, error) {
	if strings.Contains(text, "\x00") {
		return Commands{}, errors.New("it is not text, or is UTF-16 without a byte order mark; save it as UTF-8")
	}
	if before, _, found := strings.Cut(text, "\x1b["); found {
		return Commands{}, fmt.Errorf("line %d holds a terminal's colour codes; save the commands as plain text", strings.Count(before, "\n")+1)
	}
	s, err := readScript(text)
	if err != nil {
		return Commands{}, err
	}
	scripted := scriptedJobs{schedules: map[string]agentSchedule{}}
	pasted := script{others: s.others}
	for _, c := range s.calls {
		if c.isOlas() {
			pasted.calls = append(pasted.calls, c)
		} else if err := scripted.add(c); err != nil {
			return Commands{}, err
		}
	}
	return Commands{scripted.jobs, pasted}, nil
}

var agentProcedures = strings.Fields(`sp_add_job sp_update_job sp_add_jobstep sp_add_jobschedule sp_add_schedule
	sp_attach_schedule sp_add_jobserver sp_add_category sp_delete_job`)

func (c call) definesJob() bool { return slices.Contains(agentProcedures, c.procedure) }

// scriptedJobs replays the calls that create Agent jobs.
type scriptedJobs struct {
	jobs []agentJob
	// schedules wait to be attached, by name.
	schedules map[string]agentSchedule
}

func (s *scriptedJobs) add(c call) error {
	d := definition{call: c}
	switch c.procedure {
	case "sp_add_job":
		if len(s.jobs) == maxAgentJobs {
			return fmt.Errorf("it defines more than the limit of %d Agent jobs", maxAgentJobs)
		}
		s.jobs = append(s.jobs, agentJob{name: d.text("@job_name"), enabled: 1, startStep: 1})
	case "sp_add_schedule":
		s.schedules[d.text("@schedule_name")] = d.schedule("@schedule_name")
		if d.blocked {
			return errors.New(d.findings[0].Text)
		}
		return nil
	case "sp_add_jobserver", "sp_add_category", "sp_delete_job":
		return nil
	}
	j := s.jobOf(&d)
	if j == nil {
		return fmt.Errorf("line %d: %s is for a job that no sp_add_job above it creates; script the whole job", c.line, c.procedure)
	}
	switch c.procedure {
	case "sp_add_job", "sp_update_job":
		j.enabled, j.startStep = d.number("@enabled", j.enabled), d.number("@start_step_id", j.startStep)
		j.email = d.number("@notify_level_email", j.email)
	case "sp_add_jobstep":
		j.steps = append(j.steps, d.step(len(j.steps)+1))
	case "sp_add_jobschedule":
		j.schedules = append(j.schedules, d.schedule("@name"))
	case "sp_attach_schedule":
		if schedule, ok := s.schedules[d.text("@schedule_name")]; ok {
			j.schedules = append(j.schedules, schedule)
		} else {
			d.block("the schedule that line %d attaches is not defined by name above it", c.line)
		}
	}
	for _, f := range d.findings {
		j.block("%s", f.Text)
	}
	return nil
}

// jobOf finds the job that a call names. Scripts pass the latest one in a variable.
func (s *scriptedJobs) jobOf(d *definition) *agentJob {
	name, named := d.argument("@job_name")
	for i := len(s.jobs) - 1; i >= 0; i-- {
		if !named || !name.isLiteral() || strings.EqualFold(name.value[0].text, s.jobs[i].name) {
			return &s.jobs[i]
		}
	}
	return nil
}

// definition reads the arguments of one of msdb's procedures, with that procedure's defaults.
type definition struct {
	call
	report
}

func (d *definition) argument(name string) (argument, bool) {
	for _, a := range d.arguments {
		if a.name == "" {
			d.block("%s on line %d has an argument without a name", d.procedure, d.line)
		}
		if strings.EqualFold(a.name, name) {
			return a, true
		}
	}
	return argument{}, false
}

func (d *definition) text(name string) string {
	switch a, given := d.argument(name); {
	case !given || len(a.value) == 1 && a.value[0].is("NULL"):
	case len(a.value) != 1 || a.value[0].kind == variable:
		d.block("%s of %s on line %d is held in a variable or an expression; write its value in its place", name, d.procedure, d.line)
	default:
		return a.value[0].text
	}
	return ""
}

func (d *definition) number(name string, otherwise int) int {
	text := d.text(name)
	n, err := strconv.ParseUint(text, 10, 31)
	if err == nil {
		return int(n)
	}
	if text != "" {
		d.block("%s of %s on line %d is not a whole number", name, d.procedure, d.line)
	}
	return otherwise
}

func (d *definition) step(next int) agentStep {
	return agentStep{
		id: d.number("@step_id", next), name: d.text("@step_name"), command: d.text("@command"),
		onSuccess: action{d.number("@on_success_action", quitWithSuccess), d.number("@on_success_step_id", 0)},
		onFailure: action{d.number("@on_fail_action", quitWithFailure), d.number("@on_fail_step_id", 0)},
		retries:   d.number("@retry_attempts", 0),
	}
}

func (d *definition) schedule(name string) agentSchedule {
	return agentSchedule{
		name: d.text(name), enabled: d.number("@enabled", 1),
		frequency: d.number("@freq_type", once), interval: d.number("@freq_interval", 0),
		subdayType: d.number("@freq_subday_type", 0), subdayInterval: d.number("@freq_subday_interval", 0),
		relativeInterval: d.number("@freq_relative_interval", 0), factor: d.number("@freq_recurrence_factor", 0),
		startDate: d.number("@active_start_date", 0), endDate: d.number("@active_end_date", noEndDate),
		startTime: d.number("@active_start_time", 0), endTime: d.number("@active_end_time", 235959),
	}
}
