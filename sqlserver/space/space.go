// Package space reads how much room a database's log and data files have.
package space

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/maintd/maintd/sqlserver"
)

const (
	pageBytes = 8192
	// PagesPerMB converts this package's sizes, which are all in pages.
	PagesPerMB = 128

	largestLogFile  = 1 << 28
	largestDataFile = 1 << 40
)

// Room is what some files have together.
type Room struct {
	// Free is within Size. Growth is what their settings and volumes let them add.
	Size, Free, Growth int64
	// Filegroup is the highest id of theirs, and 0 for a log.
	Filegroup int
	// Volumes has the free pages of those that the files can grow on. It is
	// empty on Azure SQL Database, and for a login without VIEW SERVER STATE.
	Volumes map[Volume]int64
}

// Volume tells a server's disks apart. On Linux the mount point is often not reported.
type Volume struct {
	mountPoint string
	bytes      int64
}

// Used is what the files hold.
func (r Room) Used() int64 { return r.Size - r.Free }

// Limit is the size that they can reach.
func (r Room) Limit() int64 { return r.Size + r.Growth }

// Left is what they can still take.
func (r Room) Left() int64 { return r.Free + r.Growth }

// GrowthTo is what the files take of each volume to reach a size. The emptier volumes give more.
func (r Room) GrowthTo(size int64) map[Volume]int64 {
	var allFree int64
	for _, free := range r.Volumes {
		allFree += free
	}
	growth := min(max(size-r.Size, 0), r.Growth)
	taken := map[Volume]int64{}
	for volume, free := range r.Volumes {
		taken[volume] = int64(float64(growth) * float64(free) / float64(max(allFree, 1)))
	}
	return taken
}

// Beside is the room that remains once other files have taken so much of each volume.
func (r Room) Beside(taken map[Volume]int64) Room {
	if len(r.Volumes) == 0 {
		return r
	}
	var left int64
	for volume, free := range r.Volumes {
		left += max(free-taken[volume], 0)
	}
	r.Growth = min(r.Growth, left)
	return r
}

// LogPressure says that a log holds a percentage of the size to which it can
// still grow, or more. Below that it is empty.
func LogPressure(log Room, percent float64) string {
	if log.Limit() == 0 || 100*float64(log.Used()) < percent*float64(log.Limit()) {
		return ""
	}
	return fmt.Sprintf("the transaction log holds %d MB of at most %d MB, over the guard's %g%%",
		log.Used()/PagesPerMB, log.Limit()/PagesPerMB, percent)
}

type file struct {
	size, used int64
	// maxSize is -1 for no limit; growth is 0 for a file that does not grow.
	maxSize, growth int64
	filegroup       int
	volume          Volume
	// volumeFree is in bytes, and negative when unknown.
	volumeFree int64
}

// Log reads the log of the session's database.
func Log(ctx context.Context, s *sqlserver.Session, server sqlserver.Server) (Room, error) {
	files, err := readFiles(ctx, s, server, "d.type = 1")
	return sum(files, largestLogFile), err
}

// Data reads the files of some filegroups, at least one.
func Data(ctx context.Context, s *sqlserver.Session, server sqlserver.Server, filegroups []int) (Room, error) {
	// A table can span more filegroups than a query takes parameters, and few lists differ.
	ids := make([]string, len(filegroups))
	for i, id := range filegroups {
		ids[i] = strconv.Itoa(id)
	}
	files, err := readFiles(ctx, s, server, "d.type = 0 AND d.data_space_id IN ("+strings.Join(ids, ", ")+")")
	room := sum(files, largestDataFile)
	if err != nil || server.Edition != sqlserver.AzureDatabase {
		return room, err
	}
	var maxBytes int64
	err = s.Row(ctx, "SELECT ISNULL(CAST(DATABASEPROPERTYEX(DB_NAME(), 'MaxSizeInBytes') AS bigint), -1)", &maxBytes)
	return room.within(maxBytes), err
}

// within replaces the files' limits by that of a database of Azure SQL Database,
// which has one filegroup and adds files as it needs them. Hyperscale reports -1.
func (r Room) within(maxBytes int64) Room {
	limit := int64(largestDataFile)
	used := r.Used()
	if maxBytes > 0 {
		limit = max(maxBytes/pageBytes, used)
	}
	r.Size = min(r.Size, limit)
	r.Free = r.Size - used
	r.Growth = limit - r.Size
	return r
}

const (
	// FILEPROPERTY needs no permission, unlike the views of space. It gives NULL for a file that is offline.
	fileColumns = `SELECT d.size, ISNULL(FILEPROPERTY(d.name, 'SpaceUsed'), 0), d.max_size, d.growth, d.data_space_id, `
	withVolumes = fileColumns + `ISNULL(v.volume_mount_point, N''), ISNULL(v.total_bytes, 0), ISNULL(v.available_bytes, -1)
FROM sys.database_files AS d OUTER APPLY sys.dm_os_volume_stats(DB_ID(), d.file_id) AS v WHERE `
	withoutVolumes = fileColumns + `N'', 0, -1 FROM sys.database_files AS d WHERE `
)

func readFiles(ctx context.Context, s *sqlserver.Session, server sqlserver.Server, condition string) ([]file, error) {
	fields := func(f *file) []any {
		return []any{&f.size, &f.used, &f.maxSize, &f.growth, &f.filegroup, &f.volume.mountPoint, &f.volume.bytes, &f.volumeFree}
	}
	if server.SeesSessions && server.Edition != sqlserver.AzureDatabase {
		files, err := sqlserver.Query(ctx, s, withVolumes+condition, fields)
		if !sqlserver.Denied(err) {
			return files, err
		}
	}
	return sqlserver.Query(ctx, s, withoutVolumes+condition, fields)
}

// sum adds the files up. Those on one volume share its free space.
func sum(files []file, largest int64) Room {
	room := Room{Volumes: map[Volume]int64{}}
	taken := map[Volume]int64{}
	for _, f := range files {
		room.Filegroup = max(room.Filegroup, f.filegroup)
		room.Size += f.size
		room.Free += f.size - f.used
		if f.maxSize < 0 {
			f.maxSize = largest
		}
		growth := f.maxSize - f.size
		if f.growth == 0 || growth <= 0 {
			continue
		}
		if f.volumeFree >= 0 {
			growth = max(min(growth, f.volumeFree/pageBytes-taken[f.volume]), 0)
			taken[f.volume] += growth
			room.Volumes[f.volume] = f.volumeFree / pageBytes
		}
		room.Growth += growth
	}
	return room
}
