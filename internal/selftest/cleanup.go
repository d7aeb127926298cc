package selftest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/sqlserver"
)

// belongings are what one run has on the server.
type belongings struct {
	databases []string
	// inHistory are the databases that msdb knows backups of. They may be gone.
	inHistory []string
}

// findBelongings lists those of every run, living or dead.
func (s *server) findBelongings(ctx context.Context) (map[id]belongings, error) {
	databases, err := s.databases(ctx)
	if err != nil {
		return nil, err
	}
	var inHistory []string
	if s.mayHaveBackups() {
		const query = "SELECT DISTINCT database_name FROM msdb.dbo.backupset WHERE database_name LIKE @p1"
		inHistory, err = list(ctx, s, query, only[string], namePrefix+"%")
	}
	found := map[id]belongings{}
	for _, name := range slices.Concat(databases, inHistory) {
		if maker, ours := makerOf(name); ours {
			found[maker] = belongings{madeBy(maker, databases), madeBy(maker, inHistory)}
		}
	}
	return found, err
}

func madeBy(run id, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		maker, ours := makerOf(name)
		return !ours || maker != run
	})
}

const errMayNotDrop = 3701

// removeLeftovers cleans up after the self-tests that died, and so hold their lock no more.
func removeLeftovers(c *check) {
	found, err := c.server.findBelongings(c.ctx)
	c.must(err)
	removed := 0
	var failures error
	for run := range found {
		lock := c.server.lockOf(run)
		err := lock.Hold(c.ctx)
		if errors.Is(err, sqlserver.ErrLocked) {
			continue
		}
		if err == nil {
			c.options.Say(fmt.Sprintf("Removing %s..., which an earlier self-test left.", run.prefix()))
			_ = os.RemoveAll(run.stateDirectory()) // it may be on another machine, or another user's
			_, err = c.remove(c.ctx, run)
			removed++
		}
		lock.Release()
		failures = errors.Join(failures, err)
	}
	c.needs(c.server.sysadmin || !sqlserver.Has(failures, errMayNotDrop), "the login may not drop what an earlier self-test left")
	c.must(failures)
	c.saw("it cleaned up after %d earlier self-tests", removed)
}

// cleanUp is not stopped by Ctrl-C.
func (t *test) cleanUp() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.interrupted), cleanUpLimit)
	defer cancel()
	began := time.Now()
	t.pool.Close()
	if t.jobs != nil {
		t.jobs.close()
	}
	result := Result{Kind: Housekeeping, Name: "clean-up", Outcome: Held, Detail: "nothing is left"}
	directoryStays, err := t.remove(ctx, t.id)
	err = errors.Join(err, os.RemoveAll(t.id.stateDirectory()))
	switch {
	case err != nil:
		result.Outcome, result.Detail = Failed, t.server.redactor.sprintf("%v", err)
		t.options.Say(fmt.Sprintf("Some of %s... is left. The next self-test removes it.", t.id.prefix()))
	case directoryStays:
		result.Detail = "only its backup directory is left, which T-SQL cannot remove here"
	}
	result.Seconds = secondsSince(began)
	t.record(result)
}

// remove goes on after an error. The files go first, since the next self-test finds them only by the rest.
func (t *test) remove(ctx context.Context, run id) (directoryStays bool, err error) {
	s := t.server
	found, err := s.findBelongings(ctx)
	failures := []error{err}
	own := found[run]
	s.endSessions(ctx, run, own.databases)
	directory, err := s.findDirectory(ctx, run, own.inHistory)
	if directory != "" {
		directoryStays, err = s.removeBackups(ctx, run, directory, own.inHistory)
	}
	failures = append(failures, err)
	if directoryStays {
		t.options.Say(fmt.Sprintf("The directory %s is left for you to remove.", directory))
	}
	for _, database := range own.databases {
		failures = append(failures, s.drop(ctx, database))
	}
	if err := errors.Join(failures...); err != nil {
		return directoryStays, err
	}
	found, err = s.findBelongings(ctx)
	if left, some := found[run]; some {
		err = fmt.Errorf("%d of its databases are left, and the history of %d", len(left.databases), len(left.inHistory))
	}
	return directoryStays, err
}

// endSessions kills the sessions that bear a run's program name and maintd's
// mark. If it cannot, DROP DATABASE says whether that matters.
func (s *server) endSessions(ctx context.Context, run id, databases []string) {
	pool := s.poolOf(run)
	defer pool.Close()
	if s.Edition != sqlserver.AzureDatabase {
		databases = []string{master} // which shows every session
	}
	for _, database := range databases {
		const anyToken = ""
		_ = pool.EndAll(ctx, database, anyToken, endingWithin(3*moment))
	}
}

func endingWithin(limit time.Duration) sqlserver.Ending {
	return sqlserver.Ending{Report: func([]sqlserver.Lingering) {}, Until: time.Now().Add(limit)}
}

// findDirectory asks msdb, since an earlier run may have been given another directory. It is empty if the run can have none.
func (s *server) findDirectory(ctx context.Context, run id, databases []string) (string, error) {
	for _, database := range databases {
		backups, err := s.backupsOf(ctx, run, database)
		if err != nil {
			return "", err
		}
		if len(backups) > 0 {
			root, _, _ := strings.Cut(backups[0].path, run.name("files"))
			return root + run.name("files"), nil
		}
	}
	if s.backupRoot == "" {
		return "", nil
	}
	return s.directoryOf(run), nil
}

// removeBackups keeps the history for as long as a file is left.
func (s *server) removeBackups(ctx context.Context, run id, directory string, databases []string) (directoryStays bool, err error) {
	directoryStays, err = s.removeDirectory(ctx, directory)
	if err != nil {
		return directoryStays, err
	}
	for _, database := range databases {
		backups, err := s.backupsOf(ctx, run, database)
		if err != nil {
			return directoryStays, err
		}
		for _, b := range backups {
			left, err := s.exists(ctx, b.path)
			if left {
				err = errors.New("a backup file could not be deleted")
			}
			if err != nil {
				return directoryStays, err
			}
		}
		if err := s.exec(ctx, "EXEC msdb.dbo.sp_delete_database_backuphistory @database_name = "+sqlserver.Literal(database)); err != nil {
			return directoryStays, err
		}
	}
	return directoryStays, nil
}

// removeDirectory goes by what is there afterwards: these procedures can fail and work, or succeed and do nothing.
func (s *server) removeDirectory(ctx context.Context, directory string) (stays bool, err error) {
	there, err := s.exists(ctx, directory)
	if !there {
		return false, err
	}
	for _, extension := range []string{"bak", "trn"} {
		_ = s.exec(ctx, fmt.Sprintf("EXEC master.dbo.xp_delete_file 0, %s, %s, N'2999-01-01T00:00:00'",
			sqlserver.Literal(directory), sqlserver.Literal(extension)))
	}
	if s.Since(2019) {
		_ = s.exec(ctx, "EXEC master.sys.xp_delete_files "+sqlserver.Literal(directory))
	}
	return s.exists(ctx, directory)
}
