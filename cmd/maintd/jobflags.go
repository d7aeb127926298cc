package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/tasks"
)

// jobFlags say which jobs `run` and `plan` are about.
type jobFlags struct {
	config.AdHoc
	server    string
	databases []string
}

func (f *jobFlags) register(cmd *cobra.Command, a *app) {
	var names []string
	for _, definition := range allTasks {
		names = append(names, definition.Name)
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Task, "task", "", "run a `TASK` without a job: "+strings.Join(names, ", "))
	flags.StringVar(&f.server, "server", "", "only on the server or group with this `NAME`")
	flags.StringArrayVar(&f.databases, "databases", nil,
		"a comma-separated `LIST` of user, system, all, names and % patterns; - excludes")
	flags.StringArrayVar(&f.Set, "set", nil, "set a task's `OPTION=VALUE`; may be repeated")
	flags.IntVar(&f.MaxCores, "max-cores", 0, "most cores for all statements together (default: all)")
	flags.TextVar(&f.TimeLimit, "time-limit", f.TimeLimit, "stop after this `DURATION`, such as 90m")
	flags.Lookup("time-limit").DefValue = ""
	_ = cmd.RegisterFlagCompletionFunc("task", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
	cmd.ValidArgsFunction = a.completeJobs
}

func (a *app) completeJobs(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	if c, err := a.workspace.Config(); err == nil {
		names = c.JobNames()
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// request checks the flags, and returns what they ask for and its jobs.
func (f *jobFlags) request(w *workspace.Workspace, names []string) (config.Request, []config.Job, error) {
	req := config.Request{Names: names, Server: f.server, AdHoc: f.AdHoc}
	if len(names) == 0 && f.Task == "" {
		return req, nil, usagef("name a job of the config, or give --dsn and --task")
	}
	for _, list := range f.databases {
		databases := tasks.Split(list)
		if len(databases) == 0 { // an unset shell variable must not mean every database
			return req, nil, usagef("--databases is empty; name a database, or leave the flag out")
		}
		req.AdHoc.Databases = append(req.AdHoc.Databases, databases...)
	}
	return w.Request(req)
}
