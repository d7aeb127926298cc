package main

import (
	"github.com/spf13/cobra"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/terminal"
)

func (a *app) configCommand() *cobra.Command {
	return group("config", "Check the config, or print its JSON Schema", &cobra.Command{
		Use:     "check [FILE]",
		Short:   "Report every mistake in the config, without connecting",
		Example: "  maintd config check -c /etc/maintd/maintd.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			a.workspace.ConfigFlag = firstOr(args, a.workspace.ConfigFlag)
			return a.checkConfig()
		},
	}, &cobra.Command{
		Use:     "schema",
		Short:   "Print the config's JSON Schema, for editors",
		Example: "  maintd config schema > maintd.schema.json",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.printSchema() },
	})
}

func (a *app) checkConfig() error {
	c, err := a.workspace.Config()
	if err != nil {
		return err
	}
	result := struct {
		File     string   `json:"file"`
		Servers  []string `json:"servers"`
		Jobs     []string `json:"jobs"`
		Warnings []string `json:"warnings,omitempty"`
	}{c.Source.Path, []string{}, c.JobNames(), c.Warnings}
	for _, server := range c.Servers {
		result.Servers = append(result.Servers, server.Name)
	}
	return a.print(result, func() {
		a.warn(c.Warnings)
		servers := terminal.Count(len(result.Servers), "server")
		jobs := terminal.Count(len(result.Jobs), "job")
		a.line("%s is valid: %s, %s.", result.File, servers, jobs)
	})
}

func (a *app) printSchema() error {
	schema, err := config.Schema(allTasks)
	if err != nil {
		return err
	}
	_, err = a.out.Write(schema)
	return err
}
