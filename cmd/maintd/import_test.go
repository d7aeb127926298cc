package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/maintd/maintd/internal/ola"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

// withOlasJobs is a server in Tokyo with Agent jobs like those of Ola's installer.
func withOlasJobs() estate.Estate {
	e := simtest.Shop(5000, 10)
	e.Server.TimeZone, e.Server.UTCOffsetMinutes = "Tokyo Standard Time", 540
	nightly := []estate.AgentSchedule{{Type: 4, Interval: 1, StartTime: 13000}}
	e.Server.AgentJobs = []estate.AgentJob{
		{Name: "DatabaseBackup - USER_DATABASES - FULL", Schedules: nightly, EmailLevel: 2, Steps: []estate.AgentStep{{Subsystem: "CmdExec",
			Command: `sqlcmd -U sa -P ` + simulator.Password + ` -S $(ESCAPE_SQUOTE(SRVR)) -Q "EXECUTE [dbo].[DatabaseBackup] @Databases = 'USER_DATABASES', ` +
				`@Directory = NULL, @BackupType = 'FULL', @Verify = 'Y', @CleanupTime = 48, @CheckSum = 'Y', @LogToTable = 'Y'" -b`}}},
		{Name: "Log", Disabled: true, Schedules: []estate.AgentSchedule{{Type: 4, Interval: 1, SubdayType: 4, SubdayInterval: 15}},
			Steps: []estate.AgentStep{{Command: "EXECUTE dbo.DatabaseBackup @Databases = 'USER_DATABASES', @BackupType = 'LOG'"}}},
		{Name: "Weekly", Schedules: []estate.AgentSchedule{{Type: 8, Interval: 1, RecurrenceFactor: 1}}, Steps: []estate.AgentStep{
			{Command: "EXECUTE dbo.DatabaseIntegrityCheck @Databases = 'Shop', @PhysicalOnly = 'Y'"},
			{Command: "EXECUTE dbo.IndexOptimize @Databases = 'USER_DATABASES', @UpdateStatistics = 'ALL'"}}},
		{Name: "Load", Schedules: nightly, Steps: []estate.AgentStep{{Command: "EXECUTE dbo.LoadWarehouse"}}},
	}
	return e
}

func TestImportedAgentJobsDoTheirWork(t *testing.T) {
	t.Parallel()
	e := withOlasJobs()
	e.Server.Edition = estate.Standard
	d := newDesk(t, e, fast)
	p := d.start("import", "ola", "--dsn", "$DSN").expect(0, "timezone: Asia/Tokyo", "schedule: '30 1 * * *'", "schedule: '@every 15m'", "after: weekly",
		"will no longer expire", "e-mails an operator", "# EXECUTE msdb.dbo.sp_update_job @job_name = N'Weekly', @enabled = 0;", "Imported 4 jobs")
	if text := p.text(); strings.Contains(text, "N'Load'") || strings.Contains(text, "N'Log'") {
		t.Errorf("a job that is not replaced, or is off already, is to be disabled:\n%s", text)
	}
	d.write("maintd.yaml", p.out.String())
	d.env = append(d.env, "MAINTD_PASSWORD="+simulator.Password)
	d.start("config", "check").expect(0, "1 server, 4 jobs")
	d.start("plan", "weekly").expect(0, "DBCC CHECKDB", "PHYSICAL_ONLY")
	d.start("plan", "databasebackup-user-databases-full").expect(0, "BACKUP DATABASE [Shop]", "NO_COMPRESSION", "RESTORE VERIFYONLY")
	if sent := simtest.Ended(d.server); len(sent) > 0 {
		t.Errorf("importing and planning ran %+v", sent)
	}

	// Standard edition cannot rebuild online, and IndexOptimize then rebuilds offline.
	d.start("run", "weekly-2").expect(0)
	if !slices.ContainsFunc(simtest.Ended(d.server), func(e simulator.Event) bool { return strings.Contains(e.SQL, "[T1] REBUILD") }) {
		t.Errorf("no rebuild among %+v", simtest.Ended(d.server))
	}
}

func TestImportOnServersThatTellLess(t *testing.T) {
	for want, c := range map[string]struct {
		code   int
		change func(*estate.Estate)
	}{
		"timezone: Asia/Tokyo": {0, func(e *estate.Estate) { e.Server.Version = 2016 }},
		"timezone: Etc/GMT-9":  {0, func(e *estate.Estate) { e.Server.Version, e.Server.Denied = 2019, []string{"VIEW SERVER STATE"} }},
		"grant SELECT on": {1, func(e *estate.Estate) {
			e.Databases = append(e.Databases, estate.Database{Name: "msdb", Access: estate.ConnectAccess})
		}},
		"no call of":        {1, func(e *estate.Estate) { e.Server.AgentJobs = e.Server.AgentJobs[3:] }},
		"there is no Agent": {1, func(e *estate.Estate) { e.Server.Edition = estate.AzureDatabase }},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			e := withOlasJobs()
			c.change(&e)
			if p := newDesk(t, e, fast).start("import", "ola", "--dsn", "$DSN").expect(c.code, want); c.code != 0 && p.out.Len() > 0 {
				t.Errorf("a config was printed:\n%s", &p.out)
			}
		})
	}
}

func TestImportOfAFile(t *testing.T) {
	t.Parallel()
	d := newDesk(t, simtest.Shop(5000), fast)
	const command = "EXEC dbo.IndexOptimize\r\n  @Databases = N'Shop'\r\n , @FragmentationMedium = NULL, @FragmentationHigh = NULL\r\n , @UpdateStatistics = 'ALL', %s = 100\r\n"
	save := func(parameter string) {
		text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(fmt.Sprintf(command, parameter))
		if err != nil {
			t.Fatal(err)
		}
		d.write("job.sql", text)
	}
	save("@StatisticsSample")
	d.write("maintd.yaml", d.start("import", "ola", "job.sql").expect(0).out.String())
	d.start("plan", "update-stats", "--dsn", "$DSN").expect(0, "UPDATE STATISTICS [dbo].[T1]", "FULLSCAN")

	save("@StatisticSample")
	result := ask[ola.Result](d, 1, "import", "ola", "job.sql")
	if result.Problems() != 1 || !strings.Contains(result.Findings[0].Text, "did you mean @StatisticsSample?") {
		t.Errorf("findings: %+v", result.Findings)
	}
	d.write("maintd.yaml", result.Config)
	d.start("config", "check").expect(0)

	d.start("import", "ola").expect(2, "give --dsn")
	d.start("import", "ola", "job.sql", "--timezone", "CEST").expect(2, "not a time zone")
	d.start("import", "ola", "-").expect(2, "standard input: no call of")
	d.write("job.sql", strings.Repeat(" ", ola.MaxBytes+1))
	d.start("import", "ola", "job.sql").expect(2, "larger than the limit of 4.0 MiB")
}

func TestImportReadsStandardInput(t *testing.T) {
	file, err := os.Open("../../internal/ola/testdata/scripted.sql")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var out, errOut strings.Builder
	root := newApp(&out, &errOut).rootCommand()
	root.SetIn(file)
	root.SetArgs([]string{"import", "ola", "-", "--timezone", "Europe/Berlin"})
	if err := root.ExecuteContext(t.Context()); err != nil || !strings.Contains(out.String(), "timezone: Europe/Berlin") {
		t.Errorf("%v:\n%s%s", err, &out, &errOut)
	}
}
