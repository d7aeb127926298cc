package notify

import (
	"cmp"
	"sync"

	"github.com/maintd/maintd/broker"
)

// directory is what this process knows of receivers. The state holds only their
// names, so none of this outlives it.
type directory struct {
	mu sync.Mutex
	// own is the config of the owner, or of the daemon that it stands in for.
	own string
	// inForce are by config, and follow a reload.
	inForce map[string]Receivers
	// offered are by config, as the last caller with that config handed them over.
	offered map[string]Receivers
	routes  map[broker.ID]route
	held    map[broker.ID]hold
}

// route is what came with one delivery, and is tried first.
type route struct {
	receivers Receivers
	// monitor is set for a heartbeat.
	monitor *Endpoint
}

// hold keeps a delivery back until its config is known.
type hold struct{ config, reason string }

func newDirectory() *directory {
	return &directory{
		inForce: map[string]Receivers{}, offered: map[string]Receivers{},
		routes: map[broker.ID]route{}, held: map[broker.ID]hold{},
	}
}

func (d *directory) setOwn(r Receivers) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.own = r.Config
	d.inForce[r.Config] = r
}

func (d *directory) isOwn(config string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return config == d.own
}

func (d *directory) offer(r Receivers) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.offered[r.Config] = r
}

// current returns the receivers in force in place of those that a job was loaded
// with. Receivers that a caller handed over stay as they are.
func (d *directory) current(r Receivers) (_ Receivers, inForce bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.Config == "" {
		return d.inForce[d.own], true
	}
	if latest, ok := d.inForce[r.Config]; ok && !r.handed {
		return latest, true
	}
	return r, false
}

// find returns a config's receivers or, for no config, the owner's.
func (d *directory) find(config string) (_ Receivers, found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r, ok := d.inForce[cmp.Or(config, d.own)]; ok {
		return r, true
	}
	r, found := d.offered[config]
	return r, found
}

func (d *directory) setRoute(id broker.ID, r route) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.routes[id] = r
}

func (d *directory) route(id broker.ID) (_ route, found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r, found := d.routes[id]
	return r, found
}

func (d *directory) setHold(id broker.ID, h hold) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.held[id] = h
}

// admit holds a delivery in memory only, so the next owner tries it at once.
func (d *directory) admit(c broker.Candidate) broker.Verdict {
	d.mu.Lock()
	h, held := d.held[c.ID]
	d.mu.Unlock()
	if _, known := d.find(h.config); held && !known {
		return broker.Hold(h.reason)
	}
	return broker.Start()
}

func (d *directory) forget(id broker.ID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.routes, id)
	delete(d.held, id)
}
