package backup

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// maxDevices is the most files that one backup can have, with those of its mirror.
const maxDevices = 64

func (t *Task) maxStripes(server sqlserver.Server) int {
	if len(t.Mirror) > 0 || server.Edition == sqlserver.AzureInstance {
		return maxDevices / 2
	}
	return maxDevices
}

// blobLimit is what one file at a URL can take, less a tenth for what changes
// after the measuring. It is zero where more stripes are of no help.
func (t *Task) blobLimit() value.Size {
	switch {
	case t.medium() == media.Azure && t.Credential == "":
		return 45_000 * t.transferSize()
	case t.medium() == media.S3:
		return 9_000 * cmp.Or(t.MaxTransferSize, 10*value.MB)
	}
	return 0
}

// fileLimit is the most that one stripe should hold, or zero.
func (t *Task) fileLimit() value.Size {
	if t.MaxFileSize > 0 && t.blobLimit() > 0 {
		return min(t.MaxFileSize, t.blobLimit())
	}
	return cmp.Or(t.MaxFileSize, t.blobLimit())
}

// stripes is the number of files for a backup of about that size, which is zero if it is not known.
func (t *Task) stripes(server sqlserver.Server, size value.Size) int {
	outgrowsBlob := t.blobLimit() > 0 && size > t.blobLimit()
	if size > 0 && size < t.MinStripeSize && !outgrowsBlob {
		return 1
	}
	limit := t.fileLimit()
	roots := len(t.roots(""))
	count := max(t.Files, roots)
	for limit > 0 && size/value.Size(count) > limit && count+roots <= t.maxStripes(server) {
		count += roots
	}
	return count
}

// sizeToStripe completes a backup's size, which is zero if it was not measured.
func (p *planner) sizeToStripe(ctx context.Context, o *Task, size value.Size) (value.Size, error) {
	if size == 0 && o.blobLimit() > 0 {
		size = p.state.Ceiling(o.Type)
	}
	if size == 0 || o.Type == chain.Log || !p.state.HasContainers || o.fileLimit() == 0 && o.MinStripeSize == 0 {
		return size, nil
	}
	// Only the database's own catalog has their size, and nothing tells how much of them has changed.
	var pages value.Size
	query := "SELECT ISNULL(SUM(CAST(size AS bigint)), 0) FROM " + sqlserver.Name(p.in.Database.Name) + ".sys.database_files WHERE type = 2"
	err := p.session.Row(ctx, query, &pages)
	if p.session.Lost() || ctx.Err() != nil {
		return 0, err
	}
	return size + pages*msdb.PageSize, nil // a secondary may refuse the read
}

// changes is how much there is to back up. Servers before 2016 SP2 cannot tell.
type changes struct {
	allocated, modified, log value.Size
	lastLog                  time.Time
}

// goesByChanges reports whether an option depends on them.
func (t *Task) goesByChanges() bool {
	return t.MaxFileSize > 0 || t.MinStripeSize > 0 || t.MinLogSize > 0 || t.FullIfChanged > 0 || t.FullIfSmaller > 0
}

// readChanges can take minutes on a large database, so it runs only for the
// options that need it, and for a backup that may outgrow a blob.
func (t *Task) readChanges(ctx context.Context, s *sqlserver.Session, in tasks.Input, st msdb.ChainState) (c changes, known bool, err error) {
	mayOutgrowBlob := t.blobLimit() > 0 && st.Ceiling(t.Type) > t.blobLimit()
	switch {
	case in.Database.Secondary, !t.goesByChanges() && !mayOutgrowBlob:
		return c, false, nil
	case t.Type == chain.Log:
		var megabytes sql.NullFloat64
		var last sql.NullTime
		const query = "SELECT log_since_last_log_backup_mb, log_backup_time FROM sys.dm_db_log_stats(@p1)"
		_, err = sqlserver.Query(ctx, s, query, func(*struct{}) []any { return []any{&megabytes, &last} }, in.Database.ID)
		c.log = value.Size(megabytes.Float64 * float64(value.MB))
		c.lastLog = msdb.InZone(last.Time, msdb.OffsetOf(st.Now))
		return c, err == nil && megabytes.Valid, err
	case t.Type == chain.Diff:
		err = s.Row(ctx, "SELECT SUM(allocated_extent_page_count), SUM(modified_extent_page_count) FROM "+
			sqlserver.Name(in.Database.Name)+".sys.dm_db_file_space_usage", &c.allocated, &c.modified)
		c.allocated *= msdb.PageSize
		c.modified *= msdb.PageSize
		return c, err == nil, err
	}
	return c, false, nil
}

// widen sends a backup that has outgrown its blobs again with more of them, or returns its failure.
func (r *runner) widen(step intent, failure error) error {
	o := r.optionsFor(step.Type, r.x.Input)
	before := o.stripes(r.x.Server, step.Size)
	step.ID = media.NewTag()
	step.Size = 2 * value.Size(before) * o.fileLimit()
	if o.stripes(r.x.Server, step.Size) <= before {
		return failure
	}
	again := r.x.Step
	again.Intent = tasks.Encode(step)
	r.result.More = append(r.result.More, tasks.Work{Queue: queueFor(step.Type), Steps: []tasks.Step{again}})
	r.result.Skipped = "the backup of " + sqlserver.Name(r.x.Database.Name) + " outgrew its blobs, and is taken again with more files"
	r.warn(r.result.Skipped)
	return nil
}
