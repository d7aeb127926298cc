package retention

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/value"
)

// Verdict is what retention may delete.
type Verdict struct {
	// Policy is the most that any job asks for.
	Policy  chain.Policy
	Expired []*recovery.Record
	// Hold is why nothing may be deleted, or is empty.
	Hold string

	notes []string
	// disowned are this server's records that have turned out to be another's.
	disowned []*recovery.Record
	// quietFor is how long no more can expire, unless the basis changes. Zero is not known.
	quietFor time.Duration
}

// Warnings are what the database's owner should know of it.
func (v Verdict) Warnings(database string) []string {
	if v.Hold != "" {
		return append(v.notes, "no backup of "+sqlserver.Name(database)+" is deleted: "+v.Hold)
	}
	return v.notes
}

// Judge decides which of this server's backups have expired. It changes
// nothing. planned are backups to take as done, for a preview.
func (j Job) Judge(ctx context.Context, s *sqlserver.Session, planned []recovery.Record) (Verdict, error) {
	replicas, err := j.otherReplicas(ctx, s)
	if err != nil {
		if s.Lost() || ctx.Err() != nil {
			return Verdict{}, err
		}
		return Verdict{Hold: err.Error()}, nil
	}
	l, err := j.openLedger(append(replicas, j.Server), planned)
	if err != nil {
		return Verdict{}, err
	}
	if hold := l.hold(); hold != "" {
		return Verdict{Hold: hold, quietFor: longestQuiet}, nil
	}
	st, err := msdb.ReadChainState(ctx, s, j.Database.Name)
	switch {
	case err != nil:
		return Verdict{}, err
	case !st.SeesFiles:
		return Verdict{Hold: msdb.ErrBaseHidden.Error()}, nil
	case st.Fork.ID == "":
		return Verdict{Hold: "the database is not online"}, nil
	}
	if len(planned) > 0 && !planned[0].CopyOnly {
		st.Base = "" // the planned backup will be the base
	}
	now := st.Present(j.Now)
	l.next = new(st.NextLog())
	v := Verdict{Policy: l.policy, quietFor: l.quietFor(now)}
	if skew := now.Server.Sub(now.Local).Abs(); l.policy.Keep > 0 && skew > time.Hour {
		const note = "the server's clock and maintd's are %s apart; a backup expires once it is old by both"
		v.notes = append(v.notes, fmt.Sprintf(note, value.Rough(skew)))
	}
	if !slices.ContainsFunc(l.entries, func(e *entry) bool { return e.Starts }) {
		v.Hold = "maintd has no complete full backup of its own to keep in their place"
		return v, nil
	}
	// Looking further can only keep more, and mostly nothing has expired.
	if len(l.expired(j.Server.Instance, now)) == 0 {
		return v, nil
	}
	hold, err := j.inspectHolders(ctx, l)
	if hold != "" || err != nil {
		return Verdict{Hold: hold}, err
	}
	v.notes = append(v.notes, l.notes...)
	v.disowned = slices.DeleteFunc(l.disowned, func(r *recovery.Record) bool { return r.Instance != j.Server.Instance })
	v.Hold = l.hold()
	if v.Hold != "" {
		return v, nil
	}
	if err := l.inspectExpired(ctx, s, l.expired(j.Server.Instance, now)); err != nil {
		return Verdict{}, err
	}
	v.Expired = l.expired(j.Server.Instance, now)
	return v, nil
}

func (j Job) otherReplicas(ctx context.Context, s *sqlserver.Session) ([]inventory.Replica, error) {
	if j.SharesMsdb {
		return nil, nil
	}
	return j.Peers.ReachEvery(ctx, s, j.Database)
}

// inspectHolders checks the records against each server, or says why one cannot be asked now.
func (j Job) inspectHolders(ctx context.Context, l *ledger) (hold string, err error) {
	for _, holder := range l.holders {
		err := l.inspect(ctx, j.Database.Name, holder)
		switch {
		case err == nil:
		case ctx.Err() == nil && holder.Pool != j.Server.Pool:
			return fmt.Sprintf("the msdb of replica %s cannot be read: %v", holder.Name, err), nil
		case sqlserver.Classify(err) == sqlserver.Busy:
			return "another session has locked the backup history in msdb", nil
		default:
			return "", err
		}
	}
	return "", nil
}
