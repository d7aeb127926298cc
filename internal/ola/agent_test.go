package ola

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestSchedulesFireWhenTheAgentWould(t *testing.T) {
	const minutes, hours = 4, 8
	for _, c := range []struct {
		schedule agentSchedule
		// starts are the next ones after noon on Saturday 2 January 2027.
		starts string
	}{
		{agentSchedule{frequency: daily, interval: 1, startTime: 13000}, "01-03 01:30, 01-04 01:30"},
		{agentSchedule{frequency: daily, interval: 3, startDate: 20261229}, "01-04 00:00, 01-07 00:00"},
		{agentSchedule{frequency: daily, interval: 1, startDate: 20270301}, "03-01 00:00, 03-02 00:00"},
		{agentSchedule{frequency: daily, interval: 1, subdayType: minutes, subdayInterval: 45, startTime: 500}, "01-02 12:05, 01-02 12:50"},
		{agentSchedule{frequency: daily, interval: 1, subdayType: 2, subdayInterval: 90, startTime: 30}, "01-02 12:00:30, 01-02 12:02"},
		{agentSchedule{frequency: daily, interval: 1, subdayType: hours, subdayInterval: 5, startTime: 200000, endTime: 60000}, "01-02 20:00, 01-03 01:00, 01-03 06:00, 01-03 20:00"},
		{agentSchedule{frequency: weekly, interval: 1 | 8, factor: 1, startTime: 220000}, "01-03 22:00, 01-06 22:00, 01-10 22:00"},
		{agentSchedule{frequency: weekly, interval: 2 | 32, factor: 2, startDate: 20261216}, "01-11 00:00, 01-15 00:00, 01-25 00:00"},
		{agentSchedule{frequency: weekly, interval: 2, factor: 1, subdayType: hours, subdayInterval: 6, startTime: 60000, endTime: 120000}, "01-04 06:00, 01-04 12:00, 01-11 06:00"},
		{agentSchedule{frequency: weekly, interval: 64, factor: 1, subdayType: hours, subdayInterval: 2, startTime: 220000, endTime: 10000}, "01-02 22:00, 01-03 00:00, 01-09 22:00"},
		{agentSchedule{frequency: monthly, interval: 15, factor: 3, startDate: 20201101}, "02-15 00:00, 05-15 00:00, 08-15 00:00, 11-15 00:00"},
		{agentSchedule{frequency: monthly, interval: 1, factor: 1, subdayType: minutes, subdayInterval: 40, endTime: 20000}, "02-01 00:00, 02-01 00:40, 02-01 01:20, 02-01 02:00, 03-01 00:00"},
		{agentSchedule{frequency: monthlyRelative, interval: 1, relativeInterval: 1, factor: 1}, "01-03 00:00, 02-07 00:00"},
		{agentSchedule{frequency: monthlyRelative, interval: 6, relativeInterval: 16, factor: 1}, "01-29 00:00, 02-26 00:00"},
		{agentSchedule{frequency: monthlyRelative, interval: 8, relativeInterval: 16, factor: 1}, "01-31 00:00, 02-28 00:00"},
		{agentSchedule{frequency: monthlyRelative, interval: 8, relativeInterval: 8, factor: 1}, "01-04 00:00, 02-04 00:00"},
		{agentSchedule{frequency: monthlyRelative, interval: 9, relativeInterval: 2, factor: 1}, "01-04 00:00, 02-02 00:00"},
		{agentSchedule{frequency: monthlyRelative, interval: 10, relativeInterval: 4, factor: 1}, "01-09 00:00, 02-13 00:00"},
	} {
		j := nightly("a", checkAll)
		j.schedules[0] = inForce(c.schedule)
		schedule := importAgent(t, j).clean().loaded.Jobs[0].Schedule
		var starts []string
		for at := saturday; len(starts) <= strings.Count(c.starts, ","); {
			at = schedule.Next(at)
			starts = append(starts, strings.TrimSuffix(at.UTC().Format("01-02 15:04:05"), ":00"))
		}
		if got := strings.Join(starts, ", "); got != c.starts {
			t.Errorf("%+v is %q, which starts %s; want %s", c.schedule, schedule, got, c.starts)
		}
	}
}

func TestAJobWhoseScheduleCannotBeWrittenStaysWithTheAgent(t *testing.T) {
	for problem, schedule := range map[string]agentSchedule{
		"fires once":       {frequency: once, startDate: 20270401},
		"Agent's start":    {frequency: 64},
		"every 5 months":   {frequency: monthly, interval: 1, factor: 5},
		"can never fire":   {frequency: monthly, interval: 31, factor: 12, startDate: 20200201},
		"passes midnight,": {frequency: daily, interval: 2, subdayType: 8, subdayInterval: 1, startTime: 220000, endTime: 20000},
	} {
		j := nightly("a", checkAll)
		j.schedules[0] = inForce(schedule)
		importAgent(t, j).finds(Problem, problem, "leave it enabled").has("enabled: false").disables()
	}
}

func TestSchedulesThatAreNotInForceAreLeftOut(t *testing.T) {
	j := nightly("a", checkAll)
	j.schedules = []agentSchedule{{frequency: daily}, inForce(agentSchedule{frequency: daily, endDate: 20261231}), inForce(agentSchedule{frequency: once})}
	importAgent(t, j).clean().has("!schedule").finds(Note, "is disabled", "has ended", "no schedule in force").disables("a")
	j.schedules = []agentSchedule{inForce(agentSchedule{frequency: daily, endDate: 20271231}), inForce(agentSchedule{frequency: weekly, interval: 1, startTime: 60000})}
	importAgent(t, j).finds(Problem, "ends on 20271231").has("schedule: ['0 0 * * *', '0 6 * * sun']")
}

// disables checks which Agent jobs have a statement, in the result and in the config.
func (im imported) disables(names ...string) imported {
	im.Helper()
	var want []string
	for _, name := range names {
		want = append(want, "EXECUTE msdb.dbo.sp_update_job @job_name = N'"+name+"', @enabled = 0;")
	}
	if !slices.Equal(im.Disable, want) || len(want) > 0 && !strings.HasSuffix(im.Config, "\n# "+strings.Join(want, "\n# ")+"\n") {
		im.Errorf("got %q, want %q in\n%s", im.Disable, want, im.Config)
	}
	return im
}

func TestStepsBecomeAChain(t *testing.T) {
	j := nightly("Bob's night", checkAll, checkAll+", @Execute = 'N'", indexUser+"; "+fullUser, checkAll, checkAll+", @TimeLimit = 60", fullUser)
	j.steps[3].onFailure = action{goToStep, 5}
	im := importAgent(t, j).clean().disables("Bob''s night").has(
		"bob-s-night:\ntask: checkdb\ndatabases: all\nschedule: '0 1 * * *'",
		"bob-s-night-2:\ntask: checkdb\nenabled: false\ndatabases: all\noptions:",
		"bob-s-night-3:\ntask: reindex\ndatabases: user\nafter: bob-s-night",
		"after: [{job: bob-s-night-3, always: true}]", "after: bob-s-night-4",
		"after: [{job: bob-s-night-5, always: true}]", "after: [{job: bob-s-night-6, always: true}]")
	if n := strings.Count(im.Config, "schedule:"); n != 1 {
		t.Errorf("%d jobs have a schedule", n)
	}
}

func TestAnAgentJobIsDisabledOnlyWhenAllItsWorkIsReplaced(t *testing.T) {
	importAgent(t, nightly("mixed", "EXEC dbo.LoadWarehouse", indexUser)).
		finds(Problem, `step 1 ("s1") is not carried over`, "no statement disables it").has("schedule: '0 1 * * *'", "!enabled").disables()
	importAgent(t, nightly("tail", indexUser+"\nDBCC FREEPROCCACHE")).finds(Problem, "DBCC on line 2", "no statement disables it").disables()
	importAgent(t, nightly("hidden", "EXEC ('EXEC IndexOptimize @Databases = ' + @d)")).finds(Problem, "cannot be read", "no statement disables it").disables()
	importAgent(t, nightly("broken", indexUser+", @Indexes = 'x")).finds(Problem, "is not closed", "leave it enabled").disables()
	importAgent(t, nightly("line\nend", indexUser)).finds(Problem, "disable it yourself").disables()
	importAgent(t, nightly("other", "EXEC dbo.Other 'x"), nightly("ours", indexUser)).clean().finds(Note, "left alone").disables("ours")

	im := importAgent(t, nightly("half", checkAll, indexUser+", @Typo = 1")).finds(Problem, "@Typo", "leave it enabled").disables()
	if im.loaded.Jobs[0].Enabled || im.loaded.Jobs[1].Enabled {
		t.Errorf("both the Agent job and one of ours would run:\n%s", im.Config)
	}

	off := nightly("off", indexUser)
	off.enabled = 0
	importAgent(t, off).clean().has("enabled: false", "schedule: '0 1 * * *'").disables()

	skipping := nightly("skips", fullUser, checkAll)
	skipping.startStep = 2
	importAgent(t, skipping).finds(Problem, "it does not run", "no statement disables it").has("!task: backup").disables()

	looping := nightly("loops", checkAll)
	looping.steps[0].onSuccess = action{goToStep, 1}
	importAgent(t, looping).finds(Problem, "loop", "leave it enabled").disables()
}

func TestCopiesThatShareDatabasesBecomeOneJob(t *testing.T) {
	const shared = indexUser + ", @DatabasesInParallel = 'Y'"
	im := importAgent(t, nightly("a", shared), nightly("b", shared), nightly("c", indexUser)).clean().disables("a", "b", "c")
	if !slices.Equal(im.Jobs, []string{"a", "c"}) {
		t.Errorf("jobs %q", im.Jobs)
	}
}

func TestJobsScriptedByManagementStudio(t *testing.T) {
	text := sample(t, "scripted.sql")
	importText(t, text).clean().has("schedule: '30 1 * * sun'", "after: weekly-maintenance", "keep: 14d").finds(Note, "e-mails").disables("Weekly maintenance")
	importText(t, strings.Replace(text, "@freq_type=8", "@freq_type=@type", 1)).finds(Problem, "@freq_type of sp_add_jobschedule", "leave it enabled").disables()
	importText(t, `EXEC sp_add_job @job_name = 'a'; EXEC sp_add_job @job_name = 'b'
		EXEC sp_add_jobstep @job_name = 'a', @step_name = 's', @command = 'IndexOptimize Shop'
		EXEC sp_add_schedule @schedule_name = 'x', @freq_type = 4, @freq_interval = 1, @active_start_time = 020000
		EXEC sp_attach_schedule @job_name = 'a', @schedule_name = 'x'`).clean().has("schedule: '0 2 * * *'").disables("a")
}

func TestSchedulesKeepTheServersTimeZone(t *testing.T) {
	commands := Commands{agentJobs: []agentJob{nightly("a", checkAll)}}
	on := func(zone string, offset time.Duration) imported {
		return importWith(t, commands, connected(t, Server{Zone: zone, Offset: offset}))
	}
	on("W. Europe Standard Time", time.Hour).clean().has("timezone: Europe/Berlin")
	on("America/Chicago", -6*time.Hour).clean().has("timezone: America/Chicago")
	on("", 330*time.Minute).finds(Problem, "UTC+05:30").has("!timezone")
	// A name that contradicts the clock is not believed.
	im := on("UTC", -5*time.Hour).clean().finds(Note, "UTC-05:00 all year")
	if next := im.loaded.Jobs[0].Schedule.Next(saturday).UTC(); next.Hour() != 6 {
		t.Errorf("01:00 at UTC-05:00 is %v", next)
	}
	for line := range strings.Lines(windowsZones) {
		if _, zone, ok := strings.Cut(strings.TrimSpace(line), "\t"); ok {
			if _, err := time.LoadLocation(zone); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestOnlyCommandsForThisServerAreTaken(t *testing.T) {
	for named, ours := range map[string]bool{
		`db1\sales`: true, `tcp:DB1.corp.example\SALES`: true, "db1.example.com,1433": true, `.\Sales`: true, "$(ESCAPE_SQUOTE(SRVR))": true,
		"db2": false, `db1\HR`: false, `.\HR`: false,
	} {
		commands, _ := ReadFile("sqlcmd -S " + named + ` -Q "` + checkAll + `"`)
		if im := importWith(t, commands, connected(t, Server{})); im.loaded.Jobs[0].Enabled != ours {
			t.Errorf("-S %s:\n%s", named, im.Config)
		}
	}
}
