package service

import (
	"fmt"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/daemon"
	"github.com/maintd/maintd/internal/metrics"
	"github.com/maintd/maintd/internal/overview"
	"github.com/maintd/maintd/internal/web"
)

// startDashboard serves the config's listen address.
func startDashboard(d *daemon.Daemon, owner *control.Owner, counters *metrics.Metrics, log zerolog.Logger) (*web.Server, error) {
	c := d.Config()
	token, err := c.Token.Read()
	if err != nil {
		return nil, control.Usagef("cannot read the dashboard's token: %w", err)
	}
	fleet := overview.NewReader(owner, d.Config)
	server, err := web.Listen(web.Options{
		Address:  c.Listen,
		Token:    token,
		Store:    owner.Store,
		Overview: fleet,
		Metrics:  counters.Handler(fleet.Read),
		Tasks:    owner.Tasks(),
		Log:      log,
	})
	if err != nil {
		const advice = "free that address, or change `listen` in the config"
		return nil, fmt.Errorf("cannot serve the dashboard on %s: %w; %s", c.Listen, err, advice)
	}
	log.Info().Str("url", server.URL()).Msg("dashboard started")
	return server, nil
}
