package doctor

import (
	"maps"
	"slices"

	"github.com/maintd/maintd/config"
)

func (c *chart) checkConfig(o Options) {
	c.current = "config"
	switch {
	case o.ConfigError != nil:
		c.add(Problem, "the config has mistakes",
			"correct them; its servers and jobs cannot be checked until then", lines(o.ConfigError)...)
	case o.Config != nil:
		c.check("config", o.Config.Source.Path+" is valid", func() error {
			c.addList(Warning, "the config is valid, but may not say what you mean",
				"change these lines, unless they are meant", o.Config.Warnings)
			return nil
		})
		passed := "their secrets can be read"
		if !o.Notify {
			passed += "; nothing was sent, and --notify sends a test"
		}
		c.check("notifications", passed, func() error {
			c.checkNotifications(o.Config)
			return nil
		})
	}
}

func (c *chart) checkNotifications(cfg *config.Config) {
	var unread []string
	try := func(what string, err error) {
		if err != nil {
			unread = appendNew(unread, what+": "+err.Error())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Notify)) {
		try("notify."+name, cfg.Notify[name].Ready())
	}
	if cfg.Heartbeat != nil {
		try("heartbeat", cfg.Heartbeat.Ready())
	}
	watched := len(cfg.Notify) > 0 || cfg.Listen != ""
	for _, job := range cfg.Jobs {
		if job.Heartbeat != nil && job.Enabled {
			watched = true
			try("the heartbeat of job "+job.Name, job.Heartbeat.Ready())
		}
	}
	_, err := cfg.Token.Read()
	try("the dashboard's token", err)

	c.addList(Problem, "secrets cannot be read", "set the variable or write the file, both here and for the daemon", unread)
	if !watched && scheduled(cfg) {
		c.add(Warning, "nobody hears of a job that fails", "add a webhook or an e-mail address under notify")
	}
}

func scheduled(cfg *config.Config) bool {
	return cfg != nil && slices.ContainsFunc(cfg.Jobs, func(j config.Job) bool { return j.Enabled && j.Schedule != nil })
}
