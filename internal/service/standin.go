package service

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/daemon"
	"github.com/maintd/maintd/internal/metrics"
)

// standIn is a daemon's schedules and dashboard, in the process of a command that owns the state.
type standIn struct {
	*daemon.Daemon
	counters *metrics.Metrics
	log      zerolog.Logger
}

// OfferStandIn lets an owner with these options stand in for a daemon.
func OfferStandIn(options *control.Options) {
	counters := metrics.New()
	options.StepEnded = counters.StepEnded
	options.NewStandIn = func(c *config.Config, log zerolog.Logger) control.StandIn {
		return standIn{daemon.New(c, options.Tasks, log), counters, log}
	}
}

func (s standIn) Run(ctx context.Context, owner *control.Owner) error {
	if s.Config().Listen != "" {
		dashboard, err := startDashboard(s.Daemon, owner, s.counters, s.log)
		if err != nil {
			s.log.Error().Err(err).Msg("the schedules go on without the dashboard")
		} else {
			defer dashboard.Close()
		}
	}
	return s.StandIn(ctx, owner)
}
