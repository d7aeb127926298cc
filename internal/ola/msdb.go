package ola

import (
	"context"
	"errors"
	"fmt"

	"github.com/maintd/maintd/sqlserver"
)

// ReadAgent reads a server's Agent jobs.
func ReadAgent(ctx context.Context, pool *sqlserver.Pool) (Commands, error) {
	server, err := pool.Server(ctx)
	if err != nil {
		return Commands{}, err
	}
	if server.Edition == sqlserver.AzureDatabase {
		return Commands{}, errors.New("there is no Agent on Azure SQL Database; save the commands in a file, and import that")
	}
	s, err := pool.Get(ctx, "")
	if err != nil {
		return Commands{}, err
	}
	defer s.Release()
	jobs, err := readAgentJobs(ctx, s)
	if sqlserver.Denied(err) {
		err = fmt.Errorf("%w\nto read the Agent's jobs, use a sysadmin's login this once, or in msdb grant SELECT on dbo.sysjobs, dbo.sysjobsteps, dbo.sysjobschedules and dbo.sysschedules", err)
	}
	return Commands{agentJobs: jobs}, err
}

// ofJob is a row with the id of its job.
type ofJob[Row any] struct {
	id  string
	row Row
}

func readAgentJobs(ctx context.Context, s *sqlserver.Session) ([]agentJob, error) {
	jobs, err := sqlserver.Query(ctx, s, `SELECT CAST(job_id AS nvarchar(36)), name, enabled, start_step_id, notify_level_email
FROM msdb.dbo.sysjobs ORDER BY name`,
		func(j *ofJob[agentJob]) []any {
			return []any{&j.id, &j.row.name, &j.row.enabled, &j.row.startStep, &j.row.email}
		})
	if err != nil {
		return nil, err
	}
	steps, err := sqlserver.Query(ctx, s, `SELECT CAST(job_id AS nvarchar(36)), step_id, step_name, ISNULL(command, N''),
  on_success_action, on_success_step_id, on_fail_action, on_fail_step_id, retry_attempts
FROM msdb.dbo.sysjobsteps ORDER BY step_id`,
		func(j *ofJob[agentStep]) []any {
			s := &j.row
			return []any{&j.id, &s.id, &s.name, &s.command, &s.onSuccess.kind, &s.onSuccess.step, &s.onFailure.kind, &s.onFailure.step, &s.retries}
		})
	if err != nil {
		return nil, err
	}
	schedules, err := sqlserver.Query(ctx, s, `SELECT CAST(j.job_id AS nvarchar(36)), s.name, s.enabled, s.freq_type, s.freq_interval,
  s.freq_subday_type, s.freq_subday_interval, s.freq_relative_interval, s.freq_recurrence_factor,
  s.active_start_date, s.active_end_date, s.active_start_time, s.active_end_time
FROM msdb.dbo.sysjobschedules AS j JOIN msdb.dbo.sysschedules AS s ON s.schedule_id = j.schedule_id ORDER BY s.schedule_id`,
		func(j *ofJob[agentSchedule]) []any {
			s := &j.row
			return []any{&j.id, &s.name, &s.enabled, &s.frequency, &s.interval, &s.subdayType, &s.subdayInterval,
				&s.relativeInterval, &s.factor, &s.startDate, &s.endDate, &s.startTime, &s.endTime}
		})
	if err != nil {
		return nil, err
	}
	stepsOf, schedulesOf := byJob(steps), byJob(schedules)
	all := make([]agentJob, len(jobs))
	for i, j := range jobs {
		all[i] = j.row
		all[i].steps, all[i].schedules = stepsOf[j.id], schedulesOf[j.id]
	}
	return all, nil
}

func byJob[Row any](rows []ofJob[Row]) map[string][]Row {
	grouped := map[string][]Row{}
	for _, r := range rows {
		grouped[r.id] = append(grouped[r.id], r.row)
	}
	return grouped
}
