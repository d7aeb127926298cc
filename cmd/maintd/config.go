package main

import (
	"slices"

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
		RunE: func(*cobra.Command, []string) error {
			schema, err := config.Schema(allTasks)
			if err == nil {
				_, err = a.out.Write(schema)
			}
			return err
		},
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
	}{c.Source.Path, []string{}, []string{}, c.Warnings}
	for _, server := range c.Servers {
		result.Servers = append(result.Servers, server.Name)
	}
	for _, job := range c.Jobs {
		result.Jobs = append(result.Jobs, job.Name)
	}
	result.Jobs = slices.Compact(result.Jobs)
	return a.print(result, func() {
		a.warn(c.Warnings)
		a.line("%s is valid: %s, %s.", result.File, terminal.Count(len(result.Servers), "server"), terminal.Count(len(result.Jobs), "job"))
	})
}
