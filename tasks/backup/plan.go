package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// Plan decides whether this server backs the database up, and with which type.
func (t *Task) Plan(ctx context.Context, in tasks.Input) (tasks.Plan, error) {
	if skip := t.leftOut(in.Server, in.Database); skip.Reason != "" {
		return tasks.Plan{Skips: []tasks.Skip{skip}}, nil
	}
	s, err := in.Pool.Catalog(ctx, "")
	if err != nil {
		return tasks.Plan{}, mustFail(ctx, in, err)
	}
	defer s.Release()
	p := &planner{Task: t, in: in, session: s}
	err = p.decide(ctx)
	if err == nil {
		err = p.addRecheck()
	}
	if err == nil && in.Preview {
		err = p.preview(ctx)
	}
	return p.plan, mustFail(ctx, in, err)
}

// leftOut says why a database gets no backup, from what sys.databases tells.
// A state that someone chose is a skip. Any other fails the run.
func (t *Task) leftOut(server sqlserver.Server, db tasks.Database) tasks.Skip {
	skip := func(reason string) tasks.Skip { return tasks.Skip{Reason: reason} }
	switch {
	case db.Name == "tempdb":
		return tasks.Skip{Reason: "tempdb cannot be backed up; remove it from the job", Fails: true}
	case db.Snapshot:
		return skip("the database is a snapshot")
	case db.Standby:
		return skip("the database is in standby")
	case t.Updateability == "read_write" && db.ReadOnly, t.Updateability == "read_only" && !db.ReadOnly:
		return skip("the job takes only " + strings.ReplaceAll(t.Updateability, "_", "-") + " databases")
	case t.Type == chain.Log && db.InstanceMaster():
		return skip("master allows no log backups")
	case t.Type == chain.Log && db.Recovery == "simple":
		return skip(simpleRecovery)
	case db.State == "offline" && db.Named:
		return tasks.Skip{Reason: "the job names this database, but it is offline; bring it online, or take it out of the job", Fails: true}
	case db.State != "online":
		return tasks.Skip{Reason: db.Closed(), Fails: db.State != "offline" && db.State != "restoring"}
	}
	return tasks.Skip{Reason: t.unsupported(server), Fails: true}
}

const simpleRecovery = "the database is in simple recovery"

// planner builds one database's plan.
type planner struct {
	*Task
	in      tasks.Input
	session *sqlserver.Session
	state   msdb.ChainState
	plan    tasks.Plan
}

func (p *planner) decide(ctx context.Context) (err error) {
	db := p.in.Database
	p.state, err = msdb.ReadChainState(ctx, p.session, db.Name)
	if err != nil {
		return err
	}
	if p.Type == chain.Log && !p.IncludeLogShipped {
		shipped, err := p.shipped(ctx)
		switch {
		case sqlserver.Denied(err):
			return fmt.Errorf("cannot tell whether the database is log-shipped; "+
				"grant SELECT on msdb.dbo.log_shipping_primary_databases, or set include_log_shipped: %w", err)
		case err != nil:
			return err
		case shipped:
			return p.skip("log shipping backs up this database's log", false)
		}
	}
	if db.Secondary && db.Replicated {
		return p.onSecondary(ctx)
	}
	if p.Type == chain.Diff && db.InstanceMaster() {
		return p.addFull(ctx, "master allows only full backups", false)
	}
	if p.Type == chain.Log && db.ReadOnly && p.state.LogStart == "" {
		return p.skip("the database is read-only and has no log chain", false)
	}

	missing, err := p.missingBaseNow(ctx)
	if err != nil {
		return err
	}
	if missing != "" {
		if err := p.withoutBase(ctx, missing); err != nil || p.Type == chain.Diff || p.state.LogStart == "" {
			return err
		}
		// The log can be backed up all the same, and must not wait for the full backup.
	}
	return p.addUnlessPreferredDoes(ctx)
}

// shipped waits for msdb only if someone else may have backed the log up since maintd's last backup.
func (p *planner) shipped(ctx context.Context) (bool, error) {
	read := func(ctx context.Context, s *sqlserver.Session) (bool, error) {
		return logShipped(ctx, s, p.in.Database.Name)
	}
	shipped, err := sqlserver.Glance(ctx, p.in.Pool, "msdb", read)
	if err == nil || sqlserver.Denied(err) || ctx.Err() != nil {
		return shipped, err
	}
	own, err := p.in.Backups.Latest(groupKeyOf(p.in))
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(own, func(r recovery.Record) bool { return r.Fork() == p.state.Fork && !r.Last.Before(p.state.LogStart) }) {
		return false, nil
	}
	return read(ctx, p.session)
}

// missingBaseNow never lets msdb keep a log backup waiting: a later run looks for its base.
func (p *planner) missingBaseNow(ctx context.Context) (string, error) {
	if p.Type != chain.Log {
		return p.missingBase(ctx, p.session, p.in, p.state)
	}
	missing, err := p.findBase(ctx, p.in, p.state, func(read fullReader) ([]msdb.Listed, error) {
		return sqlserver.Glance(ctx, p.in.Pool, "msdb", read)
	})
	if err != nil && ctx.Err() == nil {
		p.plan.Warnings = append(p.plan.Warnings, "cannot tell whether each log chain starts from a full backup: "+err.Error())
		return "", nil
	}
	return missing, err
}

func (p *planner) withoutBase(ctx context.Context, missing string) error {
	if refusal := p.refusesFull(missing); refusal != "" {
		return p.skip(refusal, true)
	}
	if reason, err := backingOff(p.in, missing); reason != "" || err != nil {
		return errors.Join(err, p.skip(reason, true))
	}
	p.plan.Warnings = append(p.plan.Warnings, p.fullInstead(p.in.Database, missing))
	return p.addFull(ctx, missing, true)
}

// refusesFull says why a missing base is not made up for, or is empty.
func (t *Task) refusesFull(missing string) string {
	switch {
	case t.OnNoBase == "fail":
		return missing + ", and on_no_base is fail; take a full backup"
	case t.CopyOnly:
		return missing + ", and a copy-only job starts no chain; take a full backup"
	}
	return ""
}

func (t *Task) fullInstead(db tasks.Database, why string) string {
	return fmt.Sprintf("the %s backup of %s becomes a full one: %s", t.Type, sqlserver.Name(db.Name), why)
}

func (p *planner) addOwnType(ctx context.Context, step intent, reason string) error {
	c, known, err := p.readChanges(ctx, p.session, p.in, p.state)
	if err != nil && (p.session.Lost() || ctx.Err() != nil) {
		return err
	}
	if err != nil && p.goesByChanges() {
		const warning = "cannot tell how much has changed, so the options that depend on it do not apply: "
		p.plan.Warnings = append(p.plan.Warnings, warning+err.Error())
	}
	step.Type = p.Type
	switch {
	case p.Type == chain.Full:
		step.Size = p.state.Size
	case !known:
	case p.Type == chain.Log:
		age := p.state.Now.Sub(c.lastLog)
		if c.log < p.MinLogSize && age >= 0 && age < time.Duration(p.MaxLogInterval) {
			return p.skip(fmt.Sprintf("less than %v of log since the backup %s ago", p.MinLogSize, value.Rough(age)), false)
		}
		step.Size = max(c.log, msdb.PageSize)
	case c.allocated < p.FullIfSmaller:
		return p.addFull(ctx, fmt.Sprintf("the database is smaller than %v", p.FullIfSmaller), false)
	case p.FullIfChanged > 0 && c.modified*100 >= c.allocated*value.Size(p.FullIfChanged):
		return p.addFull(ctx, fmt.Sprintf("%d%% of the database has changed", c.modified*100/max(c.allocated, 1)), false)
	default:
		step.Size = max(c.modified, msdb.PageSize)
	}
	return p.add(ctx, step, reason)
}

func (p *planner) addFull(ctx context.Context, why string, forBase bool) error {
	step := intent{Type: chain.Full, Size: p.state.Size, ForBase: forBase}
	return p.add(ctx, step, fmt.Sprintf("in place of a %s backup: %s", p.Type, why))
}

func (p *planner) add(ctx context.Context, step intent, reason string) (err error) {
	o := p.optionsFor(step.Type, p.in)
	if problem := o.unsupported(p.in.Server); problem != "" {
		return p.skip(problem, true)
	}
	if p.state.Encrypted && p.in.Server.Edition == sqlserver.AzureInstance {
		ids, err := readServiceManaged(ctx, p.session)
		if err != nil {
			return err
		}
		if slices.Contains(ids, p.in.Database.ID) {
			p.plan.Skips = append(p.plan.Skips, serviceManagedSkip(p.in.Database))
			return nil
		}
	}
	// Without a size, a guess keeps the larger databases first.
	size := cmp.Or(step.Size, p.state.Size/20)
	step.ID = media.NewTag()
	step.Encrypted = p.state.Encrypted
	step.Size, err = p.sizeToStripe(ctx, o, step.Size)
	if err != nil {
		return err
	}
	step.Site, err = o.readSite(ctx, p.session, p.in, p.state)
	if err != nil {
		return err
	}
	if _, err := o.naming(p.in, step, p.state.Now, step.ID).copies(); err != nil {
		return err
	}
	pages := int64(size / msdb.PageSize)
	steps := []tasks.Step{{Kind: "backup-" + string(step.Type), Reason: reason, Pages: pages, Intent: tasks.Encode(step)}}
	if p.in.Preview && o.Verify {
		steps = append(steps, tasks.Step{Kind: verifyStep, Pages: pages, Intent: steps[0].Intent})
	}
	p.plan.Work = append(p.plan.Work, tasks.Work{Queue: queueFor(step.Type), Steps: steps})
	return nil
}

func (p *planner) skip(reason string, fails bool) error {
	p.plan.Skips = append(p.plan.Skips, tasks.Skip{Reason: reason, Fails: fails})
	return nil
}

// preview adds what retention would delete if the planned backups succeed.
func (p *planner) preview(ctx context.Context) error {
	if !p.retains() || len(p.plan.Work) == 0 {
		return nil
	}
	var planned []recovery.Record
	if p.plan.Work[0].Steps[0].Kind == "backup-"+string(chain.Full) {
		fork := p.state.Fork
		full := chain.Set{ID: "planned", Type: chain.Full, CopyOnly: p.optionsFor(chain.Full, p.in).CopyOnly,
			First: chain.Highest, Last: chain.Highest, Family: fork.Family, FirstFork: fork.ID, LastFork: fork.ID, Finished: p.state.Now}
		planned = append(planned, recovery.Record{
			Backup: recovery.Backup{Set: full}, Job: p.in.Job, Group: p.in.Database.Group, Recorded: p.in.Now,
		})
	}
	verdict, err := p.retentionOf(p.in).Judge(ctx, p.session, planned)
	if err != nil {
		return err
	}
	p.plan.Warnings = append(p.plan.Warnings, verdict.Warnings(p.in.Database.Name)...)
	last := &p.plan.Work[len(p.plan.Work)-1]
	if last.Steps[0].Kind == retentionStep {
		last.Steps = nil
	}
	last.Steps = append(last.Steps, p.newRetentionStep(recovery.PathsOf(verdict.Expired)))
	return nil
}

func logShipped(ctx context.Context, s *sqlserver.Session, database string) (bool, error) {
	rows, err := sqlserver.Query(ctx, s, "SELECT 1 FROM msdb.dbo.log_shipping_primary_databases WHERE primary_database = @p1",
		func(one *int) []any { return []any{one} }, database)
	return len(rows) > 0, err
}
