//go:build !windows

package main

import (
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/maintd/maintd/simulator/estate"
)

// run gives the servers something to do again, and starts a job by hand.
func (r *round) run() {
	for _, s := range r.servers {
		for _, db := range s.databases {
			table := "dbo." + pick(r, db.Tables...).Name
			s.Server.Write(db.Name, table, 1000)
			s.ChangeTable(db.Name, table, func(t *estate.Table) { t.Indexes[0].Fragmentation = pick(r, 10.0, 50.0) })
		}
	}
	r.launch(append([]string{"run", pick(r, soakJobs...).name}, pick(r,
		nil, nil, []string{"--time-limit", "1s"},
		[]string{"--server", "solo", "--dsn", pick(r, r.servers[0].dsn(), r.servers[0].directDSN())}, // the same server under another name
	)...)...)
}

func (r *round) abort() {
	r.launch(append([]string{"run", "--abort"}, pick(r, nil, []string{pick(r, soakJobs...).name}, []string{"--server", pick(r, r.servers...).Name()})...)...)
}

// interruptRun is Ctrl-C, once or twice, or kill -9.
func (r *round) interruptRun() {
	runs := slices.DeleteFunc(slices.Clone(r.commands), func(p *process) bool { return p.Args[1] != "run" || p.Args[2] == "--abort" })
	p := pick(r, runs...)
	for _, signal := range pick(r, []syscall.Signal{syscall.SIGINT}, []syscall.Signal{syscall.SIGINT, syscall.SIGINT}, []syscall.Signal{syscall.SIGKILL}) {
		r.send(p, signal)
		time.Sleep(r.upTo(20 * time.Millisecond))
	}
}

func (r *round) send(p *process, signal syscall.Signal) {
	if p.Process.Signal(signal) == nil {
		r.tell("%s: process %d", signal, p.Process.Pid)
	}
}

// killAll is a crash of maintd's machine, after which the daemon and a job start again.
func (r *round) killAll() {
	r.unscheduled = append(r.unscheduled, span{from: time.Now()})
	for _, p := range r.commands {
		r.send(p, syscall.SIGKILL)
	}
	for _, p := range r.commands {
		r.await(p)
	}
	r.startDaemon()
	r.run()
}

func (r *round) restartDaemon() {
	r.stopDaemon(pick(r, syscall.SIGTERM, syscall.SIGKILL))
	r.startDaemon()
}

func (r *round) startDaemon() {
	r.daemon = r.launch("daemon")
	closeSpans(r.unscheduled)
}

func closeSpans(spans []span) {
	for i := range spans {
		if spans[i].to.IsZero() {
			spans[i].to = time.Now()
		}
	}
}

func (r *round) stopDaemon(signal syscall.Signal) {
	r.unscheduled = append(r.unscheduled, span{from: time.Now()})
	if r.daemon != nil {
		r.send(r.daemon, signal)
		r.await(r.daemon)
	}
}

func (r *round) reload() {
	r.configure(true)
	r.launch("reload")
}

func (r *round) dropConnections() {
	s := pick(r, r.servers...)
	r.tell("%s drops its connections", s.Name())
	s.DropConnections()
}

const briefOutage = 1500 * time.Millisecond

// outage calls end a little later, while the round goes on.
func (r *round) outage(s *soakServer, what string, longest time.Duration, end func()) {
	lasts := r.upTo(longest)
	s.absent = append(s.absent, span{time.Now(), time.Now().Add(lasts)})
	r.tell("%s %s for %s", s.Name(), what, lasts.Round(time.Millisecond))
	r.outages.Go(func() {
		time.Sleep(lasts)
		end()
	})
}

// stallLogins sometimes leaves the stalled logins to time out, which takes long.
func (r *round) stallLogins() {
	s, cutOff, timeOut := pick(r, r.servers...), r.random.IntN(2) == 0, r.random.IntN(10) == 0
	if s.StallLogins(true); cutOff {
		s.DropConnections()
	}
	r.outage(s, "stalls logins", briefOutage, func() {
		if s.StallLogins(false); !timeOut {
			s.DropConnections()
		}
	})
}

func (r *round) restartServer() {
	s := pick(r, r.servers...)
	s.GoAway()
	r.outage(s, "is down", briefOutage, s.ComeBack)
}

func (r *round) failOver() {
	old, next := r.servers[r.primary], r.servers[3-r.primary]
	r.primary = 3 - r.primary
	r.tell("%s becomes the primary", next.Name())
	old.secondary = append(old.secondary, span{from: time.Now()})
	old.FailOver("AG", next.Name())
	next.FailOver("AG", next.Name())
	closeSpans(next.secondary)
}

// loseReplies has each server's proxy swallow one reply: to a log backup, a kill, or whatever comes soon.
func (r *round) loseReplies() {
	for _, s := range r.servers {
		text, passed := pick(r, "", "", "", "BACKUP LOG", "sys.databases", "KILL"), r.random.IntN(40)
		if text != "" {
			passed = 0
		}
		r.tell("%s loses the reply to a request with %q, after %d", s.Name(), text, passed)
		s.proxy.LoseReply(func(request string) bool {
			passed--
			return passed < 0 && strings.Contains(request, text)
		})
	}
}

// silencePeer is sometimes long enough for every short deadline to pass.
func (r *round) silencePeer() {
	s := pick(r, r.servers[1:]...)
	s.proxy.Silence(true)
	r.outage(s, "is silent", pick(r, 5*time.Second, 5*time.Second, 40*time.Second), func() { s.proxy.Silence(false) })
	s.silent = append(s.silent, s.absent[len(s.absent)-1])
}

func (r *round) addLatency() {
	s, latency := pick(r, r.servers...), r.upTo(100*time.Millisecond)
	r.tell("%s answers %s later", s.Name(), latency.Round(time.Millisecond))
	s.proxy.Delay(latency)
}

// spoilStatement has one of the next statements go wrong on each server.
func (r *round) spoilStatement() {
	for _, s := range r.servers {
		fault := pick(r, estate.Fault{Error: 1205}, estate.Fault{Error: 229}, estate.Fault{DropConnection: true},
			estate.Fault{Hang: true, RollbackSeconds: 2}, estate.Fault{Deaf: true, RollbackSeconds: 2})
		fault.Times = 1
		r.tell("%s: %+v", s.Name(), fault)
		s.AddFault(fault)
	}
}
