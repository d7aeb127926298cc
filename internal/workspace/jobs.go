package workspace

import (
	"os"
	"strings"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
)

// Request completes what the command line asks for with the config, the working
// directory and the secrets of this process. It also returns the jobs that come of it.
func (w *Workspace) Request(req config.Request) (config.Request, []config.Job, error) {
	dir, err := os.Getwd()
	if err != nil {
		return req, nil, err
	}
	c, err := w.configFor(req)
	if err != nil {
		return req, nil, err
	}
	req.AdHoc.Dir = dir
	req.Source = c.Source
	req.DSN = w.DSN
	if err := req.ResolveSecrets(w.Tasks); err != nil {
		return req, nil, control.Usage(err)
	}
	jobs, err := req.Jobs(w.Tasks)
	if err != nil {
		return req, nil, control.Usage(err)
	}
	if req.AdHoc.Task != "" && len(req.AdHoc.Databases) == 0 && len(jobs) > 0 {
		w.warnOfLoginDatabase(jobs[0].Server)
	}
	return req, jobs, nil
}

// configFor insists on a config only if the request names a job or a server.
func (w *Workspace) configFor(req config.Request) (*config.Config, error) {
	if req.AdHoc.Task != "" && req.Server == "" {
		return w.OptionalConfig()
	}
	return w.Config()
}

func (w *Workspace) warnOfLoginDatabase(server config.Server) {
	database := server.DSN.Database()
	if database == "" || strings.EqualFold(database, "master") {
		return
	}
	w.Note("warning: the DSN's database only says where to log in, and the task covers the others too; "+
		"add --databases to work on %s alone", database)
}
