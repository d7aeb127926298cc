package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// sites are the servers that a run works on: its own, and those that its work names.
type sites struct {
	parts   *parts
	journal *journal
	job     config.Job
	terms   admission.Terms
	fail    func(error)
	// home is how the run stands on its own server, also before it has connected.
	home     *admission.Run
	watching sync.WaitGroup

	mu     sync.Mutex
	joined []*site // the run's own server first
	// visits open each other server once, by its name.
	visits map[string]func() (*site, error)
}

func newSites(p *parts, journal *journal, job config.Job, fail func(error), terms admission.Terms) *sites {
	s := &sites{parts: p, journal: journal, job: job, terms: terms, fail: fail, visits: map[string]func() (*site, error){}}
	s.home = s.newStanding(job.Server)
	return s
}

func (s *sites) newStanding(server config.Server) *admission.Run {
	terms := s.terms
	terms.Server = server.Name
	terms.Address = server.DSN.Address()
	return s.parts.admission.NewRun(terms)
}

// openHome makes the run's own server ready for its steps.
func (s *sites) openHome(ctx context.Context, hurried bool, claim claim) (*site, error) {
	return s.open(ctx, s.job, s.home, hurried, claim)
}

func (s *sites) open(ctx context.Context, job config.Job, standing *admission.Run, hurried bool, claim claim) (*site, error) {
	p, err := planner.New(job, s.parts.sources, s.terms.Started)
	if err != nil {
		return nil, err
	}
	opened := &site{parts: s.parts, journal: s.journal, planner: p, standing: standing}
	err = opened.connect(ctx, hurried)
	if err == nil {
		opened.mark = s.markOf(p)
		err = opened.join(claim, s.fail)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	s.add(opened)
	if err := opened.makeReady(ctx); err != nil {
		return nil, err
	}
	s.watching.Go(func() { opened.watch.Loop(ctx) })
	return opened, nil
}

func (s *sites) markOf(p *planner.Planner) history.Mark {
	return history.Mark{
		Run:      s.terms.ID,
		Task:     s.job.TaskName,
		Server:   p.Job.Server.Name,
		Instance: p.Instance,
		Token:    p.Pool.Token(),
		Visit:    p.Job.Server.Name != s.job.Server.Name,
	}
}

func (s *sites) add(opened *site) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.joined = append(s.joined, opened)
}

func (s *sites) all() []*site {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.joined[:len(s.joined):len(s.joined)]
}

// openFor makes the servers that some work names ready. Work whose server is not ready fails.
func (s *sites) openFor(ctx context.Context, work []tasks.Work) (placed []tasks.Work, failed []tasks.Skip) {
	placed = work[:0]
	for _, w := range work {
		if s.isHome(w) {
			placed = append(placed, w)
		} else if _, err := s.visit(ctx, w.Server)(); err != nil {
			reason := fmt.Sprintf("it must run on %s: %v", w.Server, err)
			failed = append(failed, tasks.Skip{Schema: w.Schema, Table: w.Table, Reason: reason, Fails: true})
		} else {
			placed = append(placed, w)
		}
	}
	return placed, failed
}

func (s *sites) isHome(work tasks.Work) bool {
	return work.Server == "" || work.Server == s.job.Server.Name
}

// visit returns the function that opens another server, or says what came of opening it.
func (s *sites) visit(ctx context.Context, name string) func() (*site, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.visits[name] == nil {
		s.visits[name] = sync.OnceValues(func() (*site, error) { return s.openVisit(ctx, name) })
	}
	return s.visits[name]
}

func (s *sites) openVisit(ctx context.Context, name string) (*site, error) {
	server, err := serverNamed(s.job, name)
	if err != nil {
		return nil, err
	}
	job := s.job
	job.Server = server
	job.Peers = nil
	const hurried = true // the run's other work must not wait for it
	return s.open(ctx, job, s.newStanding(server), hurried, func(tx *state.Tx, p *planner.Planner) error {
		return history.SaveVisit(tx, s.markOf(p))
	})
}

func serverNamed(job config.Job, name string) (config.Server, error) {
	fleet := job.Fleet()
	at := slices.IndexFunc(fleet, func(s config.Server) bool { return s.Name == name })
	if at < 0 {
		return config.Server{}, fmt.Errorf("the config has no server %s; add it under servers", name)
	}
	return fleet[at], nil
}

// of returns the site of work that openFor has placed.
func (s *sites) of(work tasks.Work) *site {
	all := s.all()
	if s.isHome(work) {
		return all[0]
	}
	return all[slices.IndexFunc(all, func(other *site) bool { return other.mark.Server == work.Server })]
}

// standings say how the run stands on each server, its own first.
func (s *sites) standings() []*admission.Run {
	standings := []*admission.Run{s.home}
	for _, joined := range s.all() {
		if joined.mark.Visit {
			standings = append(standings, joined.standing)
		}
	}
	return standings
}

// leading is the standing that speaks for the run: it is held only if it is held wherever it has work.
func (s *sites) leading() *admission.Run {
	busy := slices.DeleteFunc(s.standings(), func(standing *admission.Run) bool { return standing.Work.Counts().Open == 0 })
	for _, standing := range busy {
		if standing.Holds.Standstill().Cause == admission.NotHeld {
			return standing
		}
	}
	if len(busy) > 0 {
		return busy[0]
	}
	return s.home
}

// counts adds up the run's tables on all servers.
func (s *sites) counts() (sum admission.Counts) {
	for _, standing := range s.standings() {
		counts := standing.Work.Counts()
		sum.Open += counts.Open
		sum.Finished += counts.Finished
		sum.Readers += counts.Readers
		sum.Finishing += counts.Finishing
	}
	return sum
}

// close leaves every server, and reports whether no session of the run is left on any. Its error fails the run.
func (s *sites) close(ctx context.Context, why *stop) (cleared bool, err error) {
	s.watching.Wait()
	cleared = true
	for _, joined := range s.all() {
		if why.cause == aborted && !why.keepPaused {
			err = errors.Join(err, joined.abandon(ctx))
		}
		if !joined.leave(ctx, why) {
			cleared = false
		} else if joined.mark.Visit {
			err = errors.Join(err, s.parts.history.ForgetMark(joined.mark))
		}
	}
	return cleared, err
}
