package fleet

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/identity"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/health"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks/checkdb"
)

// ServerAges is the ages of one server's databases.
type ServerAges struct {
	Server string `json:"server"`
	// Error says why msdb was not read. Databases then come from maintd's own record.
	Error     string       `json:"error,omitempty"`
	Databases []health.Age `json:"databases"`
}

// Fails reports that the server could not be read, or that one of its databases is overdue.
func (s ServerAges) Fails() bool {
	return s.Error != "" || slices.ContainsFunc(s.Databases, func(age health.Age) bool { return len(age.Overdue) > 0 })
}

// Ages asks the servers that name selects, all at once.
func Ages(ctx context.Context, w *workspace.Workspace, name string) ([]ServerAges, error) {
	selected, all, err := Reach(ctx, w, name)
	if err != nil {
		return nil, err
	}
	defer all.Close()
	found := make([]ServerAges, len(selected))
	err = w.WithHistoryIfAny(func(log *history.Log) error {
		var reads sync.WaitGroup
		for i, server := range selected {
			reads.Go(func() { found[i] = all.agesOf(ctx, server, log) })
		}
		reads.Wait()
		return nil
	})
	return found, err
}

// agesOf turns to the record if the server cannot be read. log is nil where there is no state.
func (f Fleet) agesOf(ctx context.Context, server Contact, log *history.Log) ServerAges {
	ages, err := f.askAges(ctx, server, log)
	if err == nil {
		return ServerAges{Server: server.Name, Databases: ages}
	}
	if log != nil {
		var recordErr error
		ages, recordErr = recordedAges(*log, server.Server)
		err = errors.Join(err, recordErr)
	}
	return ServerAges{Server: server.Name, Error: err.Error(), Databases: append([]health.Age{}, ages...)}
}

func (f Fleet) askAges(ctx context.Context, of Contact, log *history.Log) ([]health.Age, error) {
	if of.Err != nil {
		return nil, of.Err
	}
	server := health.Server{Pool: of.Pool, Peers: f.PeersOf(ctx, of), Limits: recovery.MaxAge(of.MaxAge)}
	var memory history.Memory
	if log != nil {
		memory = log
		server.Catalog = recovery.NewCatalog(log.Store())
		server.Checks = checkdb.Findings(log)
	}
	directory, err := identity.Load(memory)
	if err != nil {
		return nil, err
	}
	properties, err := of.Pool.Server(ctx)
	if err != nil {
		return nil, err
	}
	server.Instance = directory.Instance(of.Pool.Address(), properties)
	return server.Ages(ctx)
}

func recordedAges(log history.Log, server config.Server) ([]health.Age, error) {
	instance, err := InstanceOf(log, server.Name)
	if err != nil {
		return nil, err
	}
	record, err := health.ReadRecord(recovery.NewCatalog(log.Store()), checkdb.Findings(log))
	if err != nil {
		return nil, err
	}
	return record.Ages(instance, recovery.MaxAge(server.MaxAge), time.Now())
}
