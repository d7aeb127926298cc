package restore

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
)

const recordNote = "The files were not checked. " +
	"The record knows neither backups that others took, nor a restore after its last backup."

// FromRecord writes a restore script from maintd's own record, for when
// the server is gone. server is an instance, and may be empty if only one
// server or availability group has a database of that name. If the backups do
// not suffice, the error is a *GapError.
func FromRecord(catalog recovery.Catalog, server string, r Request) (Script, error) {
	anywhere := recovery.Key{Database: r.Database}
	records, err := catalog.Kept(anywhere)
	if err != nil {
		return Script{}, err
	}
	records = slices.DeleteFunc(records, func(r recovery.Record) bool { return r.Disowned })
	records, err = ofServer(records, server, r.Database)
	if err != nil {
		return Script{}, err
	}
	w := &scripter{Request: r, source: "record", notes: []string{recordNote}}
	unconverted, err := catalog.Unconverted(anywhere)
	if err != nil {
		return Script{}, err
	}
	w.noteUnconverted(unconverted)
	var backups []*backup
	var unlisted []string
	servers := map[string]bool{}
	for i, written := range records {
		if err := refuseListenersName(r, written.Group); err != nil {
			return Script{}, err
		}
		servers[written.Instance] = true
		switch {
		case written.ID != "":
			confirmZone(&records[i])
			backups = append(backups, backupOf(&records[i]))
		case written.Unusable == "":
			unlisted = append(unlisted, written.AllPaths()...)
		}
	}
	attempts, err := catalog.Attempts(anywhere)
	if err != nil {
		return Script{}, err
	}
	for _, a := range attempts {
		if servers[a.Instance] && a.Unusable == "" {
			unlisted = append(unlisted, a.AllPaths()...)
		}
	}
	groupOnRecord(backups, r.To).place(backups, r.To)
	chosen, err := w.choose(backups, chain.Fork{}, nil)
	if len(unlisted) > 0 {
		hint := "RESTORE HEADERONLY tells whether these files, of which maintd knows only the names, hold more: " +
			strings.Join(unlisted, ", ")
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
func ofServer(records []recovery.Record, server, database string) ([]recovery.Record, error) {
	servers := map[string]bool{}
	for _, r := range records {
		servers[r.Instance] = true
	}
	names := slices.Sorted(maps.Keys(servers))
	if len(names) == 0 || server != "" && !containsFold(names, server) {
		const problem = "maintd has no record of a backup of %s there; check the spelling and letter case, and --state"
		return nil, fmt.Errorf(problem, sqlserver.Name(database))
	}
	subject := server
	if subject == "" {
		subject = names[0]
	}
	type member struct{ group, family string }
	groups := map[member]bool{}
	for _, r := range records {
		if strings.EqualFold(r.Instance, subject) && r.Group != "" {
			groups[member{r.Group, r.Family}] = true
		}
	}
	holders := map[string]bool{}
	for _, r := range records {
		if strings.EqualFold(r.Instance, subject) || groups[member{r.Group, r.Family}] {
			holders[r.Instance] = true
		}
	}
	if server == "" && len(holders) < len(names) {
		const problem = "%s each have a database %s; choose one with --server"
		return nil, fmt.Errorf(problem, strings.Join(names, " and "), sqlserver.Name(database))
	}
	return slices.DeleteFunc(records, func(r recovery.Record) bool { return !holders[r.Instance] }), nil
}
