package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/service"
)

func (a *app) daemonCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "daemon",
		Short: "Run the config's schedules",
		Long: `Start the config's jobs by their schedules and chains, until stopped.
SIGHUP reloads the config. SIGTERM or Ctrl-C cancels the running statements, waits
until the servers are free, and keeps the remaining work for the next start.`,
		Example: "  maintd daemon -c /etc/maintd/maintd.yaml",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.daemon(cmd.Context()) },
	}
}

func (a *app) daemon(ctx context.Context) error {
	if a.workspace.DSN != "" {
		return usagef("the daemon takes its servers from the config; leave out --dsn")
	}
	// First of all, since SIGHUP would end the process in a way that systemd takes for a clean stop.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	return service.Run(ctx, a.workspace, a.errOut, hangups)
}
