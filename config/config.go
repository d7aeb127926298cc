// Package config turns a YAML file, or a command line, into jobs that are ready
// to run. It reports every mistake at once, each with its line, and never
// repeats a secret. Passwords are not read until a server is connected to.
package config

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/maintd/maintd/calendar"
	"github.com/maintd/maintd/notify"
)

// Config is a checked config file. Its paths are absolute.
type Config struct {
	Source Source
	// State is the state directory, or empty for the user's default.
	State string
	// History is how long runs are kept.
	History time.Duration
	// Jobs are in the file's order, one for each server and Part.
	Jobs    []Job
	Servers []Server
	Windows []*calendar.Window
	// Listen is the dashboard's address, or empty. Token guards it.
	Listen string
	Token  Secret
	Log    Log
	// Notify holds the receivers by name. Heartbeat is the daemon's own, or nil.
	Notify    map[string]notify.Target
	Heartbeat *notify.Heartbeat
	// Warnings name what is valid but probably not meant, with file and line.
	Warnings []string

	// members lists the servers that a server's or group's name stands for.
	members map[string][]string
	// handed is set if the config came from another process.
	handed *Handover
}

// Receivers are whom the config tells.
func (c *Config) Receivers() notify.Receivers {
	receivers := notify.Receivers{Config: c.Source.Path, Targets: c.Notify}
	if c.handed != nil {
		return receivers.Handed(c.handed.Secrets)
	}
	return receivers
}

// JobNames lists each job once, in the file's order.
func (c *Config) JobNames() []string {
	names := []string{}
	for _, job := range c.Jobs {
		names = append(names, job.Name)
	}
	return slices.Compact(names)
}

// DefaultHistory is how long runs are kept when no config says.
const DefaultHistory = 90 * 24 * time.Hour

// Log says what the daemon logs, and where.
type Log struct {
	Level string `yaml:"level" oneof:"debug info warn error" help:"The least level that is logged. Default info."`
	// File is empty for standard error.
	File      string `yaml:"file" help:"A file to log to, which is rotated. Default: standard error."`
	MaxSizeMB int    `yaml:"max_size_mb" min:"1" help:"The size at which the file is rotated. Default 50."`
	MaxFiles  int    `yaml:"max_files" min:"1" help:"How many rotated files are kept. Default 10."`
}

// Select returns the named jobs, or all, on one server or group, or on all.
// Where a server is disabled, or a job on that server, it must be named to be
// selected. A job that is disabled as a whole is selected like any other.
func (c *Config) Select(jobNames []string, serverName string) ([]Job, error) {
	servers, err := c.SelectServers(serverName)
	if err != nil {
		return nil, err
	}
	var selected []Job
	var known []string
	for _, j := range c.Jobs {
		known = append(known, j.Name)
		on := slices.ContainsFunc(servers, func(s Server) bool { return s.Name == j.Server.Name })
		if on && (!j.excluded || j.Server.Name == serverName) && (len(jobNames) == 0 || slices.Contains(jobNames, j.Name)) {
			selected = append(selected, j)
		}
	}
	for _, name := range jobNames {
		switch {
		case slices.ContainsFunc(selected, func(j Job) bool { return j.Name == name }):
		case !slices.Contains(known, name):
			return nil, fmt.Errorf("%s: %s", c.Source.Path, unknown("job", name, known))
		case serverName != "":
			return nil, fmt.Errorf("job %s does not run on %s", name, serverName)
		default:
			return nil, fmt.Errorf("job %s is disabled on each of its servers; name one with --server to run it there", name)
		}
	}
	return selected, nil
}

// SelectServers returns the named server, the enabled ones of the named group,
// or with no name all that are enabled.
func (c *Config) SelectServers(name string) ([]Server, error) {
	members, known := c.members[name]
	if name != "" && !known {
		return nil, fmt.Errorf("%s: %s", c.Source.Path, unknown("server", name, slices.Collect(maps.Keys(c.members))))
	}
	return slices.DeleteFunc(slices.Clone(c.Servers), func(s Server) bool {
		return s.Name != name && (!s.Enabled || name != "" && !slices.Contains(members, s.Name))
	}), nil
}
