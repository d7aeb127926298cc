package backup

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

const recordNote = "The files were not checked. The record knows neither backups that others took, nor a restore after its last backup."

// ScriptFromRecord writes a restore script from maintd's own record, for when
// the server is gone. server is an instance, and may be empty if only one
// server or availability group has a database of that name. If the backups do
// not suffice, the error is a *GapError.
func ScriptFromRecord(memory tasks.Memory, server string, r Restore) (Script, error) {
	records, err := recallRecords(memory, "", r.Database, fileFact)
	if err != nil {
		return Script{}, err
	}
	records = slices.DeleteFunc(records, func(r record) bool { return r.Disowned })
	if records, err = ofServer(records, server, r.Database); err != nil {
		return Script{}, err
	}
	w := &scripter{Restore: r, source: "record", notes: []string{recordNote}}
	var backups []*backup
	var unlisted []string
	servers := map[string]bool{}
	for i, written := range records {
		if err := refuseListenersName(r, written.Group); err != nil {
			return Script{}, err
		}
		servers[written.server] = true
		switch {
		case written.ID != "":
			records[i].confirmZone()
			backups = append(backups, records[i].forScript())
		case written.Unusable == "":
			unlisted = append(unlisted, written.paths()...)
		}
	}
	attempts, err := recallRecords(memory, "", r.Database, attemptFact)
	if err != nil {
		return Script{}, err
	}
	for _, a := range attempts {
		if servers[a.server] && a.Unusable == "" {
			unlisted = append(unlisted, a.paths()...)
		}
	}
	groupOnRecord(backups, r.To).place(backups, r.To)
	chosen, err := w.choose(backups, chain.Fork{}, nil)
	if len(unlisted) > 0 {
		hint := "RESTORE HEADERONLY tells whether these files, of which maintd knows only the names, hold more: " + strings.Join(unlisted, ", ")
		w.notes = append(w.notes, hint)
		if err != nil {
			err = fmt.Errorf("%w; %s", err, hint)
		}
	}
	if err != nil {
		return Script{}, err
	}
	return w.write(chosen), nil
}

// ofServer keeps the records of one server, and of its availability group's other replicas.
func ofServer(records []record, server, database string) ([]record, error) {
	servers := map[string]bool{}
	for _, r := range records {
		servers[r.server] = true
	}
	names := slices.Sorted(maps.Keys(servers))
	if len(names) == 0 || server != "" && !containsFold(names, server) {
		return nil, fmt.Errorf("maintd has no record of a backup of %s there; check the spelling and letter case, and --state", sqlserver.Name(database))
	}
	subject := server
	if subject == "" {
		subject = names[0]
	}
	type member struct{ group, family string }
	groups := map[member]bool{}
	for _, r := range records {
		if strings.EqualFold(r.server, subject) && r.Group != "" {
			groups[member{r.Group, r.Family}] = true
		}
	}
	holders := map[string]bool{}
	for _, r := range records {
		if strings.EqualFold(r.server, subject) || groups[member{r.Group, r.Family}] {
			holders[r.server] = true
		}
	}
	if server == "" && len(holders) < len(names) {
		return nil, fmt.Errorf("%s each have a database %s; choose one with --server", strings.Join(names, " and "), sqlserver.Name(database))
	}
	return slices.DeleteFunc(records, func(r record) bool { return !holders[r.server] }), nil
}
