package doctor

import (
	"context"
	"slices"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/notify"
)

// tryReceivers sends a test message to each receiver of a config, which may be nil.
func (c *chart) tryReceivers(ctx context.Context, cfg *config.Config) {
	c.current = "delivery"
	if cfg == nil {
		c.add(Problem, "no test message was sent, since there is no valid config", "name one with -c FILE, or correct it")
		return
	}
	if len(cfg.Notify) == 0 {
		c.add(Warning, "no test message was sent, since the config has no receiver", "add a webhook or an e-mail address under notify")
	}
	for _, trial := range (notify.Receivers{Targets: cfg.Notify}).Try(ctx) {
		if trial.Err == nil {
			c.add(OK, "the test message was delivered to "+trial.Receiver, "").Receiver = trial.Receiver
		} else {
			c.add(Problem, "the test message did not reach "+trial.Receiver, trial.Advice, lines(trial.Err)...).Receiver = trial.Receiver
		}
	}
	if cfg.Heartbeat != nil || slices.ContainsFunc(cfg.Jobs, func(j config.Job) bool { return j.Heartbeat != nil }) {
		c.add(OK, "heartbeats were not called, since a call would tell their monitor that all is well", "")
	}
}
