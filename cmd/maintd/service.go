package main

import "github.com/spf13/cobra"

// servicePassword holds the password of the account that --account names.
const servicePassword = "MAINTD_SERVICE_PASSWORD"

// serviceFlags say which Windows service is meant, and whom it runs as.
type serviceFlags struct {
	name, account string
}

func (a *app) serviceCommand() *cobra.Command {
	var f serviceFlags
	action := func(name, short, example string) *cobra.Command {
		return &cobra.Command{
			Use: name, Short: short, Example: "  maintd service " + name + example, Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return a.service(cmd.Context(), name, f) },
		}
	}
	install := action("install", "Install the daemon as a service that starts with Windows", ` -c C:\maintd\maintd.yaml`)
	install.Flags().StringVar(&f.account, "account", "", `run as this `+"`ACCOUNT`"+`, with its password in `+servicePassword+` (default NT SERVICE\NAME)`)
	run := action("run", "Run as the service; Windows calls this", "")
	run.Hidden = true
	cmd := group("service", "Run the daemon as a Windows service", install, run,
		action("uninstall", "Remove the service, but not its config, state or logs", ""),
		action("start", "Start the service", ""),
		action("stop", "Stop the service, keeping the remaining work", ""),
		action("restart", "Stop the service and start it again", ""),
	)
	cmd.PersistentFlags().StringVar(&f.name, "name", "maintd", "the service's `NAME`")
	return cmd
}
