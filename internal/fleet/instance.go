package fleet

import (
	"errors"

	"github.com/maintd/maintd/state/history"
)

// ErrNeverReached means that no run has connected to a server of that name.
var ErrNeverReached = errors.New("maintd has no record of that server")

// InstanceOf finds the instance that a server was when a run last reached it.
func InstanceOf(log history.Log, server string) (string, error) {
	for _, outcome := range []history.RunOutcome{history.Succeeded, ""} {
		runs, err := log.Runs(history.Filter{Server: server, Outcome: string(outcome), Limit: 1000})
		if err != nil {
			return "", err
		}
		for _, run := range runs {
			if run.Instance != "" {
				return run.Instance, nil
			}
		}
	}
	return "", ErrNeverReached
}
