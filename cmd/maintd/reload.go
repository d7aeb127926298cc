package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/operate"
)

func (a *app) reloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Have the daemon read its config again",
		Long: `Have the daemon read again the file that it was started with. If that has a mistake,
it is refused and the old config stays. Runs that have begun keep their settings.`,
		Example: "  maintd reload -c /etc/maintd/maintd.yaml",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.reload() },
	}
}

func (a *app) reload() error {
	result, err := operate.Reload(a.workspace)
	if err != nil {
		return err
	}
	return a.print(result, func() {
		a.warn(result.Warnings)
		a.line("The daemon has reloaded %s.", result.File)
		if len(result.NeedRestart) > 0 {
			a.line("Restart it for these changes: %s.", strings.Join(result.NeedRestart, ", "))
		}
	})
}
