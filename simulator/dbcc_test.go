package simulator_test

import (
	"math"
	"testing"
	"testing/synctest"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/simulator/tsql"
)

func TestDBCC(t *testing.T) {
	e := simtest.Shop(128_000, 0, 0) // T1 has 1,000 MB
	e.Databases[0].Tables[1].Corrupt, e.Databases[0].Tables[2].Inconsistent = true, true
	for _, c := range []struct {
		statement string
		error     int
		seconds   float64
	}{
		{"CHECKTABLE ('T1') WITH MAXDOP = 1", 0, 20},
		{"CHECKTABLE ('dbo.T1') WITH PHYSICAL_ONLY, MAXDOP = 2", 0, 2.75},
		{"CHECKDB WITH MAXDOP = 1", 8928, 20},
		{"CHECKFILEGROUP ([PRIMARY]) WITH PHYSICAL_ONLY, MAXDOP = 1", 8928, 5},
		{"CHECKTABLE ('T3')", 8951, 0},
		{"CHECKTABLE ('T3', NOINDEX)", 0, 0},
		{"CHECKALLOC (0) WITH TABLOCK", 0, 0},
		{"CHECKTABLE ('T9')", 2501, 0},
		{"CHECKDB ('Missing')", 2520, 0},
		{"CHECKFILEGROUP (Missing)", 3027, 0},
		{"CHECKTABLE", 2583, 0},
		{"CHECKCATALOG (Shop, NOINDEX)", 2583, 0},
		{"CHECKCATALOG WITH ALL_ERRORMSGS", 2532, 0},
		{"CHECKALLOC WITH MAXDOP = 1", 2532, 0},
		{"CHECKFILEGROUP WITH DATA_PURITY", 2532, 0},
		{"CHECKDB WITH PHYSICAL_ONLY, DATA_PURITY", 2559, 0},
		{"CHECKDB (Shop, REPAIR_REBUILD)", tsql.NumberUnsupported, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := simtest.Start(t, e, simulator.Options{})
			_, err := simtest.Open(t, server.DSN()+"&database=Shop", server).Exec("DBCC " + c.statement)
			events := server.Events()
			if end := events[len(events)-1]; end.Error != c.error || (err == nil) != (c.error == 0) || math.Abs(end.T-c.seconds) > 0.1 {
				t.Errorf("%s: %+v, %v", c.statement, end, err)
			}
		})
	}
}

func TestAgentJobs(t *testing.T) {
	server := simtest.Start(t, estate.Estate{Server: estate.Server{AgentJobs: []estate.AgentJob{
		{Name: "unscheduled", Steps: []estate.AgentStep{{Command: "a"}}},
		{Name: "weekly", Steps: []estate.AgentStep{{Command: "b"}, {Command: "c"}}, Schedules: []estate.AgentSchedule{{Type: 8, StartTime: 220000}}},
	}}}, simulator.Options{})
	const query = `SELECT t.command, t.on_success_action, s.active_start_time FROM msdb.dbo.sysjobs AS j
JOIN msdb.dbo.sysjobsteps AS t ON t.job_id = j.job_id JOIN msdb.dbo.sysjobschedules AS l ON l.job_id = j.job_id
JOIN msdb.dbo.sysschedules AS s ON s.schedule_id = l.schedule_id ORDER BY t.step_id`
	var command string
	var action, start int
	db := simtest.Open(t, server.DSN(), server)
	if err := db.QueryRow(query).Scan(&command, &action, &start); err != nil || command != "b" || action != 3 || start != 220000 {
		t.Errorf("%q, %d, %d, %v", command, action, start, err)
	}
	server.ChangeDatabase("msdb", func(d *estate.Database) { d.Access = estate.ConnectAccess })
	if _, err := db.Exec(query); err == nil {
		t.Error("the jobs were read without permission")
	}
}
