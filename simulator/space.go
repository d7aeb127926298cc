package simulator

import (
	"cmp"
	"context"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/simulator/alterindex"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/machine"
	"github.com/maintd/maintd/simulator/tsql"
)

const (
	largestLogMB = 2 << 20
	plentyMB     = 1 << 30
	// minimalLogShare is what a minimally logged rebuild still logs: its allocations.
	minimalLogShare = 0.01
)

// spaceUse is what index work has done to a database's files.
type spaceUse struct {
	writers []*writer
	// loggedMB has not been truncated yet. logGrowthMB is how far the log has grown for it.
	loggedMB, logGrowthMB float64
	// logStart is the log's when it was last looked at. A log backup moves it.
	logStart *big.Int
	// largest holds each data file's size in pages: only a shrink makes a file smaller.
	largest map[int]int64
	// grownPages is what the data files have taken from their volume for the copies of rebuilds.
	grownPages int64
}

// writer is a rebuild or a reorganize, which takes its space as it goes.
type writer struct {
	logMB float64
	// copyMB is by filegroup.
	copyMB map[string]float64
	// pins is set for one transaction, which keeps the log from being truncated.
	pins bool

	job   *machine.Job
	share float64 // of the work, that has been counted
	// logGrowthMB and grownPages are the database's when it last looked for room.
	logGrowthMB float64
	grownPages  int64
}

// takenBy counts a writer's space until it is released.
func (use *spaceUse) takenBy(w *writer) (release func()) {
	use.writers = append(use.writers, w)
	return func() { use.writers = slices.DeleteFunc(use.writers, func(other *writer) bool { return other == w }) }
}

func (db *database) logSizeMB() float64 { return float64(db.LogMB) + db.space.logGrowthMB }

func (db *database) logLimitMB() float64 {
	return float64(max(db.LogMB, cmp.Or(db.LogMaxMB, largestLogMB)))
}

// logUsedMB brings the log up to date with its writers and its backups.
func (db *database) logUsedMB() float64 {
	use, pinned := &db.space, false
	for _, w := range use.writers {
		share := w.job.Progress().Share()
		use.loggedMB += w.logMB * (share - w.share)
		w.share = share
		pinned = pinned || w.pins
	}
	// Without a chain of log backups, a checkpoint truncates the log.
	if !pinned && (db.log.start == nil || db.log.start != use.logStart) {
		use.loggedMB = 0
	}
	use.logStart = db.log.start
	used := min(float64(db.LogMB)*db.LogUsedPercent/100+use.loggedMB, db.logLimitMB())
	use.logGrowthMB = max(use.logGrowthMB, used-float64(db.LogMB))
	return used
}

// usedPages is what a file holds, with the second copies of the rebuilds that run or are paused.
func (f databaseFile) usedPages() int64 {
	if f.isLog() {
		return int64(f.db.logUsedMB() * pagesPerMB)
	}
	return f.pages() + f.copiedPages()
}

func (f databaseFile) copiedPages() int64 {
	var mb float64
	for _, w := range f.db.space.writers {
		mb += w.copyMB[f.filegroup.Name] * w.job.Progress().Share()
	}
	for _, t := range f.db.tables {
		eachIndex(t, func(i indexRow) {
			if op := i.Resumable; op != nil {
				mb += copyOf(original(op), op.Percent/100, i.Index)[f.filegroup.Name]
			}
		})
	}
	return int64(mb * pagesPerMB)
}

// copyOf is a share of what a statement rebuilds, in MB by filegroup.
func copyOf(what *alterindex.Statement, share float64, indexes ...*estate.Index) map[string]float64 {
	mb := map[string]float64{}
	for _, index := range indexes {
		for _, part := range what.Parts(index) {
			mb[part.Filegroup] += share * machine.Megabytes(part.Pages)
		}
	}
	return mb
}

// size is a file's with its free space, in pages. A file grows for what it must hold, and stays that large.
func (f databaseFile) size() int64 {
	if f.isLog() {
		f.db.logUsedMB()
		return int64(f.db.logSizeMB() * pagesPerMB)
	}
	use := &f.db.space
	if use.largest == nil {
		use.largest = map[int]int64{}
	}
	pages := f.pages()
	before := max(use.largest[f.id], pages)
	use.largest[f.id] = max(before, pages+f.copiedPages())
	use.grownPages += use.largest[f.id] - before
	return use.largest[f.id]
}

// onLogVolume reports whether a file is on the volume that the logs have to themselves.
func (f databaseFile) onLogVolume() bool { return f.isLog() && f.server.spec.LogFreeMB > 0 }

// volumeFreeMB is negative when more is asked of the file's volume than it has.
func (f databaseFile) volumeFreeMB() float64 {
	s := f.server
	free := float64(s.spec.FreeMB)
	if f.onLogVolume() {
		free = float64(s.spec.LogFreeMB)
	}
	if free == 0 {
		return plentyMB
	}
	for _, db := range s.databases {
		for _, each := range s.files(db) {
			each.size() // brings its growth up to date
		}
		if !f.onLogVolume() {
			free -= machine.Megabytes(db.space.grownPages)
		}
		if f.onLogVolume() || s.spec.LogFreeMB == 0 {
			free -= db.space.logGrowthMB
		}
	}
	return free
}

// overMaxSize reports whether the first data file holds more than it may. Azure SQL Database has no other filegroup.
func (s *Server) overMaxSize(db *database) bool {
	return db.MaxSizeMB > 0 && s.files(db)[0].usedPages() > db.MaxSizeMB*pagesPerMB
}

func init() {
	// It needs no permission.
	function("FILEPROPERTY", "int", 2, 2, func(r *request, args []any) any {
		for _, f := range r.server.files(r.db) {
			if f.logicalName() == textArg(args, 0) && strings.EqualFold(textArg(args, 1), "SpaceUsed") {
				return when(!f.filegroup.Offline, min(f.usedPages(), 1<<31-1))
			}
		}
		return nil
	})
	databaseProperties["maxsizeinbytes"] = func(s *Server, db *database) any {
		return when(s.spec.Edition == estate.AzureDatabase, cmp.Or(db.MaxSizeMB<<20, -1))
	}
}

// Shrink gives a database's free space back, which fragments every index and writes to none.
func (s *Server) Shrink(database string) {
	s.locked(func() {
		db := s.mustDatabase(database)
		db.space.largest, db.space.grownPages = nil, 0
		for _, t := range db.tables {
			eachPartition(t, func(i indexRow) { i.part.Fragmentation = 99 })
		}
	})
}

// reorganizer logs only the pages that it moves: two for each one out of order, or all of a columnstore.
func (a *alteration) reorganizer(targets []*estate.Index) *writer {
	w := &writer{}
	for _, index := range targets {
		for _, part := range a.Parts(index) {
			moved := part.Fragmentation / 50
			if index.IsColumnstore() {
				moved = 1
			}
			w.logMB += moved * machine.Megabytes(part.Pages)
		}
	}
	return w
}

// rebuilder writes a second copy. Only an offline rebuild can be minimally logged.
func (a *alteration) rebuilder(copyMB map[string]float64) *writer {
	w := &writer{copyMB: copyMB, pins: !a.Resumable()}
	w.logMB = w.totalCopyMB()
	if !a.Online() && !a.OfTable && a.table.db.Recovery != estate.Full {
		w.logMB *= minimalLogShare
	}
	return w
}

func (w *writer) totalCopyMB() (mb float64) {
	for _, each := range w.copyMB {
		mb += each
	}
	return mb
}

// write is work that fails when the log or the volume is full.
func (a *alteration) write(w *writer, pieces ...machine.Work) (machine.Progress, error) {
	s, db := a.server, a.table.db
	for i, piece := range pieces { // in place: callers weigh the progress against them
		pieces[i] = s.options.Noise.Disturb(piece)
	}
	db.logUsedMB()
	w.logGrowthMB, w.grownPages = db.space.logGrowthMB, db.space.grownPages
	w.job = s.machine.Start(pieces...)
	defer db.space.takenBy(w)()
	if !w.pins {
		a.percent = func() float64 { return 100 * w.job.Progress().Share() }
	}

	// It looks whenever it may have written a hundredth of the smallest limit.
	sliceMB := db.logLimitMB() / 100
	for _, limit := range []int64{s.spec.FreeMB, s.spec.LogFreeMB, db.MaxSizeMB} {
		sliceMB = min(sliceMB, float64(cmp.Or(limit, plentyMB))/100)
	}
	pause := s.clock.Real(w.job.Progress().Total * sliceMB / max(w.logMB, w.totalCopyMB(), 1))
	for {
		var stopped error
		var finished bool
		a.unlocked(func() {
			select {
			case <-w.job.Finished():
				finished = true
			case <-a.ctx.Done():
				stopped = context.Cause(a.ctx)
			case <-time.After(pause):
			}
		})
		if err := cmp.Or(stopped, a.outOfSpace(w)); err != nil || finished {
			w.job.Stop()
			return w.job.Progress(), err
		}
	}
}

// outOfSpace fails a writer whose file has had to grow beyond its limit or its volume.
func (a *alteration) outOfSpace(w *writer) error {
	db := a.table.db
	files := a.server.files(db)
	used, dataFull, logFull := db.logUsedMB(), files[0].volumeFreeMB() < 0, files[logFileID-1].volumeFreeMB() < 0
	dataGrew, logGrew := db.space.grownPages > w.grownPages, db.space.logGrowthMB > w.logGrowthMB
	w.logGrowthMB, w.grownPages = db.space.logGrowthMB, db.space.grownPages
	switch {
	case used >= db.logLimitMB(), logFull && logGrew:
		return tsql.Errorf(9002, 17, "The transaction log for database '%s' is full.", db.Name)
	case len(w.copyMB) == 0:
	case a.server.overMaxSize(db) && a.server.spec.Edition == estate.AzureDatabase:
		return tsql.Errorf(40544, 17, "The database '%s' has reached its size quota.", db.Name)
	case a.server.overMaxSize(db), dataFull && dataGrew:
		const text = "Could not allocate space for object '%s' in database '%s' because the filegroup is full."
		return tsql.Errorf(1105, 17, text, a.table.FullName(), db.Name)
	}
	return nil
}
