package simulator

import (
	"cmp"
	"slices"

	"github.com/maintd/maintd/simulator/alterindex"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/machine"
	"github.com/maintd/maintd/simulator/tsql"
)

func init() {
	statements["ALTER"] = func(c *tsql.Cursor) statement {
		if c.At("ALTER", "DATABASE") {
			return parseAlterDatabase(c)
		}
		c.Expect("ALTER")
		parsed := alterindex.Parse(c)
		st := statement{kind: Rebuild, command: "ALTER INDEX", run: func(r *request) error { return (&alteration{Statement: parsed, request: r}).run() }}
		switch {
		case parsed.OfTable:
			st.command = "ALTER TABLE"
		case parsed.Action == alterindex.Reorganize:
			st.kind, st.command = Reorganize, "DBCC"
		}
		return st
	}
}

// rollbackShare is the time that undoing a rebuild takes, against the time it has worked.
const rollbackShare = 0.1

// Resources that a rival operation does not wait for, but fails on.
type (
	// onlineBuild is held exclusively by an online rebuild, and shared by reorganizes.
	onlineBuild  struct{ *table }
	reorganizing struct {
		*table
		index, partition int
	}
)

// alteration is an ALTER INDEX at work.
type alteration struct {
	*alterindex.Statement
	*request
	table *table
}

func (a *alteration) run() error {
	db, err := a.open(a.Table.Database)
	if err != nil {
		return err
	}
	a.table = db.table(a.Table.Schema, a.Table.Object)
	a.begin(db.Name, a.table)
	// A resumable rebuild meets its fault once it has begun, so that it is left paused.
	if !a.Resumable() {
		if err := a.applyFault(a.table); err != nil {
			return err
		}
	}
	targets, err := a.targets()
	switch {
	case err != nil:
		return err
	case a.Resumable():
		return a.rebuildResumably(targets[0])
	case a.Action == alterindex.Rebuild:
		return a.rebuild()
	case a.Action == alterindex.Reorganize:
		return a.reorganize(targets)
	case a.Action == alterindex.Disable:
		return a.disable()
	}
	return a.stopRebuild(targets[0].ID)
}

// targets checks the statement against the table as it is now. Whoever has
// waited asks again.
func (a *alteration) targets() ([]*estate.Index, error) {
	s, t := a.server, a.table
	if err := a.stillThere(); err != nil {
		return nil, err
	}
	if err := s.writable(t.db); err != nil {
		return nil, err
	}
	s.expirePaused(t)
	targets, err := a.Targets(alterindex.Platform{Year: s.year(), Enterprise: s.enterprise()}, &t.db.Database, &t.Table)
	switch {
	case err != nil:
		return nil, err
	case a.Resumable() && a.transactions > 0:
		return nil, tsql.Errorf(574, 16, "RESUMABLE INDEX statement cannot be used inside a user transaction.")
	case a.LowPriority != nil && a.LowPriority.Then == "BLOCKERS" && !s.may("ALTER ANY CONNECTION"):
		return nil, tsql.Errorf(11423, 14, "User does not have permission to use the ABORT_AFTER_WAIT = BLOCKERS option.")
	case slices.ContainsFunc(targets, func(index *estate.Index) bool { return alterindex.NeedsSetOptions(&t.Table, index) }):
		err = a.checkOptions("ALTER INDEX")
	}
	return targets, cmp.Or(err, a.Obstacle(&t.Table, targets, a.statement.text))
}

func (a *alteration) stillThere() error {
	if a.table.alterable() {
		return nil
	}
	number := 1088
	if a.OfTable {
		number = 4902
	}
	return tsql.Errorf(number, 16, "Cannot find the object \"%s\" because it does not exist or you do not have permissions.", a.Table)
}

// eachOf visits those of the indexes that the table still has.
func (a *alteration) eachOf(ids []int, visit func(n int, index *estate.Index)) {
	for n, id := range ids {
		if index := a.table.IndexByID(id); index != nil {
			visit(n, index)
		}
	}
}

func idsOf(indexes []*estate.Index) (ids []int) {
	for _, index := range indexes {
		ids = append(ids, index.ID)
	}
	return ids
}

func (a *alteration) rebuild() error {
	if err := a.lockToBuild(); err != nil {
		return err
	}
	targets, err := a.targets()
	if err != nil {
		return err
	}
	ids, pieces := idsOf(targets), make([]machine.Work, len(targets))
	for n, index := range targets {
		pieces[n] = a.building(a.Statement, index)
	}
	a.markCopying(ids, a.Online())
	defer a.markCopying(ids, false)
	w := a.rebuilder(copyOf(a.Statement, 1, targets...))
	progress, err := a.write(w, pieces...)
	if err == nil {
		release := a.table.db.space.takenBy(w) // both copies stay until the switch
		err = a.lockToSwitch()
		release()
	}
	if err != nil {
		a.rollBack(rollbackShare * progress.Done)
		return err
	}
	a.eachOf(ids, func(_ int, index *estate.Index) { a.rebuilt(a.Statement, index) })
	return nil
}

func (a *alteration) markCopying(ids []int, copying bool) {
	a.eachOf(ids, func(_ int, index *estate.Index) {
		for _, part := range a.Parts(index) {
			part.Copying = copying
		}
	})
}

func (a *alteration) building(what *alterindex.Statement, index *estate.Index) machine.Work {
	s := a.server
	work := machine.Work{MB: machine.Megabytes(what.Pages(index)), Rate: s.options.Rates.OfflineRebuild, Traffic: 2}
	if a.Online() {
		work.Rate = s.options.Rates.OnlineRebuild
	}
	if s.enterprise() && index.Kind != estate.XML && index.Kind != estate.Spatial {
		work.MaxDOP = s.maxDOP(a.table.db, cmp.Or(a.MaxDOP, what.MaxDOP))
	}
	return work
}

func (a *alteration) rebuilt(what *alterindex.Statement, index *estate.Index) {
	what.Rebuilt(&a.table.Table, index, a.server.now())
	if statistic, percent := what.Refreshes(&a.table.Table, index); statistic != nil {
		a.server.refresh(a.table, statistic, percent, nil)
	}
}

// lockToBuild takes Sch-M for an offline rebuild. An online one needs S for a moment, and keeps IS.
func (a *alteration) lockToBuild() error {
	if !a.Online() {
		return a.lock(a.table, SchemaChange)
	}
	if a.wait(onlineBuild{a.table}, &claim{mode: Exclusive}, 0) != nil {
		return tsql.Errorf(1912, 16, "Could not proceed with index DDL operation on table '%s' because it conflicts with another concurrent operation that is already in progress on the object.", a.table.FullName())
	}
	if err := a.lockPolitely(Shared); err != nil {
		return err
	}
	defer a.server.withdraw(a.table, func(c *claim) bool { return c.session == a.session && c.mode == Shared })
	return a.lock(a.table, IntentShared)
}

// lockToSwitch takes the Sch-M with which a rebuild ends.
func (a *alteration) lockToSwitch() error {
	if err := a.lockPolitely(SchemaChange); err != nil {
		return err
	}
	return a.stillThere()
}

// lockPolitely obeys WAIT_AT_LOW_PRIORITY, which a shorter lock timeout cuts short.
func (a *alteration) lockPolitely(mode LockMode) error {
	if a.LowPriority == nil {
		return a.lock(a.table, mode)
	}
	patience, timeout := a.server.clock.Real(60*float64(a.LowPriority.Minutes)), a.lockPatience()
	cutShort := timeout >= 0 && timeout < patience
	if cutShort {
		patience = timeout
	}
	err := a.wait(a.table, &claim{mode: mode, polite: true}, patience)
	if err == nil || a.ctx.Err() != nil || cutShort || a.LowPriority.Then == "SELF" {
		return err
	}
	if q := a.server.locks[a.table]; q != nil && a.LowPriority.Then == "BLOCKERS" {
		for _, c := range slices.Clone(q.claims) {
			if c.held && c.session != a.session && !c.mode.allows(mode) {
				c.session.terminate()
			}
		}
	}
	return a.lock(a.table, mode)
}

// reorganize keeps what it has done when it is stopped.
func (a *alteration) reorganize(targets []*estate.Index) error {
	ids, pieces := idsOf(targets), make([]machine.Work, len(targets))
	if a.wait(onlineBuild{a.table}, &claim{mode: Shared}, 0) != nil {
		return tsql.Errorf(2551, 16, "The indexes on table \"%s\" cannot be reorganized because there is already an online index build or rebuild in progress on the table.", a.table.Name)
	}
	for n, index := range targets {
		pieces[n] = machine.Work{MB: machine.Megabytes(a.Pages(index)), Rate: a.server.options.Rates.Reorganize, Traffic: 2}
		for i := range a.Parts(index) {
			if a.wait(reorganizing{a.table, index.ID, max(a.Partition, 1) + i}, &claim{mode: Exclusive}, 0) != nil {
				return tsql.Errorf(2550, 16, "The index \"%s\" on table \"%s\" cannot be reorganized because it is being reorganized by another process.", index.Name, a.table.Name)
			}
		}
	}
	if err := a.lock(a.table, IntentExclusive); err != nil {
		return err
	}
	if _, err := a.targets(); err != nil {
		return err
	}
	progress, err := a.write(a.reorganizer(targets), pieces...)
	a.eachOf(ids, func(n int, index *estate.Index) {
		share := 1.0
		if err != nil {
			share = min(1, max(0, progress.Done/pieces[n].Seconds()))
		}
		progress.Done -= pieces[n].Seconds()
		a.Reorganized(index, share)
	})
	return err
}

// disable takes a table's other indexes along with its clustered one.
func (a *alteration) disable() error {
	if err := a.lock(a.table, SchemaChange); err != nil {
		return err
	}
	targets, err := a.targets()
	for _, target := range targets {
		for n := range a.table.Indexes {
			if index := &a.table.Indexes[n]; err == nil && (index == target || target.HoldsRows()) {
				index.Disabled = true
			}
		}
	}
	return err
}
