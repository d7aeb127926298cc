package simulator

import (
	"cmp"
	"fmt"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tsql"
)

// agentRow is a job or, by its position from 1, one of its steps or schedules.
type agentRow struct {
	estate.AgentJob
	job, at int
}

func (a agentRow) step() estate.AgentStep         { return a.Steps[a.at-1] }
func (a agentRow) schedule() estate.AgentSchedule { return a.Schedules[a.at-1] }
func (a agentRow) jobID() any                     { return guid("job", a.Name) }
func (a agentRow) scheduleID() any                { return 1000*a.job + a.at }

// agentView defines a table of msdb that has so many rows for each job.
func agentView(name string, rows func(estate.AgentJob) int, columns catalog.Columns[agentRow]) {
	view("msdb.dbo."+name, "", func(r *request, _ catalog.Call, emit func(agentRow)) error {
		msdb, err := r.open("msdb")
		if err != nil {
			return err
		}
		if msdb.Access == estate.ConnectAccess {
			return tsql.Errorf(229, 14, "The SELECT permission was denied on the object '%s', database 'msdb', schema 'dbo'.", name)
		}
		for i, job := range r.server.spec.AgentJobs {
			for at := range rows(job) {
				emit(agentRow{job, i + 1, at + 1})
			}
		}
		return nil
	}, columns)
}

func init() {
	agentView("sysjobs", func(estate.AgentJob) int { return 1 }, catalog.Columns[agentRow]{
		"job_id":             agentRow.jobID,
		"name":               func(a agentRow) any { return a.Name },
		"enabled":            func(a agentRow) any { return count(!a.Disabled) },
		"description":        func(a agentRow) any { return cmp.Or(a.Description, "No description available.") },
		"notify_level_email": func(a agentRow) any { return a.EmailLevel },
		"start_step_id":      func(a agentRow) any { return cmp.Or(a.StartStep, 1) },
	})
	agentView("sysjobsteps", func(j estate.AgentJob) int { return len(j.Steps) }, catalog.Columns[agentRow]{
		"job_id":    agentRow.jobID,
		"step_id":   func(a agentRow) any { return a.at },
		"step_name": func(a agentRow) any { return cmp.Or(a.step().Name, fmt.Sprint("Step ", a.at)) },
		"subsystem": func(a agentRow) any { return cmp.Or(a.step().Subsystem, "TSQL") },
		"command":   func(a agentRow) any { return a.step().Command },
		"database_name": func(a agentRow) any {
			return when(cmp.Or(a.step().Subsystem, "TSQL") == "TSQL", cmp.Or(a.step().Database, "master"))
		},
		"on_success_action":  func(a agentRow) any { return cmp.Or(a.step().OnSuccess, 1+2*count(a.at < len(a.Steps))) },
		"on_success_step_id": func(a agentRow) any { return a.step().OnSuccessStep },
		"on_fail_action":     func(a agentRow) any { return cmp.Or(a.step().OnFail, 2) },
		"on_fail_step_id":    func(a agentRow) any { return a.step().OnFailStep },
		"retry_attempts":     func(a agentRow) any { return a.step().Retries },
	})
	schedules := func(j estate.AgentJob) int { return len(j.Schedules) }
	agentView("sysjobschedules", schedules, catalog.Columns[agentRow]{"job_id": agentRow.jobID, "schedule_id": agentRow.scheduleID})
	agentView("sysschedules", schedules, catalog.Columns[agentRow]{
		"schedule_id":            agentRow.scheduleID,
		"name":                   func(a agentRow) any { return cmp.Or(a.schedule().Name, fmt.Sprint("Schedule ", a.at)) },
		"enabled":                func(a agentRow) any { return count(!a.schedule().Disabled) },
		"freq_type":              func(a agentRow) any { return a.schedule().Type },
		"freq_interval":          func(a agentRow) any { return a.schedule().Interval },
		"freq_subday_type":       func(a agentRow) any { return cmp.Or(a.schedule().SubdayType, 1) },
		"freq_subday_interval":   func(a agentRow) any { return a.schedule().SubdayInterval },
		"freq_relative_interval": func(a agentRow) any { return a.schedule().RelativeInterval },
		"freq_recurrence_factor": func(a agentRow) any { return a.schedule().RecurrenceFactor },
		"active_start_date":      func(a agentRow) any { return cmp.Or(a.schedule().StartDate, 20200101) },
		"active_end_date":        func(a agentRow) any { return cmp.Or(a.schedule().EndDate, 99991231) },
		"active_start_time":      func(a agentRow) any { return a.schedule().StartTime },
		"active_end_time":        func(a agentRow) any { return cmp.Or(a.schedule().EndTime, 235959) },
	})
}
