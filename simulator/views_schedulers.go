package simulator

import "github.com/maintd/maintd/simulator/catalog"

// firstInternalScheduler is the lowest id of those that run no user's query.
const firstInternalScheduler = 1 << 20

func init() {
	type scheduler struct {
		id     int
		status string
	}
	view("sys.dm_os_schedulers", "", func(r *request, _ catalog.Call, emit func(scheduler)) error {
		for id := range r.server.spec.Cores {
			emit(scheduler{id, "VISIBLE ONLINE"})
		}
		emit(scheduler{firstInternalScheduler, "VISIBLE ONLINE (DAC)"})
		emit(scheduler{firstInternalScheduler + 1, "HIDDEN ONLINE"})
		return r.needsServerState()
	}, catalog.Columns[scheduler]{
		"scheduler_id": func(s scheduler) any { return s.id },
		"status":       func(s scheduler) any { return s.status },
		"is_online":    catalog.Const[scheduler](true),
	})
}
