package simulator

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/machine"
	"github.com/maintd/maintd/simulator/tsql"
)

// work spends the time that the pieces take on the server's cores and storage,
// and says how far it came. With reported, sys.dm_exec_requests shows that too.
func (r *request) work(reported bool, pieces ...machine.Work) (progress machine.Progress, err error) {
	for i, piece := range pieces { // in place: callers weigh the progress against them
		pieces[i] = r.server.options.Noise.Disturb(piece)
	}
	job := r.server.machine.Start(pieces...)
	if reported {
		r.percent = func() float64 { return 100 * job.Progress().Share() }
	}
	r.unlocked(func() {
		select {
		case <-job.Finished():
		case <-r.ctx.Done():
			job.Stop()
			err = context.Cause(r.ctx)
		}
	})
	return job.Progress(), err
}

// sleep waits so many simulated seconds, unless ctx ends.
func (r *request) sleep(ctx context.Context, seconds float64) (err error) {
	r.unlocked(func() {
		select {
		case <-time.After(r.server.clock.Real(seconds)):
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	})
	return err
}

// rollBack takes so many seconds, with the locks held. Only the server's going down cuts it short.
func (r *request) rollBack(seconds float64) {
	if seconds <= 0 {
		return
	}
	began := r.server.clock.Seconds()
	r.rollingBack, r.percent = true, func() float64 { return min(100, 100*(r.server.clock.Seconds()-began)/seconds) }
	_ = r.sleep(r.powered, seconds)
	r.rollingBack = false
}

// faultable are the commands besides maintenance that a fault can match by a word, as a user's script holds them.
var faultable = []string{"EXECUTE", "PRINT", "WAITFOR", "INSERT", "UPDATE", "KILL", "RESTORE DATABASE", "RESTORE LOG", "ALTER DATABASE", "DROP DATABASE"}

// errNoEffect ends a statement before it has done anything. The client is told of a success.
var errNoEffect = errors.New("no effect")

func (r *request) applyFault(t *table) error {
	s := r.server
	maintenance := r.entry.Maintenance()
	if len(s.faults) == 0 || !maintenance && !slices.Contains(faultable, r.statement.command) {
		return nil
	}
	text := strings.ToLower(r.statement.text)
	if r.statement.kind == PhysicalStats { // which names its table by number
		text += " " + strings.ToLower(r.entry.Object)
	}
	i := slices.IndexFunc(s.faults, func(f estate.Fault) bool {
		return (maintenance || f.Match != "") && strings.Contains(text, strings.ToLower(f.Match))
	})
	if i < 0 {
		return nil
	}
	fault := s.faults[i]
	if s.faults[i].Times--; s.faults[i].Times == 0 {
		s.faults = slices.Delete(s.faults, i, i+1)
	}

	switch {
	case fault.Vanish && t != nil:
		t.db.dropTable(t)
	case fault.NoEffect:
		return errNoEffect
	case fault.DropConnection:
		return errDropped
	case fault.Hang, fault.Deaf:
		until := r.ctx
		if fault.Deaf {
			until = r.alive
		}
		r.unlocked(func() { <-until.Done() })
		r.rollBack(fault.RollbackSeconds)
		return context.Cause(until)
	case fault.InMsdb:
		return r.failInMsdb(injected(fault.Error, Other))
	case fault.Error != 0:
		return injected(fault.Error, r.statement.kind)
	}
	return nil
}

// errNotRecorded says that a backup is whole, and that msdb does not know of it.
const errNotRecorded = 3009

var knownErrors = []*tsql.Error{
	errLockTimeout,
	errSessionKilled,
	tsql.Errorf(229, 14, "The ALTER permission was denied on the object."),
	tsql.Errorf(823, 24, "The operating system returned an error to SQL Server during a read."),
	tsql.Errorf(824, 24, "SQL Server detected a logical consistency-based I/O error: incorrect checksum."),
	tsql.Errorf(1205, 13, "Transaction was deadlocked on lock resources with another process and has been chosen as the deadlock victim. Rerun the transaction."),
	tsql.Errorf(3202, 16, "Write on the backup device failed: 112(There is not enough space on the disk.)"),
	tsql.Errorf(5231, 10, "Object ID 1 (object 't'): A deadlock occurred while trying to lock this object for checking. This object has been skipped and will not be processed."),
	tsql.Errorf(9002, 17, "The transaction log for the database is full due to 'ACTIVE_TRANSACTION'."),
}

func injected(number int, kind string) error {
	var err error = tsql.Errorf(number, 16, "The statement failed with an injected error.")
	if i := slices.IndexFunc(knownErrors, func(e *tsql.Error) bool { return e.Number == number }); i >= 0 {
		err = knownErrors[i]
	}
	if kind == Backup && number != errNotRecorded || kind == Verify {
		return errors.Join(err, tsql.Errorf(3013, 16, "%s is terminating abnormally.", strings.ToUpper(kind)))
	}
	return err
}
