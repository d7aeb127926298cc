package simulator

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/machine"
	"github.com/maintd/maintd/simulator/tsql"
)

func init() { statements["UPDATE"] = parseUpdateStatistics }

type statisticsUpdate struct {
	table      tsql.ObjectName
	names      []string
	with       map[string]bool
	percent    float64
	rows       int64
	partitions []int
	persist    bool
	maxDOP     int
}

func parseUpdateStatistics(c *tsql.Cursor) statement {
	if c.Expect("UPDATE"); !c.Accept("STATISTICS") {
		return parseUpdateRows(c)
	}
	u := &statisticsUpdate{table: c.ObjectName()}
	if c.Accept("(") {
		c.List(func() { u.names = append(u.names, c.Name()) })
		c.Expect(")")
	} else if c.Peek().IsName() {
		u.names = []string{c.Name()}
	}
	if c.Accept("WITH") {
		u.with = c.Options("UPDATE STATISTICS", func(name string) bool { return u.parseOption(c, name) })
	}
	count := func(names ...string) int {
		return len(slices.DeleteFunc(names, func(name string) bool { return !u.with[name] }))
	}
	switch {
	case count("FULLSCAN", "SAMPLE", "RESAMPLE") > 1, count("ALL", "COLUMNS", "INDEX") > 1,
		u.with["PERSIST_SAMPLE_PERCENT"] && count("FULLSCAN", "SAMPLE") == 0:
		c.Fail(tsql.Errorf(1052, 15, "Conflicting UPDATE STATISTICS options."))
	}
	return statement{kind: UpdateStatistics, command: "UPDATE STATISTICS", run: u.run}
}

func (u *statisticsUpdate) parseOption(c *tsql.Cursor, name string) bool {
	switch name {
	case "FULLSCAN":
		u.percent = 100
	case "SAMPLE":
		n, _ := strconv.ParseFloat(c.Take(tsql.Number), 64)
		if c.OneOf("PERCENT", "ROWS") == "ROWS" {
			u.rows = int64(n)
		} else if u.percent = n; n > 100 {
			c.Fail(tsql.Errorf(1031, 15, "Percent values must be between 0 and 100."))
		}
	case "RESAMPLE":
		if c.Accept("ON", "PARTITIONS", "(") {
			c.List(func() {
				first := c.Int()
				last := first
				if c.Accept("TO") {
					last = min(c.Int(), 15000)
				}
				for n := first; n <= last; n++ {
					u.partitions = append(u.partitions, int(n))
				}
			})
			c.Expect(")")
		}
	case "PERSIST_SAMPLE_PERCENT":
		u.persist = c.OnOff()
	case "MAXDOP":
		c.Expect("=")
		if u.maxDOP = int(c.Int()); u.maxDOP < 0 || u.maxDOP > 32767 {
			c.Fail(tsql.Errorf(304, 16, "'%d' is out of range for index/statistics option 'maxdop'.", u.maxDOP))
		}
	default:
		return slices.Contains([]string{"ALL", "COLUMNS", "INDEX", "NORECOMPUTE"}, name)
	}
	return true
}

// statisticsLock is a table's UPDSTATS subresource, for which a second update waits.
type statisticsLock struct{ *table }

func (u *statisticsUpdate) run(r *request) error {
	s := r.server
	db, t, err := r.enterTable(u.table)
	if err == nil {
		err = u.allowed(r, db, t)
	}
	if err == nil {
		err = r.lock(t, SchemaStability)
	}
	if err == nil {
		err = r.lock(statisticsLock{t}, Exclusive)
	}
	if err != nil {
		return err
	}
	ids, err := u.choose(t)
	if err != nil {
		return err
	}
	pieces, shares := make([]machine.Work, len(ids)), make([]float64, len(ids))
	for i, id := range ids {
		pieces[i], shares[i] = u.scan(s, t, t.statistic(id))
	}
	progress, err := r.work(false, pieces...)
	// Each statistic is committed by itself, so a cancel keeps those already done.
	for i, id := range ids {
		if progress.Done -= pieces[i].Seconds(); err == nil || progress.Done >= 0 {
			u.apply(s, t, t.statistic(id), shares[i])
		}
	}
	return err
}

func (u *statisticsUpdate) allowed(r *request, db *database, t *table) error {
	s := r.server
	unknown := func(option string) error {
		return tsql.Errorf(155, 15, "'%s' is not a recognized UPDATE STATISTICS option.", option)
	}
	switch {
	case u.with["MAXDOP"] && !s.since(5026, 3015):
		return unknown("MAXDOP")
	case u.with["PERSIST_SAMPLE_PERCENT"] && !s.since(4446, 3006):
		return unknown("PERSIST_SAMPLE_PERCENT")
	case t == nil || db.tableIDs[t.id] != t:
		return tsql.Errorf(2706, 11, "Table '%s' does not exist.", u.table.Object)
	case !t.alterable():
		return tsql.Errorf(1088, 16, "Cannot find the object \"%s\" because it does not exist or you do not have permissions.", u.table.Object)
	case t.External:
		return tsql.Errorf(46519, 16, "UPDATE STATISTICS is not supported on an external table.")
	case t.Base().Disabled:
		return tsql.Errorf(1974, 16, "Cannot perform the specified operation on table '%s' because its clustered index '%s' is disabled.", t.FullName(), t.Base().Name)
	case s.writable(db) != nil:
		return s.writable(db)
	case t.View || slices.ContainsFunc(t.Indexes, func(i estate.Index) bool { return i.Filtered || i.Key == estate.Computed }):
		return r.checkOptions("UPDATE STATISTICS")
	}
	return nil
}

func (t *table) statistic(id int) *estate.Statistic {
	if i := slices.IndexFunc(t.Statistics, func(s estate.Statistic) bool { return s.ID == id }); i >= 0 {
		return &t.Statistics[i]
	}
	return nil
}

// choose returns the ids of the statistics to update.
func (u *statisticsUpdate) choose(t *table) (ids []int, err error) {
	for _, name := range u.names {
		i := slices.IndexFunc(t.Statistics, func(s estate.Statistic) bool { return t.db.Fold(s.Name) == t.db.Fold(name) })
		if i < 0 {
			return nil, tsql.Errorf(2767, 15, "Could not locate statistics '%s' in the system catalogs.", name)
		}
		if stat := &t.Statistics[i]; !stat.OnColumn && t.Source(stat).IsColumnstore() {
			return nil, tsql.Errorf(35337, 16, "UPDATE STATISTICS failed because statistics cannot be updated on a columnstore index.")
		}
		ids = append(ids, t.Statistics[i].ID)
	}
	for _, stat := range t.Statistics {
		if len(u.names) == 0 && (stat.OnColumn && !u.with["INDEX"] || !stat.OnColumn && !u.with["COLUMNS"] && !t.Source(&stat).IsColumnstore()) {
			ids = append(ids, stat.ID)
		}
	}
	for _, id := range ids {
		if err := u.readable(t, t.statistic(id)); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

func (u *statisticsUpdate) readable(t *table, stat *estate.Statistic) error {
	switch {
	case len(u.partitions) == 0:
	case stat.ByPartition == nil:
		return tsql.Errorf(9111, 16, "UPDATE STATISTICS ON PARTITIONS syntax is not supported for non-incremental statistics.")
	case slices.Min(u.partitions) < 1 || slices.Max(u.partitions) > len(stat.ByPartition):
		return tsql.Errorf(9109, 16, "Cannot update statistics '%s': a partition number does not exist.", stat.Name)
	}
	for _, part := range t.Source(stat).Parts() {
		if t.db.Filegroup(part.Filegroup).Offline {
			return tsql.Errorf(667, 16, "The index \"%s\" for table \"%s\" resides on a filegroup that cannot be accessed because it is offline, is being restored, or is defunct.", t.Source(stat).Name, t.FullName())
		}
	}
	return nil
}

// scan is the work on one statistic, and the percentage that it samples.
func (u *statisticsUpdate) scan(s *Server, t *table, stat *estate.Statistic) (machine.Work, float64) {
	source := t.Source(stat)
	pages := source.TotalPages()
	if len(u.partitions) > 0 {
		pages = 0
		for _, n := range u.partitions {
			pages += source.Parts()[n-1].Pages
		}
	}
	percent := u.percent
	switch {
	case u.rows > 0:
		percent = min(100, 100*float64(u.rows)/float64(max(t.Rows, 1)))
	case u.with["RESAMPLE"]:
		percent = stat.SampledPercent
	case !u.with["SAMPLE"]:
		percent = cmp.Or(percent, stat.PersistedSample)
	}
	rates := s.options.Rates
	full := machine.Work{MB: machine.Megabytes(pages), Rate: rates.FullScan, Traffic: 1}
	if percent == 100 {
		full.MaxDOP = s.maxDOP(t.db, u.maxDOP)
		return full, percent
	}
	if percent == 0 && !u.with["SAMPLE"] {
		percent = 100 * float64(machine.DefaultSample(pages, t.Rows)) / float64(max(pages, 1))
	}
	if sampled := (machine.Work{MB: full.MB * percent / 100, Rate: rates.SampledScan, Traffic: 1}); sampled.Seconds() < full.Seconds() {
		return sampled, percent
	}
	return full, percent
}

func (u *statisticsUpdate) apply(s *Server, t *table, stat *estate.Statistic, percent float64) {
	if stat == nil {
		return
	}
	s.refresh(t, stat, percent, u.partitions)
	stat.NoRecompute = u.with["NORECOMPUTE"]
	if u.with["PERSIST_SAMPLE_PERCENT"] {
		if stat.PersistedSample = 0; u.persist {
			stat.PersistedSample = percent
		}
	}
}

// refresh makes a statistic current: in some partitions or, with none given, whole.
func (s *Server) refresh(t *table, stat *estate.Statistic, percent float64, partitions []int) {
	stat.Modified = 0
	for i := range stat.ByPartition {
		if len(partitions) == 0 || slices.Contains(partitions, i+1) {
			stat.ByPartition[i] = 0
		}
		stat.Modified += stat.ByPartition[i]
	}
	stat.Rows, stat.SampledPercent, stat.Updated = t.Rows, percent, s.now()
	stat.Updates++
}
