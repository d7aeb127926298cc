package backup

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
)

var errNoFiles = errors.New("none of its files exists")

// examine describes an attempt's backup from a copy that is whole, and rules
// out those before it that are not. Without one, it returns the mildest flaw.
func (r *runner) examine(ctx context.Context, a *recovery.Attempt) (recovery.Backup, error) {
	found := media.Survey{}
	if a.Outcome != recovery.Succeeded {
		var err error
		found, err = r.files.FindAll(ctx, a.AllPaths())
		if err != nil {
			return recovery.Backup{}, msdb.NoVerdictFrom(err)
		}
	}
	mildest := errNoFiles
	var damaged [][]string
	for _, stripes := range a.Copies {
		if found.All(stripes, media.Absent) || a.Outcome == recovery.NotBegun && found.All(stripes, media.Unknown) {
			continue
		}
		b, flaw := r.examineCopy(ctx, *a, stripes, found)
		if flaw == nil {
			a.RuleOut(damaged)
			return b, nil
		}
		if msdb.GravityOf(flaw) != msdb.NoVerdict {
			damaged = append(damaged, stripes)
		}
		if errors.Is(mildest, errNoFiles) || msdb.GravityOf(flaw) < msdb.GravityOf(mildest) {
			mildest = flaw
		}
	}
	return recovery.Backup{}, mildest
}

func (r *runner) examineCopy(ctx context.Context, a recovery.Attempt, stripes []string, found media.Survey) (recovery.Backup, error) {
	s := r.x.Session
	left := slices.DeleteFunc(slices.Clone(stripes), func(path string) bool { return found[path] == media.Absent })
	headers, err := msdb.ReadHeaders(ctx, s, left[0], a.Access)
	if err != nil {
		return recovery.Backup{}, err
	}
	if len(left) < len(stripes) {
		return recovery.Backup{}, msdb.ErrStripeGone
	}
	// A header is written first, so only reading on to the end shows that the backup is complete.
	if a.Outcome != recovery.Succeeded {
		if err := r.readThrough(ctx, a, stripes); err != nil {
			return recovery.Backup{}, err
		}
	}
	if a.Started.IsZero() { // an earlier release did not note the server's zone
		st, err := msdb.ReadChainState(ctx, s, r.x.Database.Name)
		if err != nil {
			return recovery.Backup{}, msdb.NoVerdictFrom(err)
		}
		a.Started = st.Now
	}
	b := headers[0].Describe(msdb.OffsetOf(a.Started))
	b.Files, err = msdb.ReadFileList(ctx, s, left[0], a.Access)
	if err == nil {
		err = msdb.AddKeys(ctx, s, r.x.Database.Name, []*msdb.Listed{&b})
	}
	return b.Backup, msdb.NoVerdictFrom(err)
}

// readThrough verifies a copy. Where a backup or an abort is waiting, it gives up soon.
func (r *runner) readThrough(ctx context.Context, a recovery.Attempt, stripes []string) error {
	statement := media.VerifySQL(stripes, a.Checksum, a.Access)
	if r.patient {
		_, err := r.x.Exec(ctx, statement)
		return err
	}
	r.x.Sent(statement)
	flaw, err := sqlserver.Glance(ctx, r.x.Pool, stripes[0], func(ctx context.Context, s *sqlserver.Session) (flaw, err error) {
		_, flaw = s.Exec(ctx, statement)
		return flaw, nil
	})
	return cmp.Or(msdb.NoVerdictFrom(err), flaw) // a session that cannot be had says nothing of the file
}
