package control

import (
	"slices"
	"strings"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/state/history"
)

// KnownQueues adds to the broker's queues the idle ones of every server in history.
func KnownQueues(view broker.View, log history.Log) ([]broker.QueueStatus, error) {
	queues, err := view.Queues()
	if err != nil {
		return nil, err
	}
	instances, err := log.Instances()
	for _, instance := range instances {
		for _, name := range dispatcher.QueueNames(instance) {
			if !slices.ContainsFunc(queues, func(q broker.QueueStatus) bool { return q.Name == name }) {
				queues = append(queues, broker.QueueStatus{Name: name, Enabled: true})
			}
		}
	}
	slices.SortFunc(queues, func(a, b broker.QueueStatus) int { return strings.Compare(a.Name, b.Name) })
	return queues, err
}
