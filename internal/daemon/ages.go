package daemon

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/health"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/checkdb"
)

// Record is what the state knows of past runs.
type Record interface {
	tasks.Memory
	Latest(history.RunOutcome) ([]history.Run, error)
	// Store holds the catalog of backups.
	Store() *state.Store
}

// Age is a database's backups and checks. It is overdue only for what a job should have done.
type Age struct {
	health.Age
	// ServerName is the config's name for Age.Server, which is an instance.
	ServerName string
}

// Ages lists the databases that maintd has backed up, and those that a job should
// back up or check. It asks no server.
func Ages(record Record, jobs []config.Job, now time.Time) ([]Age, error) {
	known, err := health.ReadRecord(recovery.NewCatalog(record.Store()), checkdb.Findings(tasks.InBulk(record)))
	if err != nil {
		return nil, err
	}
	recorded, err := known.Ages("", tasks.MaxAge{}, now)
	if err != nil {
		return nil, err
	}
	p, err := recallPast(record)
	if err != nil {
		return nil, err
	}
	byInstance := map[string]map[string]health.Age{}
	for _, age := range recorded {
		if byInstance[age.Server] == nil {
			byInstance[age.Server] = map[string]health.Age{}
		}
		byInstance[age.Server][age.Database] = age
	}
	expectations := map[recovery.Key][]expectation{}
	names := map[string]string{}
	for server, instance := range p.instances {
		names[instance] = max(names[instance], server)
	}
	for _, job := range jobs {
		instance := p.instances[job.Server.Name]
		names[instance] = job.Server.Name
		for database, e := range p.expectationsOf(job, instance, byInstance[instance]) {
			of := recovery.Key{Instance: instance, Database: database}
			expectations[of] = append(expectations[of], e)
		}
	}

	var ages []Age
	for _, age := range recorded {
		of := recovery.Key{Instance: age.Server, Database: age.Database}
		ages = append(ages, Age{judge(age, expectations[of], now), names[age.Server]})
		delete(expectations, of)
	}
	for of, expected := range expectations {
		age, err := known.Age(of)
		if err != nil {
			return nil, err
		}
		age = judge(age, expected, now)
		if len(age.Overdue) > 0 || slices.ContainsFunc(expected, expectation.missed) {
			ages = append(ages, Age{age, names[of.Instance]})
		}
	}
	slices.SortFunc(ages, func(a, b Age) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Database, b.Database))
	})
	return ages, nil
}

// expectation is what one job should do for one database: work that has a max_age.
type expectation struct {
	history.Covered
	limit tasks.MaxAge // only that of the job's kind of work
}

func (e expectation) missed() bool { return e.Met.IsZero() }

// metInTime is set if the job's last run left nothing undone, within max_age. A
// database that it passed over needed nothing, which its backups cannot show.
func (e expectation) metInTime(now time.Time) bool {
	return now.Sub(e.Met) <= time.Duration(max(e.limit.Full, e.limit.Diff, e.limit.Log, e.limit.Check))
}

// judge goes by the backups and checks themselves, except under a limit whose jobs say that all is well.
func judge(age health.Age, expectations []expectation, now time.Time) health.Age {
	byLimit := map[tasks.MaxAge][]expectation{}
	for _, e := range expectations {
		byLimit[e.limit] = append(byLimit[e.limit], e)
		if e.limit.Log > 0 {
			age.NeedsLog = e.NeedsLog
		}
	}
	age.Overdue = nil
	for limit, alike := range byLimit {
		met := slices.ContainsFunc(alike, func(e expectation) bool { return e.metInTime(now) })
		// A secondary's run stands for no more than the backup that it saw. Differentials it cannot see.
		if limit.Full+limit.Log > 0 && !slices.ContainsFunc(alike, func(e expectation) bool { return e.Met.After(age.AskedAsSecondary) }) {
			met = false
		}
		if !met || slices.ContainsFunc(alike, expectation.missed) {
			first := slices.MinFunc(alike, func(a, b expectation) int { return a.Since.Compare(b.Since) })
			age.Overdue = append(age.Overdue, age.Passed(limit, first.Since, now)...)
		}
	}
	if age.Corrupt && len(expectations) > 0 {
		age.Overdue = append(age.Overdue, health.Corruption)
	}
	slices.Sort(age.Overdue)
	return age
}

// past is what the runs so far say of the jobs.
type past struct {
	instances map[string]string // by the server's name in the config
	coverages map[string]map[string]history.Coverage
	succeeded map[string]time.Time // by keyOf
}

func recallPast(record Record) (p past, err error) {
	p = past{instances: map[string]string{}, succeeded: map[string]time.Time{}}
	p.coverages, err = history.Coverages(record)
	if err != nil {
		return p, err
	}
	newest := map[string]int64{}
	reached := func(run int64, server, instance string) {
		if instance != "" && run > newest[server] {
			newest[server] = run
			p.instances[server] = instance
		}
	}
	for instance, byJob := range p.coverages {
		for coverage := range maps.Values(byJob) {
			reached(coverage.Run, coverage.Server, instance)
		}
	}
	for _, outcome := range []history.RunOutcome{"", history.Succeeded} {
		runs, err := record.Latest(outcome)
		if err != nil {
			return p, err
		}
		for _, run := range runs {
			reached(run.ID, run.Server, run.Instance)
			if run.Outcome == history.Succeeded {
				p.succeeded[keyOfRun(run)] = run.Started
			}
		}
	}
	return p, nil
}

// expectationsOf lists a job's expectations by database. Until a whole run of it has
// listed its databases, they are the recorded ones that it selects.
func (p past) expectationsOf(job config.Job, instance string, recorded map[string]health.Age) map[string]expectation {
	renewer, renews := job.Task.(tasks.Renewer)
	if !renews || !job.Enabled {
		return nil
	}
	limit := renewer.AgeLimit(tasks.MaxAge(job.Server.MaxAge))
	expectations := map[string]expectation{}
	if coverage, listed := p.coverages[instance][history.JobKey(job.Name, job.Part)]; listed {
		for database, covered := range coverage.Databases {
			expectations[database] = expectation{covered, limit}
		}
		return expectations
	}
	for _, age := range recorded {
		server := sqlserver.Server{Name: instance}
		db := tasks.Database{Name: age.Database, Replicated: age.Group != "", Group: age.Group}
		if job.Databases.Includes(server, db) && job.TaskFor(server, db) != nil {
			expectations[db.Name] = expectation{history.Covered{Met: p.succeeded[keyOf(job)], NeedsLog: age.NeedsLog}, limit}
		}
	}
	return expectations
}
