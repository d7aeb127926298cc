package backup

import (
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/state/statetest"
	"github.com/maintd/maintd/tasks"
)

// throughFormat1 has Shop's records written as facts of state format 1, and migrated.
// editLatest, unless it is nil, changes the repeat that each of the latest had.
func (l *lab) throughFormat1(editLatest func(*recovery.Record)) {
	l.t.Helper()
	in := l.Input("Shop")
	var facts []tasks.Fact
	for _, r := range l.kept() {
		facts = append(facts, in.Fact("backup-file", r.Tag, tasks.Encode(r)))
	}
	for _, r := range l.latest() {
		if editLatest != nil {
			editLatest(&r)
		}
		facts = append(facts, in.Fact("backup-latest", string(r.Type), tasks.Encode(r)))
	}
	dir := statetest.Format1(l.t, facts...)
	l.Base.Backups = recovery.NewCatalog(statetest.Open(l.t, dir))
}
