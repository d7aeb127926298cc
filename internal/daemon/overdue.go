package daemon

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/mssql"
	"github.com/maintd/maintd/internal/notify"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
	"github.com/maintd/maintd/tasks/backup/chain"
	"github.com/maintd/maintd/tasks/checkdb"
)

// alarmKind is the kind of fact that holds a server's alarm.
const alarmKind = "overdue-told"

// alarm is what has been told of a server's overdue backups.
type alarm struct {
	At time.Time `json:"at"`
	// Limits counts by database those that it has passed.
	Limits map[string]int `json:"limits"`
}

// reasons say by database why it is overdue.
type reasons map[string][]string

// tellOverdue notifies of the databases that are past their max_age: when one
// more is, and otherwise once a day.
func tellOverdue(h host, jobs []config.Job, log zerolog.Logger) error {
	now := h.Now()
	overdue, err := Overdue(h, jobs, now)
	if err != nil {
		return err
	}
	told, err := recallByKey[alarm](h, alarmKind)
	if err != nil {
		return err
	}

	var facts []tasks.Fact
	var events []notify.Event
	for server := range told {
		if overdue[server] == nil {
			facts = append(facts, tasks.Fact{Kind: alarmKind, Key: server})
		}
	}
	for server, databases := range overdue {
		next, news := told[server].next(databases, now)
		facts = append(facts, tasks.Fact{Kind: alarmKind, Key: server, Value: tasks.Encode(next)})
		if news {
			event := overdueEvent(server, databases)
			log.Warn().Str("server", event.Server).Strs("databases", event.Details).Msg("backups are overdue")
			events = append(events, event)
		}
	}
	return h.Commit(facts, events)
}

// duty is a job whose work has a max_age.
type duty struct {
	job   config.Job
	limit backup.MaxAge
	// met is set if it has succeeded within that age. A database that such a run
	// passed over needs no backup: it is gone, say, which the record cannot know.
	met bool
}

// limitOf returns the one limit on a job's kind of work, or none.
func limitOf(job config.Job) backup.MaxAge {
	ages := job.Server.MaxAge
	switch task := job.Task.(type) {
	case *checkdb.Task:
		return backup.MaxAge{Check: ages.Check}
	case *backup.Task:
		return map[chain.Type]backup.MaxAge{chain.Full: {Full: ages.Full}, chain.Diff: {Diff: ages.Diff}, chain.Log: {Log: ages.Log}}[task.Type]
	}
	return backup.MaxAge{}
}

// Overdue gives the reasons by server and database. It reads the record, and asks no server.
func Overdue(memory tasks.Memory, jobs []config.Job, now time.Time) (map[string]reasons, error) {
	places, err := recallByKey[place](memory, placeKind)
	if err != nil {
		return nil, err
	}
	duties, unmet := map[string][]duty{}, map[backup.MaxAge]bool{} // by @@SERVERNAME
	for _, job := range jobs {
		p, limit := places[keyOf(job)], limitOf(job)
		if age := time.Duration(max(limit.Full, limit.Diff, limit.Log, limit.Check)); age > 0 && p.Instance != "" {
			d := duty{job, limit, now.Sub(p.Succeeded) <= age}
			if duties[p.Instance] = append(duties[p.Instance], d); !d.met {
				unmet[limit] = true
			}
		}
	}
	overdue := map[string]reasons{}
	for limit := range unmet {
		ages, err := backup.AgesFromRecord(memory, "", limit, now)
		if err != nil {
			return nil, err
		}
		for _, age := range ages {
			if server, found := neglected(age, limit, duties[age.Server]); found && len(age.Overdue) > 0 {
				if overdue[server] == nil {
					overdue[server] = reasons{}
				}
				overdue[server][age.Database] = append(overdue[server][age.Database], age.Overdue...)
			}
		}
	}
	return overdue, nil
}

// neglected reports whether a database has duties under that limit, none of them met, and on which server.
func neglected(age backup.Age, limit backup.MaxAge, duties []duty) (server string, found bool) {
	facts, db := mssql.Server{Name: age.Server}, tasks.Database{Name: age.Database, Replicated: age.Group != "", Group: age.Group}
	for _, d := range duties {
		if d.limit != limit || !d.job.Databases.Includes(facts, db) || d.job.TaskFor(facts, db) == nil {
			continue
		}
		if d.met {
			return "", false
		}
		server, found = d.job.Server.Name, true
	}
	return server, found
}

// next returns the alarm that follows, and whether it is to be told.
func (a alarm) next(overdue reasons, now time.Time) (next alarm, news bool) {
	next, news = alarm{a.At, map[string]int{}}, now.Sub(a.At).Abs() >= day
	for db, why := range overdue {
		next.Limits[db], news = len(why), news || len(why) > a.Limits[db]
	}
	if news {
		next.At = now
	}
	return next, news
}

func overdueEvent(server string, overdue reasons) notify.Event {
	event := notify.Event{
		Kind: notify.BackupOverdue, Server: server,
		Summary: fmt.Sprintf("backups or checks are overdue on %s, for %d of its databases", server, len(overdue)),
	}
	for db, why := range overdue {
		slices.Sort(why)
		event.Details = append(event.Details, db+": "+strings.Join(why, "; "))
	}
	slices.Sort(event.Details)
	return event
}
