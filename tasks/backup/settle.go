package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// attempt is a backup whose statement was, or was about to be, sent.
type attempt struct {
	record
	// Step is the ID of the step's intent.
	Step    string  `json:"step"`
	Outcome outcome `json:"outcome,omitempty"`
	// After is the last backup_set_id in msdb before the statement, or 0 if msdb did not tell.
	After int64 `json:"after"`
	// Marker is the LSN that the backup moves if it succeeds, as it was before.
	Marker     chain.LSN `json:"marker,omitempty"`
	SeesMarker bool      `json:"sees_marker,omitempty"`
}

// outcome is what the server answered. It is empty if no clear answer came.
type outcome string

const (
	succeeded outcome = "succeeded"
	failed    outcome = "failed"
	// notBegun is a failure that comes before anything is written.
	notBegun outcome = "not-begun"
)

// removalPatience is how long maintd keeps trying to read, or to remove, what an attempt left.
const removalPatience = 7 * 24 * time.Hour

func (a attempt) fact(in tasks.Input) tasks.Fact { return in.Fact(attemptFact, a.Tag, tasks.Encode(a)) }

// latestEnd dates a backup by maintd's clock, however long after it maintd learns of it.
func (a attempt) latestEnd(b backup) time.Time {
	const slack = 2 * time.Second // for what comes before the statement, and for msdb's whole seconds
	return a.Recorded.Add(max(b.Finished.Sub(b.Started), 0) + slack)
}

func (a attempt) movesMarker() bool { return !a.CopyOnly && a.Type != chain.Diff }

func (st state) marker(kind chain.Type) chain.LSN {
	if kind == chain.Log {
		return st.logStart
	}
	return st.base
}

// Inspect finds out whether a cancelled or lost backup finished, and removes its files if not.
func (t *Task) Inspect(ctx context.Context, x tasks.Execution) (tasks.Result, bool, error) {
	step, err := tasks.Decode[intent](x.Step.Intent)
	if err != nil || step.Type == "" { // only a backup has one
		return tasks.Result{}, false, err
	}
	r := t.runner(x)
	r.step = step.ID
	done, err := r.settleAll(ctx, func(a attempt) bool { return a.Step == step.ID })
	return r.result, done, err
}

// leftovers is the intent of a settle step.
type leftovers struct {
	// Tags names the attempts. Any other may be running.
	Tags []string `json:"tags"`
	// Since is the backup that was taken after them, which msdb may not list.
	Since *record `json:"since,omitempty"`
}

// settleLater sends a step for the attempts of a backup's queue that are left after it.
func (r *runner) settleLater(kind chain.Type, taken *record) error {
	attempts, err := tasks.Recall[attempt](r.x.Input, attemptFact)
	left := leftovers{Since: taken}
	for tag, a := range attempts {
		if queueFor(a.Type) == queueFor(kind) && !r.settled[tag] {
			left.Tags = append(left.Tags, tag)
		}
	}
	if len(left.Tags) > 0 {
		r.sendAfter(kind, tasks.Step{Kind: settleStep, Reason: "the outcome of a backup is not on record", Intent: tasks.Encode(left)})
	}
	return err
}

// settleLeftovers takes the time that a backup could not spare.
func (t *Task) settleLeftovers(ctx context.Context, x tasks.Execution) (tasks.Result, error) {
	left, err := tasks.Decode[leftovers](x.Step.Intent)
	if err != nil {
		return tasks.Result{}, err
	}
	r := t.runner(x)
	r.patient, r.since = true, left.Since
	_, err = r.settleAll(ctx, func(a attempt) bool { return slices.Contains(left.Tags, a.Tag) })
	return r.result, err
}

// settleAll settles the chosen attempts, and reports whether one of them did this step's work.
func (r *runner) settleAll(ctx context.Context, chosen func(attempt) bool) (done bool, err error) {
	attempts, err := tasks.Recall[attempt](r.x.Input, attemptFact)
	if err != nil {
		return false, err
	}
	for _, a := range slices.SortedFunc(maps.Values(attempts), func(a, b attempt) int { return a.Recorded.Compare(b.Recorded) }) {
		if !chosen(a) {
			continue
		}
		written, err := r.settle(ctx, a)
		switch {
		case err != nil && r.files.broken(ctx):
			return false, err
		case err != nil:
			r.warn(err.Error())
		case written != nil && written.ID != "" && a.Step == r.step && !done:
			r.result.Output, done = "The backup had finished: "+strings.Join(written.paths(), ", "), true
			r.follow(*written)
		}
	}
	return done, nil
}

// settle turns an attempt into a record, or removes its files and returns nil.
// On an error the attempt stays.
func (r *runner) settle(ctx context.Context, a attempt) (written *record, err error) {
	since, unread := r.readSince(ctx, a)
	if i := slices.IndexFunc(since, a.describes); i >= 0 {
		written, err = r.adopt(a, since[i])
	} else {
		written, err = r.settleUnlisted(ctx, a, since, unread)
	}
	if err != nil {
		return nil, fmt.Errorf("the backup to %s is not settled yet: %w", a.Copies[0][0], err)
	}
	r.remember(r.x.Fact(attemptFact, a.Tag, nil))
	r.settled[a.Tag] = true
	return written, nil
}

// readSince lists the database's backups from an attempt on. The attempt's own has all details.
func (r *runner) readSince(ctx context.Context, a attempt) ([]backup, error) {
	database, condition := r.x.Database.Name, "s.backup_set_id > @p1 AND s.database_name = @p2"
	if a.After == 0 {
		days := max(int(r.x.Now.Sub(a.Recorded).Hours()/24), 0) + 2
		condition += fmt.Sprintf(" AND s.backup_finish_date > DATEADD(day, -%d, GETDATE())", days)
	}
	read := func(ctx context.Context, s *sqlserver.Session) ([]backup, error) {
		since, err := readBackups(ctx, s, condition, a.After, database)
		i := slices.IndexFunc(since, a.describes)
		if i < 0 {
			return since, err
		}
		own := []*backup{&since[i]}
		if err := errors.Join(addFiles(ctx, s, database, own), addKeys(ctx, s, database, own)); err != nil {
			return nil, err
		}
		return since, nil
	}
	if r.patient {
		return onPool(ctx, r.x.Pool, func(s *sqlserver.Session) ([]backup, error) { return read(ctx, s) })
	}
	return sqlserver.Glance(ctx, r.x.Pool, "msdb", read)
}

// adopt completes the record of a backup with what msdb or its header says.
func (r *runner) adopt(a attempt, b backup) (*record, error) {
	in, written := r.x.Input, a.record
	latest, err := tasks.Recall[record](in, latestFact)
	if err != nil {
		return nil, err
	}
	b.Copies, b.Access, b.Unusable = a.Copies, a.Access, cmp.Or(a.Unusable, b.Unusable)
	written.backup, written.Recorded = b, value.Earliest(in.Now.Add(time.Since(r.began)), a.latestEnd(b))
	if last := latest[written.latestKey()]; a.Step == r.step || b.follows(last.backup) {
		r.remember(written.asLatest(in))
		if b.Type == chain.Log && slices.Equal(b.Files, last.Files) {
			written.Files = nil // thousands of log backups need not repeat them
		}
	}
	r.remember(written.facts(in)...)
	return &written, nil
}

func (b backup) follows(other backup) bool {
	if b.Fork() == other.Fork() {
		return other.Last.Before(b.Last)
	}
	return b.Finished.After(other.Finished)
}
