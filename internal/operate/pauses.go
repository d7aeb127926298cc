package operate

import (
	"time"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/workspace"
)

// Scope is the work that is paused or resumed. An empty name stands for every job, or every server.
type Scope struct {
	job     string
	servers []string
}

// ScopeOf checks the names against the config, and resolves a group or --dsn.
// Without a usable config it takes them as they are, so that work can still be paused.
func ScopeOf(w *workspace.Workspace, job, server string) (Scope, error) {
	if w.DSN != "" {
		target, err := w.ServerAtDSN()
		return Scope{job, []string{target.Name}}, err
	}
	scope := Scope{job, []string{server}}
	c, err := w.Config()
	if err != nil {
		return scope, nil
	}
	if server != "" {
		members, err := w.Servers(server)
		if err != nil {
			return Scope{}, err
		}
		scope.servers = nil
		for _, member := range members {
			scope.servers = append(scope.servers, member.Name)
		}
	}
	if job != "" {
		_, err = c.Select([]string{job}, "")
	}
	return scope, control.Usage(err)
}

// Pause holds new steps back until a time, or with zero until they are resumed. It returns the pauses in force.
func (o *Operator) Pause(scope Scope, until time.Time) ([]dispatcher.Pause, error) {
	for _, server := range scope.servers {
		if err := o.owner.Pause(dispatcher.Pause{Job: scope.job, Server: server, Until: until}); err != nil {
			return nil, err
		}
	}
	return o.pauses()
}

// Resume lifts pauses, and returns those that stay in force.
func (o *Operator) Resume(scope Scope) ([]dispatcher.Pause, error) {
	for _, server := range scope.servers {
		if err := o.owner.Resume(scope.job, server); err != nil {
			return nil, err
		}
	}
	return o.pauses()
}

func (o *Operator) pauses() ([]dispatcher.Pause, error) {
	status, err := o.owner.Status()
	return status.Pauses, err
}
