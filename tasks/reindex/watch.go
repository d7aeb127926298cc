package reindex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/space"
	"github.com/maintd/maintd/tasks"
)

const (
	// stopPercent of the log's limit stops any fix, whatever the log guard is set to.
	stopPercent = 90
	// fastestWriting, in pages a second, sets how soon a file could be full.
	fastestWriting            = 2000 * space.PagesPerMB
	shortestLook, longestLook = 25 * time.Millisecond, 5 * time.Second
)

var errFilegroupNearlyFull = errors.New("the filegroup is nearly full, growth included")

// logPressure says why the fix must not write to the log now, or is empty. One
// that stops at no cost does so at the log guard's threshold, and also before
// it takes the room that running rebuilds have been promised.
func (j *repairJob) logPressure(seen space.Room) (reason string, left int64) {
	log, promised := reserved.sawLog(j.claim, seen)
	if !j.keepsProgress() {
		return space.LogPressure(seen, stopPercent), seen.Left()
	}
	percent := min(cmp.Or(j.x.LogPercent, stopPercent), stopPercent)
	reason = space.LogPressure(log, percent)
	if reason == "" && 100*(log.Used()+promised) > stopPercent*log.Limit() {
		reason = fmt.Sprintf("the transaction log holds %d MB of at most %d MB, and running rebuilds need %d MB more",
			megabytes(log.Used()), megabytes(log.Limit()), megabytes(promised))
	}
	return reason, log.Left() - promised
}

// stopFor is the error of a fix that the log has no room for.
func (j *repairJob) stopFor(reason string) error {
	if !j.keepsProgress() {
		return sqlserver.Mark(sqlserver.Busy, errors.New(reason))
	}
	return &tasks.Held{Reason: reason, Look: func(ctx context.Context, s *sqlserver.Session) (string, error) {
		log, err := space.Log(ctx, s, j.x.Server)
		if err != nil {
			return "", err
		}
		reason, _ := j.logPressure(log)
		return reason, nil
	}}
}

// judgeFiles fails if the fix must stop. Otherwise it says how soon that could change.
func (j *repairJob) judgeFiles(data, log space.Room) (nextLook time.Duration, err error) {
	reason, left := j.logPressure(log)
	if reason != "" {
		return 0, j.stopFor(reason)
	}
	if j.claim.copyPages > 0 {
		if data.Left() < margin(j.claim.copyPages)/2 {
			return 0, sqlserver.Mark(sqlserver.Busy, fmt.Errorf("%w: it has %d MB left", errFilegroupNearlyFull, megabytes(data.Left())))
		}
		left = min(left, data.Left())
	}
	return min(max(time.Duration(left*1000/fastestWriting)*time.Millisecond, shortestLook), longestLook), nil
}

// execWatched sends a statement, and cancels it before it fills the log, the filegroup or their volumes.
func (j *repairJob) execWatched(ctx context.Context, statement string, firstLook time.Duration) error {
	running, stop := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		stop(j.watch(ctx, running.Done(), firstLook))
	}()
	_, err := j.x.Exec(running, statement)
	stop(nil)
	<-watched
	return err
}

// watch returns why the statement must stop, or nil once it has ended.
func (j *repairJob) watch(ctx context.Context, ended <-chan struct{}, pause time.Duration) error {
	for {
		select {
		case <-ended:
			return nil
		case <-time.After(pause):
		}
		data, log, err := j.look(ctx)
		if err != nil { // the statement's own session shows whether the server is gone
			pause = max(pause, time.Second)
			continue
		}
		pause, err = j.judgeFiles(data, log)
		if err != nil {
			return err
		}
	}
}

// look reads the files, and notes how far the copy has come.
func (j *repairJob) look(ctx context.Context) (data, log space.Room, err error) {
	s, err := j.x.Pool.Catalog(ctx, j.x.Database.Name)
	if err != nil {
		return data, log, err
	}
	defer s.Release()
	data, log, err = j.readFiles(ctx, s)
	if err != nil {
		return data, log, err
	}
	reserved.sawData(j.claim, data, j.leftToCopy(ctx, s))
	return data, log, nil
}

const percentQuery = `SELECT percent_complete FROM sys.index_resumable_operations WHERE object_id = @p1 AND index_id = @p2`

// leftToCopy is the whole claim unless the server says otherwise, as it does for a resumable rebuild.
func (j *repairJob) leftToCopy(ctx context.Context, s *sqlserver.Session) int64 {
	if !j.Resumable {
		return j.claim.copyPages
	}
	// The files must be watched even while this cannot be read.
	if s.SetLockTimeout(ctx, 0) != nil {
		return j.claim.copyPages
	}
	found, _ := sqlserver.Query(ctx, s, percentQuery, func(op *operation) []any { return []any{&op.percent} }, j.Table.ID, j.Target.Index)
	if len(found) == 0 {
		return j.claim.copyPages
	}
	whole := j.fix
	whole.Pages = j.wholePages
	return min(found[0].left(j.settings.copyPages(whole)), j.claim.copyPages)
}
