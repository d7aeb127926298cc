package alterindex

import (
	"cmp"
	"slices"
	"strings"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tsql"
)

// Platform is what the rules need to know of the server.
type Platform struct {
	// Year is that of the release whose features the server has.
	Year int
	// Enterprise also stands for Azure.
	Enterprise bool
}

// Targets returns the indexes that the statement acts on, or the server's refusal.
func (s *Statement) Targets(p Platform, db *estate.Database, t *estate.Table) ([]*estate.Index, error) {
	if err := s.checkPlatform(p); err != nil {
		return nil, err
	}
	switch {
	case t.MemoryOptimized:
		return nil, tsql.Errorf(10794, 16, "The operation 'ALTER INDEX' is not supported with memory optimized tables.")
	case s.OfTable && (t.View || t.External):
		return nil, tsql.Errorf(4909, 16, "Cannot alter '%s' because it is not a table.", t.FullName())
	}
	targets, err := s.find(db, t)
	for _, index := range targets {
		err = cmp.Or(err, s.check(p, db, t, index))
	}
	return targets, err
}

func (s *Statement) checkPlatform(p Platform) error {
	switch {
	case p.Year < 2017 && (s.Action == Resume || s.Action == Pause || s.Action == Abort):
		return tsql.Errorf(102, 15, "Incorrect syntax near '%s'.", s.Action)
	case p.Year < 2017 && s.given["RESUMABLE"]:
		return tsql.Errorf(155, 15, "'RESUMABLE' is not a recognized ALTER INDEX option.")
	case p.Year < 2022 && s.given["XML_COMPRESSION"]:
		return tsql.Errorf(155, 15, "'XML_COMPRESSION' is not a recognized ALTER INDEX option.")
	case s.on["ONLINE"] && !p.Enterprise:
		return tsql.Errorf(1712, 16, "Online index operations can only be performed in Enterprise edition of SQL Server.")
	}
	return nil
}

func (s *Statement) find(db *estate.Database, t *estate.Table) (targets []*estate.Index, err error) {
	for n := range t.Indexes {
		index := &t.Indexes[n]
		var wanted bool
		switch {
		case s.OfTable:
			// A heap's rows move, and every index that points at them is rebuilt too.
			aligned := s.Partition == 0 || len(index.Partitions) == len(t.Base().Partitions)
			wanted = index.HoldsRows() || t.Base().Kind == estate.Heap && index.Kind == estate.Nonclustered && !index.Disabled && !index.Hypothetical && aligned
		case s.Index == "":
			wanted = index.Kind != estate.Heap && !index.Hypothetical
		default:
			wanted = db.Fold(index.Name) == db.Fold(s.Index)
		}
		if wanted {
			targets = append(targets, index)
		}
	}
	if s.Index != "" && targets == nil {
		return nil, tsql.Errorf(2727, 11, "Cannot find index '%s'.", s.Index)
	}
	return targets, nil
}

func (s *Statement) check(p Platform, db *estate.Database, t *estate.Table, index *estate.Index) error {
	switch s.Action {
	case Resume, Abort:
		if index.Resumable == nil || s.Action == Resume && index.Resumable.Running {
			return tsql.Errorf(10638, 16, "ALTER INDEX '%s' failed. There is no pending resumable index operation for the index '%s' on '%s'.", s.Action, index.Name, t.Name)
		}
		return nil
	case Pause:
		if index.Resumable == nil || !index.Resumable.Running {
			return tsql.Errorf(10641, 16, "ALTER INDEX 'PAUSE' failed. There is no resumable index operation running for the index '%s' on '%s'.", index.Name, t.Name)
		}
		return nil
	}
	if base := t.Base(); base.Disabled && base != index {
		return tsql.Errorf(1987, 16, "Cannot alter index '%s' on table '%s' because its clustered index is disabled.", index.Name, t.FullName())
	}
	if err := cmp.Or(s.checkPartition(t, index), s.checkFilegroups(db, t, index)); err != nil {
		return err
	}
	if s.Action == Reorganize {
		return s.checkReorganize(t, index)
	}
	if s.Action == Rebuild {
		return cmp.Or(s.checkStorage(index), s.checkOnline(p, t, index), s.checkResumable(db, t, index))
	}
	return nil
}

func (s *Statement) checkPartition(t *estate.Table, index *estate.Index) error {
	switch {
	case s.Partition == 0:
	case index.Kind == estate.XML || index.Kind == estate.Spatial:
		return tsql.Errorf(7731, 16, "Cannot specify partition number in Alter Index statement to rebuild or reorganize a partition of index '%s'.", index.Name)
	case len(index.Partitions) == 0:
		return tsql.Errorf(7729, 16, "Cannot specify partition number in the alter index statement as the index '%s' is not partitioned.", cmp.Or(index.Name, t.Name))
	case s.Partition > len(index.Partitions):
		return tsql.Errorf(7730, 16, "Alter index statement failed because partition number %d does not exist in index '%s'.", s.Partition, index.Name)
	case index.Disabled:
		return disabled(t, index)
	case s.compression != "" && s.compression != cmp.Or(s.Parts(index)[0].Compression, "none") && hasUnaligned(t):
		return tsql.Errorf(7733, 16, "The compression of one partition cannot be changed, since table '%s' has nonaligned indexes.", t.FullName())
	}
	return nil
}

func hasUnaligned(t *estate.Table) bool {
	return slices.ContainsFunc(t.Indexes, func(i estate.Index) bool {
		ownRows := i.Kind != estate.XML && i.Kind != estate.Spatial && !i.Hypothetical && !i.Disabled
		return ownRows && len(i.Partitions) != len(t.Base().Partitions)
	})
}

func disabled(t *estate.Table, index *estate.Index) error {
	return tsql.Errorf(1973, 16, "Cannot perform the specified operation on disabled index '%s' on table '%s'.", index.Name, t.FullName())
}

func (s *Statement) checkFilegroups(db *estate.Database, t *estate.Table, index *estate.Index) error {
	var names []string
	for _, part := range s.Parts(index) {
		names = append(names, part.Filegroup)
	}
	if index.HoldsRows() {
		names = append(names, t.LOBFilegroup)
	}
	for _, name := range names {
		switch group := db.Filegroup(name); {
		case group.Offline:
			return tsql.Errorf(1931, 16, "The SQL statement cannot be executed because filegroup '%s' is offline.", group.Name)
		case group.ReadOnly && s.Action == Reorganize:
			return tsql.Errorf(2554, 16, "The index \"%s\" on table \"%s\" cannot be reorganized because the filegroup is read-only.", index.Name, t.Name)
		case group.ReadOnly:
			return tsql.Errorf(1924, 16, "Filegroup '%s' is read-only.", group.Name)
		}
	}
	return nil
}

func (s *Statement) checkReorganize(t *estate.Table, index *estate.Index) error {
	switch {
	case index.Disabled || index.Hypothetical:
		return disabled(t, index)
	case !index.IsColumnstore() && s.given["COMPRESS_ALL_ROW_GROUPS"]:
		return misused("COMPRESS_ALL_ROW_GROUPS")
	case index.IsColumnstore() && s.given["LOB_COMPACTION"] && s.Index != "":
		return misused("LOB_COMPACTION")
	case !index.IsColumnstore() && !index.AllowsPageLocks():
		return tsql.Errorf(2552, 16, "The index \"%s\" on table \"%s\" cannot be reorganized because page level locking is disabled.", index.Name, t.Name)
	}
	return nil
}

func (s *Statement) checkStorage(index *estate.Index) error {
	if s.compression != "" && (strings.HasPrefix(s.compression, "columnstore") != index.IsColumnstore() || index.Kind == estate.XML) {
		return misused("DATA_COMPRESSION = " + strings.ToUpper(s.compression))
	}
	for _, option := range []string{"FILLFACTOR", "PAD_INDEX", "SORT_IN_TEMPDB"} {
		if index.IsColumnstore() && s.given[option] {
			return tsql.Errorf(35327, 15, "ALTER INDEX REBUILD statement failed because specifying %s is not allowed when rebuilding a columnstore index.", option)
		}
	}
	return nil
}

func (s *Statement) checkOnline(p Platform, t *estate.Table, index *estate.Index) error {
	tooOld := index.Kind == estate.Columnstore && p.Year < 2017 || t.Base().Kind == estate.ClusteredColumnstore && p.Year < 2019
	switch {
	case !s.Online():
	case index.Kind == estate.XML || index.Kind == estate.Spatial:
		return misused("ONLINE")
	case index.Hypothetical:
		return tsql.Errorf(1995, 16, "Cannot rebuild hypothetical index '%s' online.", index.Name)
	case index.Disabled && index.HoldsRows():
		return tsql.Errorf(1988, 16, "Cannot rebuild clustered index '%s' online because it is disabled.", index.Name)
	case index.HoldsRows() && t.LegacyLOB:
		return tsql.Errorf(2725, 16, "An online operation cannot be performed for index '%s' because the index contains a column of data type text, ntext, image or FILESTREAM.", index.Name)
	case tooOld:
		return tsql.Errorf(35328, 15, "ALTER INDEX REBUILD statement failed because the ONLINE option is not allowed on this columnstore index or table.")
	case index.Ordered && p.Year < 2025:
		return tsql.Errorf(10679, 16, "The ordered columnstore index '%s' cannot be rebuilt online.", index.Name)
	}
	return nil
}

func (s *Statement) checkResumable(db *estate.Database, t *estate.Table, index *estate.Index) error {
	// A nonclustered index inherits the clustering key.
	keys := []string{index.Key, t.Base().Key}
	switch {
	case !s.Resumable():
	case db.Name == "tempdb":
		return tsql.Errorf(11439, 16, "Resumable index operations are not supported in tempdb.")
	case index.Disabled:
		return tsql.Errorf(11434, 15, "The disabled index '%s' cannot be rebuilt with RESUMABLE = ON.", index.Name)
	case index.IsColumnstore() || index.Included == estate.LOB:
		return misused("RESUMABLE")
	case slices.Contains(keys, estate.Rowversion):
		return tsql.Errorf(10639, 16, "Resumable index operation for index '%s' failed because the index contains a column of type timestamp as a key column.", index.Name)
	case slices.Contains(keys, estate.Computed):
		return tsql.Errorf(10644, 16, "Resumable index operation for index '%s' failed because a key or partitioning column is computed.", index.Name)
	case index.Filtered || index.Included == estate.Computed:
		return tsql.Errorf(10675, 16, "Resumable index operation for index '%s' failed because it is filtered or includes a computed column.", index.Name)
	}
	return nil
}

// Obstacle refuses a statement while a rebuild on the table is paused, unless
// it repeats that rebuild's text, which resumes it. Whether a reorganize is
// refused too is not documented; here it is for the paused index only.
func (s *Statement) Obstacle(t *estate.Table, targets []*estate.Index, text string) error {
	for n := range t.Indexes {
		index := &t.Indexes[n]
		switch paused := index.Resumable; {
		case paused == nil || paused.Running || s.Action == Resume || s.Action == Abort:
		case s.Action == Rebuild && paused.Statement == text:
		case s.Action == Reorganize && !slices.Contains(targets, index):
		default:
			return tsql.Errorf(10637, 16, "Cannot perform this operation on '%s' as one or more indexes are currently in resumable index rebuild state.", t.FullName())
		}
	}
	return nil
}

// NeedsSetOptions reports whether the index is one that wrong SET options rule out.
func NeedsSetOptions(t *estate.Table, index *estate.Index) bool {
	return t.View || index.Filtered || index.Key == estate.Computed || index.Included == estate.Computed || index.Kind == estate.XML || index.Kind == estate.Spatial
}
