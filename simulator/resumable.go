package simulator

import (
	"cmp"
	"errors"
	"time"

	"github.com/maintd/maintd/simulator/alterindex"
	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tsql"
)

// rebuildResumably begins or resumes a rebuild. Whatever stops it leaves it paused.
func (a *alteration) rebuildResumably(index *estate.Index) error {
	s, id := a.server, index.ID
	if err := a.lockToBuild(); err != nil {
		return err
	}
	targets, err := a.targets()
	if err != nil {
		return err
	}
	index = targets[0]
	if index.Resumable == nil {
		index.Resumable = &estate.Resumable{Statement: a.statement.text, Partition: a.Partition, Started: s.now()}
	} else if a.Action == alterindex.Rebuild {
		defer a.notice(10645, "Warning: An existing resumable operation with the same options was identified for the same index. The existing operation will be resumed instead.")
	}
	op, what, began := index.Resumable, original(index.Resumable), s.now()
	work := a.building(what, index)
	work.MB *= 1 - op.Percent/100
	op.Running, op.MaxDOP = true, work.Cores()
	defer func() { op.Running, op.Paused, op.Worked = false, s.now(), op.Worked+s.now().Sub(began) }()

	if a.MaxDuration > 0 {
		limit := time.AfterFunc(s.clock.Real(60*float64(a.MaxDuration)), func() {
			a.interrupt(errors.Join(tsql.Errorf(3643, 16, "The operation elapsed time exceeded the maximum time specified for this operation. The execution has been stopped."), errSessionKilled))
		})
		defer limit.Stop()
	}
	if err := a.applyFault(a.table); err != nil {
		return err
	}
	progress, err := a.write(a.rebuilder(copyOf(what, 1-op.Percent/100, index)), work)
	op.Percent, a.percent = op.Percent+(100-op.Percent)*progress.Share(), nil
	if err == nil {
		err = a.lockToSwitch()
	}
	if err == nil {
		a.eachOf([]int{id}, func(_ int, index *estate.Index) { a.rebuilt(what, index) })
	}
	return err
}

// original is the statement that began a rebuild, whose options hold when it is resumed.
func original(op *estate.Resumable) *alterindex.Statement {
	c := tsql.NewCursor(op.Statement)
	c.Expect("ALTER")
	what := alterindex.Parse(c)
	if c.Err() != nil { // an estate need not give it
		what = &alterindex.Statement{Action: alterindex.Resume}
	}
	what.Partition = cmp.Or(op.Partition, what.Partition)
	return what
}

// builder is the request that runs the table's online rebuild, or nil.
func (s *Server) builder(t *table) *request {
	if q := s.locks[onlineBuild{t}]; q != nil && q.claims[0].mode == Exclusive {
		return q.claims[0].session.request
	}
	return nil
}

// stopRebuild is PAUSE and ABORT. Both kill the session that runs the rebuild.
func (a *alteration) stopRebuild(id int) error {
	if running := a.server.builder(a.table); running != nil && a.table.IndexByID(id).Resumable.Running {
		running.interrupt(errors.Join(tsql.Errorf(1219, 16, "Your session has been disconnected because of a high priority DDL operation."), errSessionKilled))
		if err := a.wait(onlineBuild{a.table}, &claim{mode: Shared}, -1); err != nil {
			return err
		}
	}
	if a.Action == alterindex.Pause {
		return nil
	}
	if err := a.lock(a.table, SchemaChange); err != nil {
		return err
	}
	a.eachOf([]int{id}, func(_ int, index *estate.Index) { index.Resumable = nil })
	return nil
}

// expirePaused discards the rebuilds that 2022 and Azure do not keep paused any longer.
func (s *Server) expirePaused(t *table) {
	kept := time.Duration(cmp.Or(t.db.PausedAbortMinutes, 1440)) * time.Minute
	for n := range t.Indexes {
		op := t.Indexes[n].Resumable
		if op != nil && op.Started.IsZero() { // an estate's was paused when the server started
			op.Started, op.Paused = s.started, cmp.Or(op.Paused, s.started)
		}
		if op != nil && !op.Running && s.year() >= 2022 && kept > 0 && s.now().Sub(op.Paused) >= kept {
			t.Indexes[n].Resumable = nil
		}
	}
}

func init() {
	type row struct {
		indexRow
		*estate.Resumable
		percent float64
	}
	databaseView("sys.index_resumable_operations", "", func(r *request, db *database, _ catalog.Call, emit func(row)) error {
		for _, t := range db.tables {
			r.server.expirePaused(t)
			eachIndex(t, func(index indexRow) {
				op := index.Resumable
				if op == nil || !t.visible() {
					return
				}
				percent := op.Percent
				if running := r.server.builder(t); op.Running && running != nil && running.percent != nil {
					percent += (100 - percent) * running.percent() / 100
				}
				emit(row{index, op, percent})
			})
		}
		return nil
	}, catalog.Columns[row]{
		"object_id":            func(r row) any { return r.table.id },
		"index_id":             func(r row) any { return r.ID },
		"name":                 func(r row) any { return r.Name },
		"sql_text":             func(r row) any { return r.Statement },
		"last_max_dop_used":    func(r row) any { return r.MaxDOP },
		"partition_number":     func(r row) any { return when(r.Partition > 0, r.Partition) },
		"state":                func(r row) any { return map[bool]int{true: 0, false: 1}[r.Running] },
		"state_desc":           func(r row) any { return map[bool]string{true: "RUNNING", false: "PAUSED"}[r.Running] },
		"start_time":           func(r row) any { return r.Started },
		"last_pause_time":      func(r row) any { return r.Paused },
		"total_execution_time": func(r row) any { return int(r.Worked.Minutes()) },
		"percent_complete":     func(r row) any { return r.percent },
		"page_count":           func(r row) any { return int64(float64(original(r.Resumable).Pages(r.Index)) * r.percent / 100) },
	})
}
