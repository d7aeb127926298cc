package dispatcher

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/admission"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
)

// sites are the servers that a run works on: its home, and those that it visits because its work names them.
type sites struct {
	ctx     context.Context // the run's
	parts   *parts
	journal *journal
	job     config.Job
	terms   admission.Terms
	fail    func(error)
	// home is how the run stands on its own server, also before it has connected.
	home *admission.Standing
	// background are the goroutines that open the servers and watch them.
	background sync.WaitGroup

	mu     sync.Mutex
	joined []*site // the run's own server first
}

func newSites(ctx context.Context, p *parts, journal *journal, job config.Job, fail func(error), terms admission.Terms) *sites {
	s := &sites{ctx: ctx, parts: p, journal: journal, job: job, terms: terms, fail: fail}
	s.home = s.newStanding(job.Server)
	return s
}

func (s *sites) newStanding(server config.Server) *admission.Standing {
	terms := s.terms
	terms.Server = server.Name
	terms.Address = server.DSN.Address()
	return s.parts.admission.NewStanding(terms)
}

// openHome makes the run's own server ready for its steps.
func (s *sites) openHome(hurried bool, record recordArrival) (*site, error) {
	return s.open(s.job, s.home, hurried, record)
}

func (s *sites) open(job config.Job, standing *admission.Standing, hurried bool, record recordArrival) (*site, error) {
	p, err := planner.New(job, s.parts.sources, s.terms.Started)
	if err != nil {
		return nil, err
	}
	opened := &site{parts: s.parts, journal: s.journal, planner: p, standing: standing}
	err = opened.connect(s.ctx, hurried)
	if err == nil {
		opened.mark = s.markOf(p)
		err = opened.join(record, s.fail)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	s.add(opened)
	if err := opened.makeReady(s.ctx); err != nil {
		return nil, err
	}
	s.background.Go(func() { opened.watch.Loop(s.ctx) })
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

// openVisit makes another server ready in the background, and then calls arrived.
func (s *sites) openVisit(name string, arrived func(*site, error)) {
	s.background.Go(func() {
		server, err := planner.ServerNamed(s.job, name)
		if err != nil {
			arrived(nil, err)
			return
		}
		job := s.job
		job.Server = server
		job.Peers = nil
		const hurried = true // its work fails, and the next run tries again
		arrived(s.open(job, s.newStanding(server), hurried, func(tx *state.Tx, p *planner.Planner) error {
			return history.SaveVisit(tx, s.markOf(p))
		}))
	})
}

// standings say how the run stands on each server, its own first.
func (s *sites) standings() []*admission.Standing {
	standings := []*admission.Standing{s.home}
	for _, joined := range s.all() {
		if joined.mark.Visit {
			standings = append(standings, joined.standing)
		}
	}
	return standings
}

// leastHeld is the standing that speaks for the run, which is held only if it is held wherever it has work.
func (s *sites) leastHeld() *admission.Standing {
	busy := slices.DeleteFunc(s.standings(), func(standing *admission.Standing) bool { return standing.Work.Counts().Open == 0 })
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
func (s *sites) close(why *stop) (cleared bool, err error) {
	s.background.Wait()
	cleared = true
	for _, joined := range s.all() {
		if why.cause == aborted && !why.keepPaused {
			err = errors.Join(err, joined.abandon(s.ctx))
		}
		if !joined.leave(s.ctx, why) {
			cleared = false
		} else if joined.mark.Visit {
			err = errors.Join(err, s.parts.history.ForgetMark(joined.mark))
		}
	}
	return cleared, err
}
