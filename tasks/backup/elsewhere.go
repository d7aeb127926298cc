package backup

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// This file finds the backups that other replicas have taken. A replica leaves
// a backup to them only on such evidence.

// takenDuringRun names the replica that has taken this backup since the run began, or is empty.
func (t *Task) takenDuringRun(in tasks.Input, st state) (string, error) {
	records, err := groupRecords(in, st)
	for _, r := range records {
		if r.server != in.Instance && r.Type == t.Type && r.CopyOnly == t.CopyOnly && !r.Recorded.Before(in.RunStarted) {
			return r.server, nil
		}
	}
	return "", err
}

// groupRecords lists the last usable backups that maintd took on each replica.
func groupRecords(in tasks.Input, st state) (found []record, err error) {
	records, err := recallRecords(in.Memory, "", in.Database.Name, latestFact)
	for _, r := range records {
		// A login may be shown the fork and not the group, or the other way round.
		same := r.Fork() == st.fork || st.fork.ID == "" && r.Group != ""
		if same && r.Unusable == "" && r.Group == in.Database.Group {
			found = append(found, r)
		}
	}
	return found, err
}

// evidenceFact holds the evidence that a secondary last found.
const evidenceFact = "backup-evidence"

// evidence is when a group's last backups were taken, by maintd's clock.
type evidence struct {
	Full time.Time `json:"full,omitzero"`
	Diff time.Time `json:"diff,omitzero"`
	Log  time.Time `json:"log,omitzero"`
	// Seen is when the secondary was asked.
	Seen time.Time `json:"seen"`
}

func (e evidence) fact(in tasks.Input) tasks.Fact { return in.Fact(evidenceFact, "", tasks.Encode(e)) }

func readEvidence(ctx context.Context, s *sqlserver.Session, in tasks.Input, st state) (evidence, error) {
	var traces, last Age
	if err := traces.addTraces(ctx, s, in.Database, st.now); err != nil {
		return evidence{}, err
	}
	for kind, at := range map[chain.Type]time.Time{chain.Full: traces.Full, chain.Log: traces.Log} {
		if !at.IsZero() {
			last.note(kind, in.Now.Add(at.Sub(st.now)))
		}
	}
	records, err := groupRecords(in, st)
	for _, r := range records {
		last.note(r.Type, r.Recorded)
	}
	return evidence{last.Full, last.Diff, last.Log, in.Now}, err
}

// RenewEvidence asks a secondary again for its group's last backups, and records
// the answer. A weekly job sees only last week's, since this week's has not ended.
func RenewEvidence(ctx context.Context, in tasks.Input) error {
	if !in.Database.Secondary || !in.Database.Replicated {
		return nil
	}
	found, err := onPool(ctx, in.Pool, func(s *sqlserver.Session) (evidence, error) {
		st, err := readState(ctx, s, in.Database.Name)
		if err != nil {
			return evidence{}, err
		}
		return readEvidence(ctx, s, in, st)
	})
	if err != nil {
		return err
	}
	return in.Memory.Record(found.fact(in))
}

// takenInTime describes a backup that makes this job's needless on a secondary, or is empty.
func (t *Task) takenInTime(in tasks.Input, last evidence) string {
	recent := func(what string, at time.Time, limit value.Duration) string {
		if age := last.Seen.Sub(at); !at.IsZero() && (limit == 0 || age <= time.Duration(limit)) {
			return fmt.Sprintf("the group's last %s backup is %s old", what, value.Rough(max(age, 0)))
		}
		return ""
	}
	full, log := recent("full", last.Full, in.MaxAge.Full), recent("log", last.Log, in.MaxAge.Log)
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

// addTraces adds what a secondary shows of its group's last full and log backup, whoever took them.
func (a *Age) addTraces(ctx context.Context, s *sqlserver.Session, db tasks.Database, now time.Time) error {
	base, baseErr := readTime(ctx, s, "SELECT differential_base_time FROM sys.master_files WHERE database_id = @p1 AND file_id = 1", db.ID)
	log, logErr := readTime(ctx, s, "SELECT log_backup_time FROM sys.dm_db_log_stats(@p1)", db.ID)
	if !log.IsZero() {
		a.note(chain.Log, inZone(log, offsetOf(now)))
	}
	// Whether the base's time is local or UTC is not documented. The later reading raises no false alarm.
	for _, offset := range []time.Duration{offsetOf(now), 0} {
		if at := inZone(base, offset); !base.IsZero() && !at.After(now.Add(time.Minute)) {
			a.note(chain.Full, at)
		}
	}
	return cmp.Or(baseErr, logErr)
}

// readTime returns zero for never, and where the login or the version does not tell.
func readTime(ctx context.Context, s *sqlserver.Session, query string, databaseID int) (time.Time, error) {
	rows, err := sqlserver.Query(ctx, s, query, func(at *sql.NullTime) []any { return []any{at} }, databaseID)
	if s.Lost() || ctx.Err() != nil || sqlserver.Passing(err) {
		return time.Time{}, err
	}
	if len(rows) == 0 || rows[0].Time.Year() <= 1900 {
		return time.Time{}, nil
	}
	return rows[0].Time, nil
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
	st, err := readState(ctx, x.Session, x.Database.Name)
	if err != nil {
		return tasks.Result{}, err
	}
	found, err := readEvidence(ctx, x.Session, x.Input, st)
	if err != nil {
		return tasks.Result{}, err
	}
	result := tasks.Result{Facts: []tasks.Fact{found.fact(x.Input)}}
	taken := t.takenInTime(x.Input, found)
	if taken == "" {
		return result, errors.New(t.noEvidence(x.Input, x.Step.Reason))
	}
	result.Skipped = x.Step.Reason + "; " + taken
	return result, nil
}

// standIn takes a backup unless the replica whose turn came first has.
func (t *Task) standIn(ctx context.Context, x tasks.Execution, step intent) (tasks.Result, error) {
	st, err := readState(ctx, x.Session, x.Database.Name)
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
	written, err := in.Memory.Recall(in.Instance, in.Database.Name, latestFact)
	if len(written) == 0 {
		return nil, err
	}
	return []tasks.Work{{Queue: tasks.Expiry, Steps: []tasks.Step{t.retention(nil)}}}, nil
}
