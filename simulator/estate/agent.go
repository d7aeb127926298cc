package estate

import "slices"

// An AgentJob is a SQL Server Agent job. It is listed in msdb, and never runs.
type AgentJob struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitzero"`
	Disabled    bool            `json:"disabled,omitzero"`
	EmailLevel  int             `json:"notify_level_email,omitzero"`
	StartStep   int             `json:"start_step_id,omitzero"` // default 1
	Steps       []AgentStep     `json:"steps,omitzero"`
	Schedules   []AgentSchedule `json:"schedules,omitzero"`
}

// An AgentStep has the columns of msdb.dbo.sysjobsteps. Steps are numbered from 1.
type AgentStep struct {
	Name      string `json:"step_name,omitzero"`
	Subsystem string `json:"subsystem,omitzero"`     // default TSQL
	Database  string `json:"database_name,omitzero"` // default master, for TSQL
	Command   string `json:"command"`
	// The actions are 1 quit with success, 2 quit with failure, 3 next step, 4 go to a step.
	OnSuccess     int `json:"on_success_action,omitzero"` // default: the next step, if there is one
	OnSuccessStep int `json:"on_success_step_id,omitzero"`
	OnFail        int `json:"on_fail_action,omitzero"` // default 2
	OnFailStep    int `json:"on_fail_step_id,omitzero"`
	Retries       int `json:"retry_attempts,omitzero"`
}

// An AgentSchedule has the columns of msdb.dbo.sysschedules.
type AgentSchedule struct {
	Name             string `json:"name,omitzero"`
	Disabled         bool   `json:"disabled,omitzero"`
	Type             int    `json:"freq_type"`
	Interval         int    `json:"freq_interval,omitzero"`
	SubdayType       int    `json:"freq_subday_type,omitzero"` // default 1: once, at the start time
	SubdayInterval   int    `json:"freq_subday_interval,omitzero"`
	RelativeInterval int    `json:"freq_relative_interval,omitzero"`
	RecurrenceFactor int    `json:"freq_recurrence_factor,omitzero"`
	StartDate        int    `json:"active_start_date,omitzero"` // yyyymmdd; default 20200101
	EndDate          int    `json:"active_end_date,omitzero"`   // default 99991231
	StartTime        int    `json:"active_start_time,omitzero"` // hhmmss
	EndTime          int    `json:"active_end_time,omitzero"`   // default 235959
}

func (j AgentJob) clone() AgentJob {
	j.Steps, j.Schedules = slices.Clone(j.Steps), slices.Clone(j.Schedules)
	return j
}
