package reindex

import (
	"context"
	"errors"
	"fmt"

	"github.com/maintd/maintd/internal/mssql"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

const (
	pageBytes  = 8192
	pagesPerMB = 128

	filesQuery = `SELECT u.unallocated_extent_page_count, d.size, d.max_size, d.growth, d.data_space_id, %s
FROM sys.database_files AS d JOIN sys.dm_db_file_space_usage AS u ON u.file_id = d.file_id %s
WHERE EXISTS (SELECT 1 FROM ` + catalog.Placement + `
 WHERE i.object_id = %d AND i.index_id = %d AND %d IN (0, p.destination_id) AND ` + catalog.Filegroup + ` = d.data_space_id)`
	volumeColumns = `ISNULL(v.volume_mount_point, N''), ISNULL(v.total_bytes, 0), ISNULL(v.available_bytes, -1)`
	volumeJoin    = `OUTER APPLY sys.dm_os_volume_stats(DB_ID(), d.file_id) AS v`
)

// dataFile is one file of a filegroup. Sizes are in pages.
type dataFile struct {
	free, size int64
	// maxSize is -1 for no limit; growth is 0 for a file that does not grow.
	maxSize, growth int64
	filegroup       int
	volume          volume
	// volumeFree is in bytes, and negative when unknown.
	volumeFree int64
}

// volume tells disks apart. On Linux the mount point is often not reported.
type volume struct {
	mountPoint string
	bytes      int64
}

// room counts the pages that are free in some files, or that they can grow by.
func room(files []dataFile) (pages int64) {
	const plenty = 1 << 40
	taken := map[volume]int64{}
	for _, f := range files {
		var growth int64
		if f.growth > 0 {
			growth = plenty
		}
		if f.maxSize >= 0 {
			growth = min(growth, max(f.maxSize-f.size, 0))
		}
		if f.volumeFree >= 0 {
			growth = max(min(growth, f.volumeFree/pageBytes-taken[f.volume]), 0)
			taken[f.volume] += growth
		}
		pages += f.free + growth
	}
	return pages
}

// needRoom returns a result that is skipped if the rebuild's copy does not fit.
// Otherwise the room is the rebuild's until release is called.
func (f fix) needRoom(ctx context.Context, x tasks.Execution) (result tasks.Result, release func(), err error) {
	release = func() {}
	columns, join := volumeColumns, volumeJoin
	if x.Server.Edition == mssql.AzureDatabase {
		columns, join = "N'', 0, -1", ""
	}
	files, err := mssql.Query(ctx, x.Session, fmt.Sprintf(filesQuery, columns, join, f.Table.ID, f.Target.Index, f.Target.Partition), func(d *dataFile) []any {
		return []any{&d.free, &d.size, &d.maxSize, &d.growth, &d.filegroup, &d.volume.mountPoint, &d.volume.bytes, &d.volumeFree}
	})
	if mssql.Denied(err) {
		return tasks.Result{Warnings: []string{"without VIEW SERVER STATE on " + x.Server.Name + ", maintd cannot check that a rebuild has room for its copy"}}, release, nil
	}
	if err != nil || len(files) == 0 {
		return result, release, err
	}
	free := room(files)
	switch taken, wait := reserved.take(filegroup{x.Pool, x.Database.Name, files[0].filegroup}, f.Pages, free); {
	case taken != nil:
		return result, taken, nil
	case wait:
		return result, release, mssql.Mark(mssql.Busy, errors.New("the filegroup has no room for this copy beside those of the rebuilds that are running"))
	}
	reason := fmt.Sprintf("no room to rebuild: the copy needs %d MB and the filegroup has %d MB, growth included", f.Pages/pagesPerMB, free/pagesPerMB)
	result.Skipped, result.Next = reason, f.Instead
	if len(f.Instead) > 0 && f.Instead[0].Kind == reorganize {
		result.Warnings = []string{fmt.Sprintf("%s of %s.%s is reorganized instead: %s", f.Target.label(), mssql.Name(x.Database.Name), f.Table.Name, reason)}
	} else {
		result.Skips = []tasks.Skip{{Schema: x.Schema, Table: x.Table, Target: f.Target.label(), Reason: reason, Fails: true}}
	}
	return result, release, nil
}
