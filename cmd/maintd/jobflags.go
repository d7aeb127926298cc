package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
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
	flags.StringArrayVar(&f.databases, "databases", nil, "a comma-separated `LIST` of user, system, all, names and % patterns; - excludes")
	flags.StringArrayVar(&f.Set, "set", nil, "set a task's `OPTION=VALUE`; may be repeated")
	flags.IntVar(&f.MaxCores, "max-cores", 0, "most cores for all statements together (default: all)")
	flags.TextVar(&f.TimeLimit, "time-limit", f.TimeLimit, "stop after this `DURATION`, such as 90m")
	flags.Lookup("time-limit").DefValue = ""
	_ = cmd.RegisterFlagCompletionFunc("task", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
	cmd.ValidArgsFunction = a.completeJobs
}

func (a *app) completeJobs(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	if c, err := a.workspace.Config(); err == nil {
		for i, job := range c.Jobs {
			if i == 0 || c.Jobs[i-1].Name != job.Name {
				names = append(names, job.Name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// request builds the request, with the passwords of this process's environment, and its jobs.
func (f *jobFlags) request(a *app, names []string) (req config.Request, jobs []config.Job, err error) {
	if len(names) == 0 && f.Task == "" {
		return req, nil, usagef("name a job of the config, or give --dsn and --task")
	}
	req = config.Request{Names: names, Server: f.server, AdHoc: f.AdHoc, DSN: a.workspace.DSN}
	for _, list := range f.databases {
		if len(tasks.Split(list)) == 0 { // an unset shell variable must not mean every database
			return req, nil, usagef("--databases is empty; name a database, or leave the flag out")
		}
		req.AdHoc.Databases = append(req.AdHoc.Databases, tasks.Split(list)...)
	}
	if req.AdHoc.Dir, err = os.Getwd(); err != nil {
		return req, nil, err
	}
	load := a.workspace.Config
	if f.Task != "" && f.server == "" {
		load = a.workspace.OptionalConfig
	}
	c, err := load()
	if err != nil {
		return req, nil, err
	}
	req.Source = c.Source
	if err = req.ResolveSecrets(allTasks); err == nil {
		jobs, err = req.Jobs(allTasks)
	}
	if err == nil && f.Task != "" && len(f.databases) == 0 && len(jobs) > 0 {
		if db := jobs[0].Server.DSN.Database(); db != "" && !strings.EqualFold(db, "master") {
			a.note("warning: the DSN's database only says where to log in, and the task covers the others too; add --databases to work on %s alone", db)
		}
	}
	return req, jobs, control.Usage(err)
}
