package reindex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/space"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

// usable leaves a fifth of some room to the application, and to sorts and upper levels.
func usable(pages int64) int64 { return pages / 5 * 4 }

// margin is that fifth, for the pages that fill the rest.
func margin(pages int64) int64 { return pages / 4 }

func megabytes(pages int64) int64 { return max(pages, 0) / space.PagesPerMB }

// copyPages is the most that a rebuild writes: full pages are spread out to the fill factor.
func (s *Settings) copyPages(f fix) int64 {
	fill := f.Target.FillFactor
	if f.Target.Partition == 0 {
		fill = cmp.Or(s.FillFactor, fill)
	}
	if fill == 0 || !f.Target.Type.btree() {
		return f.Pages
	}
	return f.Pages * 100 / int64(fill)
}

// logPages is how much a fix adds to the log that cannot be truncated until it ends.
func (s *Settings) logPages(f fix, db tasks.Database) int64 {
	switch {
	case f.keepsProgress():
		return 0
	case f.Action == rebuildOffline && f.Target.Type.btree() && (db.Recovery == "simple" || db.Recovery == "bulk_logged"):
		return s.copyPages(f) / 20 // only its allocations are logged
	}
	return s.copyPages(f) * 3 / 2 // each row or page, in a log record
}

const filegroupsQuery = `SELECT DISTINCT ` + catalog.Filegroup + ` FROM ` + catalog.Placement + `
WHERE i.object_id = @p1 AND i.index_id = @p2 AND (@p3 = 0 OR p.destination_id = @p3)`

// findFilegroups reads where the copy goes. That is done once, since an offline
// rebuild's lock could keep the watch from reading the index's catalog rows.
func (j *repairJob) findFilegroups(ctx context.Context) (err error) {
	j.filegroups, err = sqlserver.Column[int](ctx, j.x.Session, filegroupsQuery,
		j.Table.ID, j.Target.Index, j.Target.Partition)
	return err
}

// readFiles reads the log and, for a rebuild, the files that hold the target.
func (j *repairJob) readFiles(ctx context.Context, s *sqlserver.Session) (data, log space.Room, err error) {
	if len(j.filegroups) > 0 {
		data, err = space.Data(ctx, s, j.x.Server, j.filegroups)
		if err != nil {
			return data, log, err
		}
	}
	log, err = space.Log(ctx, s, j.x.Server)
	return data, log, err
}

// measureRoom makes the fix's claim.
func (j *repairJob) measureRoom(ctx context.Context) (*claim, error) {
	if j.Action != reorganize {
		if err := j.findFilegroups(ctx); err != nil {
			return nil, err
		}
	}
	data, log, err := j.readFiles(ctx, j.x.Session)
	c := &claim{instance: j.x.Instance, database: j.x.Database.Name, resumable: j.Resumable, data: data, log: log}
	c.logPages = j.settings.logPages(j.fix, j.x.Database)
	if data.Size > 0 {
		c.copyPages = j.settings.copyPages(j.fix)
	}
	if !j.x.Server.SeesSessions {
		j.warn("without VIEW SERVER STATE on " + j.x.Server.Name +
			", maintd cannot see whether the volumes have room for the files to grow")
	}
	return c, err
}

func (s *shortage) reason() string {
	what := "the copy needs"
	where := "the filegroup"
	if s.forLog {
		what = "it needs"
		where = "the transaction log"
	}
	if s.passing {
		return "no room to rebuild: " + where + " has none beside what the running rebuilds need"
	}
	return fmt.Sprintf("no room to rebuild: %s %d MB and %s can spare %d MB, growth included",
		what, megabytes(s.pages), where, megabytes(s.spare))
}

// makeDo finds another way for a rebuild that has no room.
func (j *repairJob) makeDo(ctx context.Context, short *shortage) error {
	reason := short.reason()
	reorganizes := len(j.Instead) > 0 && j.Instead[0].Kind == reorganize
	switch {
	case short.forLog && j.Action == rebuildOnline && j.settings.mayResume(j.x.Input, j.Target):
		j.result.Skipped = reason
		j.result.Next = j.resumably(j.x.Step.Reason + "; resumable, to spare the log")
		return nil
	case short.passing, short.forLog && !reorganizes: // a log backup may make room
		return sqlserver.Mark(sqlserver.Busy, errors.New(reason))
	case j.Resume:
		if err := j.discard(ctx); err != nil {
			return fmt.Errorf("%s; %w", reason, err)
		}
		reason += "; its paused copy was discarded"
	}
	j.result.Skipped = reason
	j.result.Next = j.Instead
	if reorganizes {
		j.warn(j.describe(j.x.Database) + " is reorganized instead: " + reason)
	} else {
		j.result.Skips = []tasks.Skip{{Schema: j.x.Schema, Table: j.x.Table, Target: j.Target.label(), Reason: reason, Fails: true}}
	}
	return nil
}

// resumably returns the steps that stand in for an online rebuild. A resumable
// one only samples, so the update of statistics that it made needless follows.
func (f fix) resumably(reason string) []tasks.Step {
	isReorganize := func(step tasks.Step) bool { return step.Kind == reorganize }
	reorganizes := catalog.Leading(f.Instead, isReorganize)
	updates := f.Instead[len(reorganizes):]
	f.Resumable = true
	f.Instead = reorganizes
	f.Options = slices.Clone(f.Options)
	f.Options[slices.Index(f.Options, resumableOption(false))] = resumableOption(true)
	return append([]tasks.Step{f.step(reason)}, updates...)
}
