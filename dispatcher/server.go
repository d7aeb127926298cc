package dispatcher

import (
	"slices"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher/admission/pacing"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

var queues = []tasks.Queue{tasks.Maintenance, tasks.Backups, tasks.LogBackups, tasks.LogVerification, tasks.Expiry}

// follows reports a queue for what comes after a backup, and belongs to it.
func follows(queue tasks.Queue) bool { return queue == tasks.LogVerification || queue == tasks.Expiry }

func queueName(instance string, queue tasks.Queue) string { return instance + "/" + string(queue) }

// QueueNames are the broker's names for the queues of an instance.
func QueueNames(instance string) (names []string) {
	for _, queue := range queues {
		names = append(names, queueName(instance, queue))
	}
	return names
}

// server is what the runs on one instance share.
type server struct {
	instance string
	lanes    map[tasks.Queue]*lane
	runs     []*Run
}

// lane is one queue of a server, with its readers and cores.
type lane struct {
	queue          tasks.Queue
	name           string
	pacer          *pacing.Pacer
	limits         pacing.Limits
	readers, cores int // in use
}

// sharedLimit is a named limit across servers, for one sort of queue.
type sharedLimit struct {
	name  string
	queue tasks.Queue
}

// attach joins a connected run to its server, and has the server's queues served.
func (d *Dispatcher) attach(r *Run) error {
	timings, err := d.history.Timings(r.instance)
	if err != nil {
		return err
	}
	estimator := learn(timings)
	for _, queue := range queues {
		err := d.broker.Serve(broker.Service{
			Queue: queueName(r.instance, queue), Contract: contract, MaxReaders: r.limits(queue).Readers,
			Admit: d.admit, Handle: d.handle, Consume: d.consume,
		})
		if err != nil {
			return err
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.serverOf(r.instance)
	if s == nil {
		s = &server{instance: r.instance, lanes: map[tasks.Queue]*lane{}}
		for _, queue := range queues {
			s.lanes[queue] = &lane{queue: queue, name: queueName(r.instance, queue), pacer: pacing.New(estimator, r.limits(queue))}
		}
	}
	defer d.applyLimits(s)
	r.record.Instance = r.instance
	if err := d.rival(r); err != nil { // the same server under another name
		r.record.Instance = ""
		return err
	}
	r.lock = sqlserver.NewLock(r.pool, r.jobKey(), d.identities.Owner()+r.instance)
	if i := slices.IndexFunc(s.runs, r.sameJob); i >= 0 {
		r.lock = s.runs[i].lock
	}
	r.server, s.runs, d.servers[s.instance] = s, append(s.runs, r), s
	r.record.Readers, r.record.Cores, r.record.Token = r.readers(r.queue), r.limits(r.queue).Cores, r.pool.Token()
	for queue, lane := range s.lanes {
		r.paces[queue] = lane.pacer.NewRun()
	}
	return nil
}

// serverOf also finds a server whose runs began before it was proved to be that instance.
func (d *Dispatcher) serverOf(instance string) *server {
	if s := d.servers[instance]; s != nil {
		return s
	}
	for _, s := range d.servers {
		if d.identities.Current(s.instance) == instance {
			return s
		}
	}
	return nil
}

// detach takes a run off its server, and gives up the job's lock if no other run shares it.
func (d *Dispatcher) detach(r *Run) {
	d.mu.Lock()
	s := r.server
	for _, t := range r.tables {
		t.pace.Remove()
	}
	clear(r.tables)
	s.runs = slices.DeleteFunc(s.runs, func(other *Run) bool { return other == r })
	if len(s.runs) == 0 {
		delete(d.servers, s.instance)
	}
	d.applyLimits(s)
	last := !slices.ContainsFunc(s.runs, r.sameJob)
	d.mu.Unlock()
	if last {
		r.lock.Release()
	}
}

// applyLimits gives each lane the strictest limits of the runs that it is for.
func (d *Dispatcher) applyLimits(s *server) {
	for queue, lane := range s.lanes {
		var limits pacing.Limits
		for _, r := range s.runs {
			if r.uses(queue) {
				own := r.limits(queue)
				limits = pacing.Limits{Readers: least(limits.Readers, own.Readers), Cores: least(limits.Cores, own.Cores)}
			}
		}
		if limits.Readers > 0 {
			lane.limits = limits
			lane.pacer.SetLimits(limits)
			d.broker.SetMaxReaders(lane.name, limits.Readers)
		}
	}
	d.broker.Wake()
}

// uses reports whether the run may have work for a queue.
func (r *Run) uses(queue tasks.Queue) bool {
	if r.queue == tasks.Maintenance || r.queue == queue {
		return r.queue == queue
	}
	// A log backup that lacks a base becomes a full one.
	return queue == tasks.Backups || follows(queue)
}
