package daemon

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
)

// Record is what the state knows of past runs.
type Record interface {
	tasks.Memory
	Latest(history.RunOutcome) ([]history.Run, error)
}

// Age is a database's backups and checks. It is overdue only for what a job should have done.
type Age struct {
	backup.Age
	// ServerName is the config's name for Age.Server, which is an instance.
	ServerName string
}

// Ages lists the databases that maintd has backed up, and those that a job owes
// a backup or a check. It asks no server.
func Ages(record Record, jobs []config.Job, now time.Time) ([]Age, error) {
	memory := tasks.InBulk(record)
	recorded, err := backup.AgesFromRecord(memory, "", tasks.MaxAge{}, now)
	if err != nil {
		return nil, err
	}
	p, err := recallPast(record)
	if err != nil {
		return nil, err
	}
	byInstance := map[string]map[string]backup.Age{}
	for _, age := range recorded {
		if byInstance[age.Server] == nil {
			byInstance[age.Server] = map[string]backup.Age{}
		}
		byInstance[age.Server][age.Database] = age
	}
	duties, names := map[subject][]duty{}, map[string]string{}
	for server, instance := range p.instances {
		names[instance] = max(names[instance], server)
	}
	for _, job := range jobs {
		instance := p.instances[job.Server.Name]
		names[instance] = job.Server.Name
		for database, d := range p.dutiesOf(job, instance, byInstance[instance]) {
			duties[subject{instance, database}] = append(duties[subject{instance, database}], d)
		}
	}

	var ages []Age
	for _, age := range recorded {
		of := subject{age.Server, age.Database}
		ages = append(ages, Age{judge(age, duties[of], now), names[age.Server]})
		delete(duties, of)
	}
	for of, owed := range duties {
		age, err := backup.Unrecorded(memory, of.instance, of.database)
		if err != nil {
			return nil, err
		}
		if age = judge(age, owed, now); len(age.Overdue) > 0 || slices.ContainsFunc(owed, duty.missed) {
			ages = append(ages, Age{age, names[of.instance]})
		}
	}
	slices.SortFunc(ages, func(a, b Age) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Database, b.Database))
	})
	return ages, nil
}

type subject struct{ instance, database string }

// duty is what one job owes one database: work that has a max_age.
type duty struct {
	history.Covered
	limit tasks.MaxAge // only that of the job's kind of work
}

func (d duty) missed() bool { return d.Met.IsZero() }

// metInTime is set if the job's last run left nothing undone, within max_age. A
// database that it passed over needed nothing, which its backups cannot show.
func (d duty) metInTime(now time.Time) bool {
	return now.Sub(d.Met) <= time.Duration(max(d.limit.Full, d.limit.Diff, d.limit.Log, d.limit.Check))
}

// judge goes by the backups and checks themselves, except under a limit whose jobs say that all is well.
func judge(age backup.Age, duties []duty, now time.Time) backup.Age {
	byLimit := map[tasks.MaxAge][]duty{}
	for _, d := range duties {
		byLimit[d.limit] = append(byLimit[d.limit], d)
		if d.limit.Log > 0 {
			age.NeedsLog = d.NeedsLog
		}
	}
	age.Overdue = nil
	for limit, alike := range byLimit {
		met := slices.ContainsFunc(alike, func(d duty) bool { return d.metInTime(now) })
		// A secondary's run stands for no more than the backup that it saw. Differentials it cannot see.
		if limit.Full+limit.Log > 0 && !slices.ContainsFunc(alike, func(d duty) bool { return d.Met.After(age.AskedAsSecondary) }) {
			met = false
		}
		if !met || slices.ContainsFunc(alike, duty.missed) {
			first := slices.MinFunc(alike, func(a, b duty) int { return a.Since.Compare(b.Since) })
			age.Overdue = append(age.Overdue, age.Passed(limit, first.Since, now)...)
		}
	}
	if age.Corrupt && len(duties) > 0 {
		age.Overdue = append(age.Overdue, backup.Corruption)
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
	if p.coverages, err = history.Coverages(record); err != nil {
		return p, err
	}
	newest := map[string]int64{}
	reached := func(run int64, server, instance string) {
		if instance != "" && run > newest[server] {
			newest[server], p.instances[server] = run, instance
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

// dutiesOf lists a job's duties by database. Until a whole run of it has
// listed its databases, they are the recorded ones that it selects.
func (p past) dutiesOf(job config.Job, instance string, recorded map[string]backup.Age) map[string]duty {
	renewer, renews := job.Task.(tasks.Renewer)
	if !renews || !job.Enabled {
		return nil
	}
	limit := renewer.AgeLimit(tasks.MaxAge(job.Server.MaxAge))
	duties := map[string]duty{}
	if coverage, listed := p.coverages[instance][history.JobKey(job.Name, job.Part)]; listed {
		for database, covered := range coverage.Databases {
			duties[database] = duty{covered, limit}
		}
		return duties
	}
	for _, age := range recorded {
		server, db := sqlserver.Server{Name: instance}, tasks.Database{Name: age.Database, Replicated: age.Group != "", Group: age.Group}
		if job.Databases.Includes(server, db) && job.TaskFor(server, db) != nil {
			duties[db.Name] = duty{history.Covered{Met: p.succeeded[keyOf(job)], NeedsLog: age.NeedsLog}, limit}
		}
	}
	return duties
}
