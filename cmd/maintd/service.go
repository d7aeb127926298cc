package main

import (
	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/service"
)

func (a *app) serviceCommand() *cobra.Command {
	var s service.Windows
	action := func(name, short string) *cobra.Command {
		return &cobra.Command{
			Use:     name,
			Short:   short,
			Example: "  maintd service " + name,
			Args:    cobra.NoArgs,
			RunE:    func(*cobra.Command, []string) error { return s.Control(name) },
		}
	}

	install := action("install", "Install the daemon as a service that starts with Windows")
	install.Example += ` -c C:\maintd\maintd.yaml`
	install.RunE = func(*cobra.Command, []string) error { return a.installService(s) }
	install.Flags().StringVar(&s.Account, "account", "",
		"run as this `ACCOUNT`, with its password in "+service.PasswordVariable+` (default NT SERVICE\NAME)`)

	run := action("run", "Run as the service; Windows calls this")
	run.Hidden = true
	run.RunE = func(cmd *cobra.Command, _ []string) error { return s.Run(cmd.Context(), a.workspace) }

	cmd := group("service", "Run the daemon as a Windows service", install, run,
		action("uninstall", "Remove the service, but not its config, state or logs"),
		action("start", "Start the service"),
		action("stop", "Stop the service, keeping the remaining work"),
		action("restart", "Stop the service and start it again"),
	)
	cmd.PersistentFlags().StringVar(&s.Name, "name", "maintd", "the service's `NAME`")
	return cmd
}

func (a *app) installService(s service.Windows) error {
	if err := s.Install(a.workspace); err != nil {
		return err
	}
	a.line("Installed. Let %s read the config, then run `maintd service start --name %s`.", s.RunsAs(), s.Name)
	return nil
}
