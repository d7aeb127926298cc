package daemon

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/tasks"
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
	overdue, err := overdueByServer(h, jobs, now)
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
		next, send := told[server].next(databases, now)
		facts = append(facts, tasks.Fact{Kind: alarmKind, Key: server, Value: tasks.Encode(next)})
		if send {
			event := overdueEvent(server, databases)
			log.Warn().Str("server", event.Server).Strs("databases", event.Details).Msg("backups are overdue")
			events = append(events, event)
		}
	}
	return h.Commit(facts, events)
}

// overdueByServer goes by the config's names.
func overdueByServer(record Record, jobs []config.Job, now time.Time) (map[string]reasons, error) {
	ages, err := Ages(record, jobs, now)
	overdue := map[string]reasons{}
	for _, age := range ages {
		if len(age.Overdue) == 0 {
			continue
		}
		if overdue[age.ServerName] == nil {
			overdue[age.ServerName] = reasons{}
		}
		overdue[age.ServerName][age.Database] = age.Overdue
	}
	return overdue, err
}

// next returns the alarm that follows, and whether it is to be sent.
func (a alarm) next(overdue reasons, now time.Time) (next alarm, send bool) {
	next = alarm{At: a.At, Limits: map[string]int{}}
	send = now.Sub(a.At).Abs() >= day
	for db, why := range overdue {
		next.Limits[db] = len(why)
		if len(why) > a.Limits[db] {
			send = true
		}
	}
	if send {
		next.At = now
	}
	return next, send
}

func overdueEvent(server string, overdue reasons) notify.Event {
	event := notify.Event{
		Kind: notify.BackupOverdue, Server: server,
		Summary: fmt.Sprintf("backups or checks are overdue on %s, for %d of its databases", server, len(overdue)),
	}
	for db, why := range overdue {
		event.Details = append(event.Details, db+": "+strings.Join(why, "; "))
	}
	slices.Sort(event.Details)
	return event
}
