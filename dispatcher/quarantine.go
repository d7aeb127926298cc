package dispatcher

import (
	"fmt"
	"slices"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/state/history"
)

// Quarantine is a conversation that poison has set aside. To retry it, Start a
// Retry of its run's job with Only its Object: the table is planned afresh, and
// the new conversation supersedes this one.
type Quarantine struct {
	ID     broker.ID
	Run    history.Run
	Object history.Object
	queue  string
}

// FindQuarantine says what a quarantined conversation of steps was about.
func FindQuarantine(log history.Log, c broker.Status) (Quarantine, error) {
	if c.State != broker.Quarantined {
		return Quarantine{}, fmt.Errorf("conversation %d is %s, not quarantined", c.ID, c.State)
	}
	steps, _, err := log.Trace(int64(c.ID))
	if err != nil {
		return Quarantine{}, err
	}
	if len(steps) == 0 {
		return Quarantine{}, fmt.Errorf("the run of conversation %d is no longer in history; `maintd conversations cleanup %[1]d` removes it", c.ID)
	}
	run, err := log.Run(steps[0].Run)
	return Quarantine{c.ID, run, steps[0].Object, c.Queue}, err
}

func (d *Dispatcher) quarantinedOn(instance string) (found []Quarantine, err error) {
	conversations, err := d.broker.Conversations(broker.Filter{State: broker.Quarantined})
	queues := QueueNames(instance)
	for _, c := range conversations {
		if !slices.Contains(queues, c.Queue) {
			continue
		}
		if q, err := FindQuarantine(d.history, c); err == nil {
			found = append(found, q)
		}
	}
	return found, err
}

// CleanupConversation removes one conversation. If its run is live, the step
// in hand is cancelled and the table is left for the next run.
func (d *Dispatcher) CleanupConversation(id broker.ID) error {
	if err := d.broker.CleanupConversation(id); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, r := range d.runs {
		if t := r.tables[id]; t != nil {
			r.retire(t)
		}
	}
	return nil
}
