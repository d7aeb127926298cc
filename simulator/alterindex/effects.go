package alterindex

import (
	"cmp"
	"slices"
	"time"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/machine"
)

const fullRowGroup = 1 << 20

// Parts returns the partitions of the index that the statement acts on.
func (s *Statement) Parts(index *estate.Index) []*estate.Storage {
	parts := index.Parts()
	if s.Partition == 0 {
		return parts
	}
	return parts[min(s.Partition-1, len(parts)):min(s.Partition, len(parts))]
}

// Pages is the size of those partitions.
func (s *Statement) Pages(index *estate.Index) (pages int64) {
	for _, part := range s.Parts(index) {
		pages += part.Pages
	}
	return pages
}

// Rebuilt leaves an index as a finished rebuild does. Omitted options keep their stored value.
func (s *Statement) Rebuilt(t *estate.Table, index *estate.Index, now time.Time) {
	index.Disabled, index.Resumable, t.Altered = false, nil, now
	named := !s.OfTable || index.HoldsRows()
	if named {
		index.FillFactor = cmp.Or(s.fillFactor, index.FillFactor)
		if s.given["PAD_INDEX"] {
			index.Padded = s.on["PAD_INDEX"]
		}
		if s.given["ALLOW_PAGE_LOCKS"] {
			index.PageLocks = new(s.on["ALLOW_PAGE_LOCKS"])
		}
	}
	for _, part := range s.Parts(index) {
		if named {
			part.Compression = cmp.Or(s.compression, part.Compression)
		}
		part.Forwarded, part.BufferedDeletes, part.Rebuilds = 0, 0, part.Rebuilds+1
		compact(part, index, 1)
		part.RowGroups = regroup(part.RowGroups, func(estate.RowGroup) bool { return true })
	}
	if statistic, _ := s.Refreshes(t, index); statistic != nil && s.given["STATISTICS_NORECOMPUTE"] {
		statistic.NoRecompute = s.on["STATISTICS_NORECOMPUTE"]
	}
}

// Refreshes returns the statistic that a finished rebuild of the index updates,
// if any, and the percentage that it samples.
func (s *Statement) Refreshes(t *estate.Table, index *estate.Index) (*estate.Statistic, float64) {
	at := slices.IndexFunc(t.Statistics, func(statistic estate.Statistic) bool { return !statistic.OnColumn && statistic.ID == index.ID })
	if at < 0 || s.Partition > 0 {
		return nil, 0
	}
	statistic, percent := &t.Statistics[at], 100.0
	if pages := index.TotalPages(); pages > 0 && (len(index.Partitions) > 0 || s.Resumable()) {
		percent = min(100, 100*float64(machine.DefaultSample(pages, t.Rows))/float64(pages))
	}
	if s.Resumable() {
		percent = cmp.Or(statistic.PersistedSample, percent)
	}
	return statistic, percent
}

// Reorganized leaves an index as a reorganize does that got through a share of its work.
func (s *Statement) Reorganized(index *estate.Index, share float64) {
	for _, part := range s.Parts(index) {
		compact(part, index, share)
		if share == 1 {
			part.BufferedDeletes = 0
			part.RowGroups = regroup(part.RowGroups, func(g estate.RowGroup) bool {
				if g.Open {
					return s.on["COMPRESS_ALL_ROW_GROUPS"]
				}
				return g.Deleted*10 >= g.Rows || g.Rows < fullRowGroup && !g.FullDictionary
			})
		}
	}
}

// compact keeps the page count, so that the time model's figures hold from run to run.
func compact(part *estate.Storage, index *estate.Index, share float64) {
	density := part.PageDensity()
	filled := min(99, float64(cmp.Or(index.FillFactor, 100)))
	part.Fragmentation *= 1 - share
	part.Density = density + (filled-density)*share
}

// regroup purges the chosen row groups and merges them into full ones.
func regroup(groups []estate.RowGroup, chosen func(estate.RowGroup) bool) (result []estate.RowGroup) {
	var rows int64
	for _, g := range groups {
		if chosen(g) {
			rows += g.Rows - g.Deleted
		} else {
			result = append(result, g)
		}
	}
	for ; rows > 0; rows -= fullRowGroup {
		result = append(result, estate.RowGroup{Rows: min(rows, fullRowGroup)})
	}
	return result
}
