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

// tellOverdue notifies of the databases that are past their max_age: when one
// more is, and otherwise once a day. It reads the record, and asks no server.
func tellOverdue(h host, jobs []config.Job, log zerolog.Logger) error {
	places, err := recallByKey[place](h, placeKind)
	if err != nil {
		return err
	}
	covering := map[string][]config.Job{} // by @@SERVERNAME
	for _, job := range jobs {
		if instance := places[keyOf(job)].Instance; instance != "" {
			covering[instance] = append(covering[instance], job)
		}
	}
	now := h.Now()
	ages, err := backup.AgesFromRecord(h, "", backup.MaxAge{}, now)
	if err != nil {
		return err
	}
	overdue := map[string][]backup.Age{}
	for _, age := range ages {
		if age.Judge(limitsFor(age, covering[age.Server]), now); len(age.Overdue) > 0 {
			overdue[age.Server] = append(overdue[age.Server], age)
		}
	}
	told, err := recallByKey[alarm](h, alarmKind)
	if err != nil {
		return err
	}

	var facts []tasks.Fact
	var events []notify.Event
	for instance := range told {
		if overdue[instance] == nil {
			facts = append(facts, tasks.Fact{Kind: alarmKind, Key: instance})
		}
	}
	for instance, ages := range overdue {
		next, news := told[instance].next(ages, now)
		facts = append(facts, tasks.Fact{Kind: alarmKind, Key: instance, Value: tasks.Encode(next)})
		if news {
			event := overdueEvent(covering[instance][0].Server.Name, ages)
			log.Warn().Str("server", event.Server).Strs("databases", event.Details).Msg("backups are overdue")
			events = append(events, event)
		}
	}
	return h.Commit(facts, events)
}

// limitsFor keeps the limits on the kinds of work that some job should do for the database.
func limitsFor(age backup.Age, jobs []config.Job) (limits backup.MaxAge) {
	server := mssql.Server{Name: age.Server}
	db := tasks.Database{Name: age.Database, Replicated: age.Group != "", Group: age.Group}
	for _, job := range jobs {
		if !job.Databases.Includes(server, db) {
			continue
		}
		switch task := job.TaskFor(server, db).(type) {
		case *checkdb.Task:
			limits.Check = job.Server.MaxAge.Check
		case *backup.Task:
			switch task.Type {
			case chain.Full:
				limits.Full = job.Server.MaxAge.Full
			case chain.Diff:
				limits.Diff = job.Server.MaxAge.Diff
			case chain.Log:
				limits.Log = job.Server.MaxAge.Log
			}
		}
	}
	return limits
}

// next returns the alarm that follows, and whether it is to be told.
func (a alarm) next(overdue []backup.Age, now time.Time) (next alarm, news bool) {
	next = alarm{a.At, map[string]int{}}
	for _, age := range overdue {
		next.Limits[age.Database] = len(age.Overdue)
	}
	worse := slices.ContainsFunc(overdue, func(age backup.Age) bool { return len(age.Overdue) > a.Limits[age.Database] })
	if news = worse || now.Sub(a.At).Abs() >= day; news {
		next.At = now
	}
	return next, news
}

func overdueEvent(server string, overdue []backup.Age) notify.Event {
	event := notify.Event{
		Kind: notify.BackupOverdue, Server: server,
		Summary: fmt.Sprintf("backups or checks are overdue on %s, for %d of its databases", server, len(overdue)),
	}
	for _, age := range overdue {
		event.Details = append(event.Details, age.Database+": "+strings.Join(age.Overdue, "; "))
	}
	return event
}
