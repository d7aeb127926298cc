package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/internal/doctor"
	"github.com/maintd/maintd/internal/terminal"
)

func (a *app) doctorCommand() *cobra.Command {
	var server string
	var notify bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what would go wrong, and say how to fix it",
		Long: `Check the config, the state directory and each server: connection, permissions, backups,
windows and what earlier runs left. Nothing is changed. The exit code is 1 for a problem, and 0
for warnings. A --dsn that is not in the config is checked for the jobs that init would write.`,
		Example: `  maintd doctor
  maintd doctor --server prod --json
  maintd doctor --notify
  maintd doctor --dsn sqlserver://maintd@db1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.doctor(cmd.Context(), server, notify) },
	}
	cmd.Flags().StringVar(&server, "server", "", "only the server or group of this `NAME`")
	cmd.Flags().BoolVar(&notify, "notify", false, "also send a test message to each webhook and e-mail address")
	return cmd
}

type doctorResult struct {
	Problems int              `json:"problems"`
	Warnings int              `json:"warnings"`
	Findings []doctor.Finding `json:"findings"`
}

func (a *app) doctor(ctx context.Context, server string, notify bool) error {
	options, err := doctor.OptionsFor(a.workspace, server)
	if err != nil {
		return err
	}
	options.Notify = notify
	findings := doctor.Examine(ctx, options, a.showFindings)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	result := doctorResult{
		Problems: doctor.Count(findings, doctor.Problem),
		Warnings: doctor.Count(findings, doctor.Warning),
		Findings: findings,
	}
	err = a.print(result, func() {
		a.line("%s, %s.", terminal.Count(result.Problems, "problem"), terminal.Count(result.Warnings, "warning"))
	})
	return failIf(result.Problems > 0, err)
}

// showFindings prints those of this machine, or of one server.
func (a *app) showFindings(findings []doctor.Finding) {
	const indent = "           "
	const mostDetails = 10
	if a.json || len(findings) == 0 {
		return
	}
	if server := findings[0].Server; server != "" {
		a.line("Server %s", server)
	} else {
		a.line("This machine")
	}
	for _, f := range findings {
		a.line("  %-8s %s: %s", f.Severity, f.Check, f.Text)
		for _, detail := range f.Details[:min(len(f.Details), mostDetails)] {
			a.line("%s- %s", indent, detail)
		}
		if more := len(f.Details) - mostDetails; more > 0 {
			a.line("%s- and %d more, which --json lists", indent, more)
		}
		if f.Fix != "" {
			a.line("%sfix: %s", indent, f.Fix)
		}
		for _, statement := range f.SQL {
			a.line("%s  %s", indent, statement)
		}
	}
	a.line("")
}
