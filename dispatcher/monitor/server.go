// Package monitor looks after a server while runs work on it: it holds the jobs'
// locks, ends the sessions that runs have left, and applies the guards.
package monitor

import (
	"slices"
	"sync"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// Servers has the monitor of each instance. The zero value is empty.
type Servers struct {
	mu         sync.Mutex
	byInstance map[string]*Server
}

// Of returns an instance's monitor. It outlasts the runs, as their lost sessions may.
func (s *Servers) Of(instance string) *Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byInstance == nil {
		s.byInstance = map[string]*Server{}
	}
	if s.byInstance[instance] == nil {
		s.byInstance[instance] = &Server{locks: map[string]*jobLock{}}
	}
	return s.byInstance[instance]
}

// Server is the monitor of one instance.
type Server struct {
	mu     sync.Mutex
	locks  map[string]*jobLock // by job
	strays []stray
}

// jobLock keeps other machines off. The runs of a job that overlap, or visit from other servers, share it.
type jobLock struct {
	lock *sqlserver.Lock
	runs int
}

// stray is a lost session that may still be at work, though its reader and its
// table are given up: its run stopped while the server was out of reach.
type stray struct {
	session  *sqlserver.Session
	queue    tasks.Queue
	database string
}

// shareLock returns the job's lock, which is the fresh one unless another run has brought its own.
func (s *Server) shareLock(job string, fresh *sqlserver.Lock) *sqlserver.Lock {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.locks[job] == nil {
		s.locks[job] = &jobLock{lock: fresh}
	}
	s.locks[job].runs++
	return s.locks[job].lock
}

// unshareLock reports whether no run wants the job's lock any more.
func (s *Server) unshareLock(job string) (last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.locks[job].runs--
	if s.locks[job].runs > 0 {
		return false
	}
	delete(s.locks, job)
	return true
}

func (s *Server) addStray(lost stray) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.strays = append(s.strays, lost)
}

func (s *Server) removeStray(ended stray) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.strays = slices.DeleteFunc(s.strays, func(other stray) bool { return other == ended })
}

// straysBefore lists those that must end before a step starts in a queue and a database.
func (s *Server) straysBefore(queue tasks.Queue, database string) []stray {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.strays), func(lost stray) bool {
		return lost.queue != queue || queue.Policy().Punctual && lost.database != database
	})
}
