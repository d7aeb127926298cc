//go:build !windows

package main

import (
	"slices"
	"syscall"
	"time"

	"github.com/maintd/maintd/internal/simulator/estate"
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
		[]string{"--server", "solo", "--dsn", r.servers[0].dsn()}, // the same server under another name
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
	for _, p := range r.commands {
		r.send(p, syscall.SIGKILL)
	}
	for _, p := range r.commands {
		r.await(p)
	}
	r.daemon = r.launch("daemon")
	r.run()
}

func (r *round) restartDaemon() {
	r.stopDaemon(pick(r, syscall.SIGTERM, syscall.SIGKILL))
	r.daemon = r.launch("daemon")
}

func (r *round) stopDaemon(signal syscall.Signal) {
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

// outage calls end a little later, while the round goes on.
func (r *round) outage(s *soakServer, what string, end func()) {
	lasts := r.upTo(1500 * time.Millisecond)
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
	r.outage(s, "stalls logins", func() {
		if s.StallLogins(false); !timeOut {
			s.DropConnections()
		}
	})
}

func (r *round) restartServer() {
	s := pick(r, r.servers...)
	s.GoAway()
	r.outage(s, "is down", s.ComeBack)
}

func (r *round) failOver() {
	old, next := r.servers[r.primary], r.servers[3-r.primary]
	r.primary = 3 - r.primary
	r.tell("%s becomes the primary", next.Name())
	old.FailOver("AG", next.Name())
	next.FailOver("AG", next.Name())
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
