//go:build !windows

package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

var (
	soakRounds   = flag.Int("soak.rounds", 1, "how many rounds TestSoak plays")
	soakSeed     = flag.Int("soak.seed", 1, "the first round's seed; the others count up from it")
	soakParallel = flag.Int("soak.parallel", 12, "how many rounds are played side by side")
)

// TestSoak plays rounds of faults against real processes. docs/testing.md describes it.
func TestSoak(t *testing.T) {
	t.Parallel()
	var rounds sync.WaitGroup
	var mu sync.Mutex
	seen, seats := tally{}, make(chan struct{}, *soakParallel)
	for i := range *soakRounds {
		seats <- struct{}{}
		rounds.Go(func() {
			defer func() { <-seats }()
			t.Run(fmt.Sprint("seed=", *soakSeed+i), func(t *testing.T) {
				r := newRound(t, *soakSeed+i)
				r.play()
				e := r.gather()
				e.check()
				mu.Lock()
				defer mu.Unlock()
				seen.add(e)
			})
		})
	}
	rounds.Wait()
	t.Log(seen)
}

// The limits of the config. A reload moves max_readers between 1 and soakReaders.
const soakReaders, soakCores, soakBackups, soakShared = 2, 3, 1, 3

// The log job's interval, and each max_age, by which a secondary judges the other replica's backups.
const soakLogInterval, soakMaxAge = 3 * time.Second, 10 * time.Second

// longestLogGap is how long a database may go without a log backup while its server answers.
const longestLogGap = 3*soakLogInterval + 90*time.Second

const soakConfig = `
state: state
log: {file: daemon.log}
limits: {host: {readers: %d}}
defaults:
  server: {max_readers: %d, max_cores: %d, max_backups: %[4]d, max_log_backups: %[4]d, limits: host, max_age: {full: %[5]s, log: %[5]s}}
  job: {schedule: none}
  options:
    backup: {directory: '\\nas\backup', keep_chains: 1}
servers: {solo: {dsn: '%s'}, east: {dsn: '%s'}, west: {dsn: '%s'}}
jobs:
`

var soakJobs = []struct{ name, keys string }{
	{"stats", "task: update-stats, options: {sample: full, only_modified: false}"},
	{"reindex", "task: reindex, options: {resumable: always}"},
	{"full", "task: backup, options: {verify: true}"},
	{"logs", "task: backup, options: {type: log}"},
	{"check", "task: checkdb, options: {checks: [tables, allocation]}"},
	{"script", "task: sql, options: {statement: 'UPDATE STATISTICS {table} WITH " + scriptMark + ", MAXDOP = 1'}"},
}

// scriptMark tells the sql task's statements from those of update-stats.
const scriptMark = "SAMPLE 77 PERCENT"

// round is a fresh state directory and three servers: one alone, and two in an availability group.
type round struct {
	*desk
	random   *rand.Rand
	servers  []*soakServer
	primary  int
	patience time.Duration // with idle servers; longer on a slow machine
	daemon   *process
	commands []*process // in the order started
	outages  sync.WaitGroup
	// unscheduled are the times without a daemon.
	unscheduled []span
	story       []string
}

// soakServer notes the time of each line of its simulator's journal.
type soakServer struct {
	*simulator.Server
	databases []estate.Database
	proxy     *simtest.Proxy
	address   string // the proxy's
	// absent are the times when it did not answer, and secondary those when it was one.
	absent, secondary []span
	// silent are those of the absent times when its proxy held back what was sent.
	silent []span

	mu    sync.Mutex
	times []time.Time
}

func (s *soakServer) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.times = append(s.times, time.Now())
	return len(line), nil
}

// span is a stretch of time. One that has not ended has no to.
type span struct{ from, to time.Time }

func (s span) overlaps(from, to time.Time) bool {
	return !s.from.After(to) && (s.to.IsZero() || !s.to.Before(from))
}

// directDSN spares the rounds their TLS handshakes. dsn leads through the proxy.
func (s *soakServer) directDSN() string { return s.DSN() + "&encrypt=disable" }
func (s *soakServer) dsn() string       { return strings.Replace(s.directDSN(), s.Address(), s.address, 1) }

func soakEstate(name string) estate.Estate {
	e := simtest.Shop(8500, 2000, 1200)
	e.Server = estate.Server{Name: name, Cores: 4}
	if name == "solo" {
		e.Databases = append(e.Databases, estate.Database{Name: "Tiny", Tables: simtest.Shop(1500).Databases[0].Tables})
		return e
	}
	e.Databases[0].Name, e.Databases[0].Group, e.Databases[0].Tables = "Sales", "AG", e.Databases[0].Tables[1:]
	e.Server.Groups = []estate.Group{{Name: "AG", Primary: "east", Replicas: []estate.Replica{{Name: "east", Readable: true}, {Name: "west", Readable: true}}}}
	return e
}

func newRound(t *testing.T, seed int) *round {
	r, network := &round{random: rand.New(rand.NewPCG(uint64(seed), 0)), primary: 1}, &simulator.Network{}
	for _, name := range []string{"solo", "east", "west"} {
		e := soakEstate(name)
		s := &soakServer{databases: e.Databases}
		if options := (simulator.Options{Speed: 4, Journal: s}); name == "solo" {
			r.desk = newDesk(t, e, options)
			s.Server = r.server
		} else {
			options.Network = network
			s.Server = simtest.Listen(t, e, options)
		}
		s.proxy = simtest.NewProxy(t, s.Server)
		s.address = s.proxy.Listen(t)
		r.servers = append(r.servers, s)
	}
	r.servers[2].secondary, r.unscheduled = []span{{}}, []span{{}}
	r.env = append(r.env, "MAINTD_PASSWORD="+simulator.Password)
	t.Cleanup(func() {
		if r.outages.Wait(); t.Failed() {
			t.Logf("to replay: go test ./cmd/maintd -run TestSoak -soak.seed %d\nthe state, log and journals are in %s\n%s", seed, r.keep(), strings.Join(r.story, "\n"))
		}
	})
	return r
}

// soakFaults all happen in every round, in the seed's order and to the seed's victims.
var soakFaults = []func(*round){
	(*round).abort, (*round).interruptRun, (*round).killAll, (*round).restartDaemon, (*round).reload,
	(*round).dropConnections, (*round).stallLogins, (*round).restartServer, (*round).failOver, (*round).spoilStatement, (*round).spoilStatement,
	(*round).loseReplies, (*round).silencePeer, (*round).addLatency,
}

func (r *round) play() {
	r.configure(true)
	began := time.Now()
	r.await(r.launch("config", "check")).expect(0)
	r.patience = 300*time.Millisecond + min(10*time.Since(began), 5*time.Second)
	if r.random.IntN(2) == 0 { // else a `maintd run` is the first owner
		r.startDaemon()
	}
	for _, jobs := range [][]string{{"stats", "full", "script"}, {"reindex", "logs", "check"}} {
		r.launch(append([]string{"run"}, jobs...)...)
	}
	for n, i := range r.random.Perm(len(soakFaults)) {
		r.awaitWork()
		if soakFaults[i](r); n%3 == 2 {
			r.run()
		}
	}

	r.outages.Wait()
	r.tell("the faults end")
	for _, s := range r.servers {
		s.ClearFaults()
		s.proxy.LoseReply(nil)
		s.proxy.Delay(0)
		for _, session := range s.Sessions() {
			if session.Statement != "" {
				s.Kill(session.ID) // it may hang. A connection that has lost a reply is left to maintd
			}
		}
	}
	r.awaitLogBackups()
	r.configure(false)
	r.launch("reload")
	for _, p := range r.commands {
		if p != r.daemon {
			r.await(p)
		}
	}
	r.stopDaemon(syscall.SIGTERM)
	abort := r.await(r.launch("run", "--abort"))
	if strings.Contains(abort.err.String(), "ABORT on the availability group's primary") { // a failover took a paused rebuild away
		abort = r.await(r.launch("run", "--abort"))
	}
	abort.expect(0)
}

// awaitLogBackups gives each database the time that it may take to get one more.
func (r *round) awaitLogBackups() {
	ctx, cancel := context.WithTimeout(r.Context(), longestLogGap+time.Second)
	defer cancel()
	for database, holders := range r.holders() {
		var watchers sync.WaitGroup
		ctx, taken := context.WithCancel(ctx)
		for s, since := range holders {
			watchers.Go(func() {
				_, _ = s.Await(ctx, func(e simulator.Event) bool {
					return e.T > since && e.Outcome == "ok" && e.Database == database && strings.HasPrefix(e.SQL, "BACKUP LOG")
				})
				taken()
			})
		}
		watchers.Wait()
		taken()
	}
	r.tell("the schedules end")
	r.unscheduled = append(r.unscheduled, span{from: time.Now()})
}

// holders gives the servers of each database, with the present time of their journals.
func (r *round) holders() map[string]map[*soakServer]float64 {
	holders := map[string]map[*soakServer]float64{}
	for _, s := range r.servers {
		for _, db := range s.databases {
			if holders[db.Name] == nil {
				holders[db.Name] = map[*soakServer]float64{}
			}
			holders[db.Name][s] = s.Seconds()
		}
	}
	return holders
}

// awaitWork aims the next fault at a moment soon after a statement starts, if one does.
func (r *round) awaitWork() {
	ctx, started := context.WithTimeout(r.Context(), r.patience)
	defer started()
	var watchers sync.WaitGroup
	for _, s := range r.servers {
		since := s.Seconds()
		watchers.Go(func() {
			_, _ = s.Await(ctx, func(e simulator.Event) bool { return e.T > since && e.Event == "start" && e.Maintenance() })
			started()
		})
	}
	watchers.Wait()
	time.Sleep(r.upTo(150 * time.Millisecond))
}

func (r *round) upTo(d time.Duration) time.Duration { return time.Duration(r.random.Int64N(int64(d))) }

func pick[T any](r *round, all ...T) T { return all[r.random.IntN(len(all))] }

func (r *round) tell(format string, args ...any) {
	r.story = append(r.story, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (r *round) launch(args ...string) *process {
	p := r.start(append(args, "--json")...)
	r.tell("maintd %s (process %d)", strings.Join(args, " "), p.Process.Pid)
	r.commands = append(r.commands, p)
	return p
}

// await makes a process that hangs print its stacks, which fails the round.
func (r *round) await(p *process) *process {
	hung := time.AfterFunc(time.Minute+20*r.patience, func() { _ = p.Process.Signal(syscall.SIGQUIT) })
	defer hung.Stop()
	_ = p.Wait() // the checks read the exit code
	return p
}

// configure replaces the config in one step, with the log job and up to two more on a schedule, or none.
func (r *round) configure(scheduled bool) {
	text := fmt.Sprintf(soakConfig, soakShared, pick(r, 1, soakReaders, soakReaders), soakCores, soakBackups, soakMaxAge,
		r.servers[0].dsn(), r.servers[1].dsn(), r.servers[2].dsn())
	order := r.random.Perm(len(soakJobs))
	for i, job := range soakJobs {
		if scheduled && (job.name == "logs" || slices.Contains(order[:2], i)) {
			job.keys += fmt.Sprintf(", schedule: '@every %s'", soakLogInterval)
		}
		text += fmt.Sprintf("  %s: {server: all, databases: user, %s}\n", job.name, job.keys)
	}
	r.write("next.yaml", text)
	if err := os.Rename(filepath.Join(r.dir, "next.yaml"), filepath.Join(r.dir, "maintd.yaml")); err != nil {
		r.Fatal(err)
	}
}
