package main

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
func startDashboard(d *daemon.Daemon, owner *control.Owner, counted *metrics.Metrics, log zerolog.Logger) (*web.Server, error) {
	c := d.Config()
	token, err := c.Token.Read()
	if err != nil {
		return nil, usagef("cannot read the dashboard's token: %w", err)
	}
	fleet := overview.NewReader(owner, d.Config)
	server, err := web.Listen(web.Options{Address: c.Listen, Token: token, Store: owner.Store, Overview: fleet, Metrics: counted.Handler(fleet.Read), Log: log})
	if err != nil {
		return nil, fmt.Errorf("cannot serve the dashboard on %s: %w; free that address, or change `listen` in the config", c.Listen, err)
	}
	log.Info().Str("url", server.URL()).Msg("dashboard started")
	return server, nil
}
