package operate

import (
	"slices"
	"strings"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/state/history"
)

// SwitchQueues enables or disables the named queues, or all, and returns every queue as it then is.
func (o *Operator) SwitchQueues(names []string, enable bool) ([]broker.QueueStatus, error) {
	queues, err := o.queues()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if !slices.ContainsFunc(queues, func(q broker.QueueStatus) bool { return means(name, q) }) {
			return nil, control.Usagef("there is no queue %q; `maintd queue` lists them", name)
		}
	}
	for _, q := range queues {
		meant := len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return means(name, q) })
		if !meant || q.Enabled == enable {
			continue
		}
		if err := o.owner.SwitchQueue(q.Name, enable); err != nil {
			return nil, err
		}
	}
	return o.queues()
}

func (o *Operator) queues() (queues []broker.QueueStatus, err error) {
	err = o.workspace.WithHistory(func(log history.Log) (err error) {
		queues, err = control.KnownQueues(o.owner, log)
		return err
	})
	return queues, err
}

// means reports whether name is a queue's whole name, or its kind.
func means(name string, q broker.QueueStatus) bool {
	return strings.EqualFold(name, q.Name) || strings.HasSuffix(q.Name, "/"+name)
}
