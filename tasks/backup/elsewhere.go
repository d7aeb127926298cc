package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// This file finds the backups that other replicas have taken. A replica leaves
// a backup to them only on such evidence.

// takenDuringRun names the replica that has taken this backup since the run began, or is empty.
func (t *Task) takenDuringRun(in tasks.Input, st msdb.ChainState) (string, error) {
	records, err := groupRecords(in, st)
	for _, r := range records {
		if r.Instance != in.Instance && r.Type == t.Type && r.CopyOnly == t.CopyOnly && !r.Recorded.Before(in.RunStarted) {
			return r.Instance, nil
		}
	}
	return "", err
}

// groupRecords lists the last usable backups that maintd took on each replica.
func groupRecords(in tasks.Input, st msdb.ChainState) (found []recovery.Record, err error) {
	records, err := in.Backups.Latest(recovery.Key{Database: in.Database.Name})
	for _, r := range records {
		// A login may be shown the fork and not the group, or the other way round.
		same := r.Fork() == st.Fork || st.Fork.ID == "" && r.Group != ""
		if same && r.Unusable == "" && r.Group == in.Database.Group {
			found = append(found, r)
		}
	}
	return found, err
}

// readEvidence joins what the secondary shows with what maintd has taken on any replica.
func readEvidence(ctx context.Context, s *sqlserver.Session, in tasks.Input, st msdb.ChainState) (recovery.Evidence, error) {
	traces, err := msdb.ReadTraces(ctx, s, in.Database.ID, st.Now)
	if err != nil {
		return recovery.Evidence{}, err
	}
	last := map[chain.Type]time.Time{}
	for kind, at := range map[chain.Type]time.Time{chain.Full: traces.Full, chain.Log: traces.Log} {
		if !at.IsZero() {
			last[kind] = in.Now.Add(at.Sub(st.Now))
		}
	}
	records, err := groupRecords(in, st)
	for _, r := range records {
		last[r.Type] = value.Latest(last[r.Type], r.Recorded)
	}
	return recovery.Evidence{Full: last[chain.Full], Diff: last[chain.Diff], Log: last[chain.Log], Seen: in.Now}, err
}

// RenewEvidence asks a secondary again for its group's last backups, and records
// the answer. A weekly job sees only last week's, since this week's has not ended.
func RenewEvidence(ctx context.Context, in tasks.Input) error {
	if !in.Database.Secondary || !in.Database.Replicated {
		return nil
	}
	found, err := sqlserver.WithCatalog(ctx, in.Pool, func(s *sqlserver.Session) (recovery.Evidence, error) {
		st, err := msdb.ReadChainState(ctx, s, in.Database.Name)
		if err != nil {
			return recovery.Evidence{}, err
		}
		return readEvidence(ctx, s, in, st)
	})
	if err != nil {
		return err
	}
	return in.Backups.Save(keyOf(in).SetEvidence(found))
}

// takenInTime describes a backup that makes this job's needless on a secondary, or is empty.
func (t *Task) takenInTime(in tasks.Input, last recovery.Evidence) string {
	recent := func(what string, at time.Time, limit value.Duration) string {
		if age := last.Seen.Sub(at); !at.IsZero() && (limit == 0 || age <= time.Duration(limit)) {
			return fmt.Sprintf("the group's last %s backup is %s old", what, value.Rough(max(age, 0)))
		}
		return ""
	}
	full := recent("full", last.Full, in.MaxAge.Full)
	log := recent("log", last.Log, in.MaxAge.Log)
	switch {
	case t.Type == chain.Full:
		return full
	case t.Type == chain.Log && last.Log.IsZero():
		return recent("full", last.Full, in.MaxAge.Log) // which has started the chain
	case t.Type == chain.Log:
		return log
	case full != "" && log != "": // a differential leaves no trace, and these restore all that it would
		return full + ", and " + log
	}
	return recent("full or differential", value.Latest(last.Full, last.Diff), in.MaxAge.Diff)
}

// noEvidence is why a secondary fails a backup that it cannot take.
func (t *Task) noEvidence(in tasks.Input, why string) string {
	next := "add the primary to this job's servers, or run a job there"
	if !in.Server.SeesSessions || in.Database.Group == "" {
		next += "; if one runs there, grant VIEW SERVER STATE and VIEW ANY DEFINITION, so that this replica can show its backups"
	}
	return fmt.Sprintf("%s, and nothing shows that another replica has taken a %s backup within max_age; %s", why, t.Type, next)
}

// witness runs on a secondary once the job's runs on the other replicas have had their turn.
func (t *Task) witness(ctx context.Context, x tasks.Execution) (tasks.Result, error) {
	st, err := msdb.ReadChainState(ctx, x.Session, x.Database.Name)
	if err != nil {
		return tasks.Result{}, err
	}
	found, err := readEvidence(ctx, x.Session, x.Input, st)
	if err != nil {
		return tasks.Result{}, err
	}
	result := tasks.Result{Backups: recovery.Changes{keyOf(x.Input).SetEvidence(found)}}
	taken := t.takenInTime(x.Input, found)
	if taken == "" {
		return result, errors.New(t.noEvidence(x.Input, x.Step.Reason))
	}
	result.Skipped = x.Step.Reason + "; " + taken
	return result, nil
}

// standIn takes a backup unless the replica whose turn came first has.
func (t *Task) standIn(ctx context.Context, x tasks.Execution, step intent) (tasks.Result, error) {
	st, err := msdb.ReadChainState(ctx, x.Session, x.Database.Name)
	if err != nil {
		return tasks.Result{}, err
	}
	replica, err := t.takenDuringRun(x.Input, st)
	if err != nil {
		return tasks.Result{}, err
	}
	if replica == "" {
		return t.backUp(ctx, x, step)
	}
	result := tasks.Result{Skipped: "replica " + replica + " has taken the backup"}
	result.More, err = t.expiryOfEarlier(x.Input)
	return result, err
}

// expiryOfEarlier is the work that expires the files which a replica wrote before the roles changed.
func (t *Task) expiryOfEarlier(in tasks.Input) ([]tasks.Work, error) {
	if !t.retains() {
		return nil, nil
	}
	written, err := in.Backups.Latest(keyOf(in))
	if len(written) == 0 {
		return nil, err
	}
	return []tasks.Work{{Queue: tasks.Expiry, Steps: []tasks.Step{t.newRetentionStep(nil)}}}, nil
}
