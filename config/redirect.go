package config

import (
	"fmt"
	"os"

	"github.com/maintd/maintd/sqlserver"
)

// redirect points jobs at a DSN. Each keeps the settings of the server that the
// DSN replaces, but not its password, which was not meant for another host.
func redirect(jobs []Job, text string) ([]Job, error) {
	dsn, err := sqlserver.ParseDSN(text)
	if err != nil {
		return nil, fmt.Errorf("--dsn: %w", err)
	}
	var redirected []Job
	for _, j := range jobs {
		servers := replaceable(jobs, j.Name, dsn)
		switch {
		case len(servers) > 1:
			return nil, fmt.Errorf("job %s has several servers; say with --server which one --dsn stands for", j.Name)
		case j.Server.Name != servers[0]:
			continue
		case !j.Server.at(dsn):
			j.Server.Name = dsn.Address()
			j.Server.Limits = nil
			j.Peers = nil
			j.Heartbeat = nil
		}
		j.Server.DSN = dsn
		j.Server.password = commandLinePassword(dsn)
		j.Spec.DSN = dsn.String()
		redirected = append(redirected, j)
	}
	return redirected, nil
}

// replaceable names the servers of a job that have a DSN's address, or else all of them.
func replaceable(jobs []Job, name string, dsn sqlserver.DSN) []string {
	var all, same []string
	for _, j := range jobs {
		if j.Name != name || j.Part != "" {
			continue
		}
		all = append(all, j.Server.Name)
		if j.Server.at(dsn) {
			same = append(same, j.Server.Name)
		}
	}
	if same != nil {
		return same
	}
	return all
}

// ServerAt is the server that --dsn names, with the default limits.
func ServerAt(text string) (Server, error) {
	dsn, err := sqlserver.ParseDSN(text)
	if err != nil {
		return Server{}, fmt.Errorf("--dsn: %w", err)
	}
	server := defaultServer.server(dsn.Address())
	server.DSN = dsn
	server.password = commandLinePassword(dsn)
	return server, nil
}

func commandLinePassword(dsn sqlserver.DSN) Secret {
	if dsn.HasPassword() || dsn.User() == "" || os.Getenv(PasswordVariable) == "" {
		return Secret{}
	}
	return Secret{Env: PasswordVariable}
}
