package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/maintd/maintd/tasks"
)

// flags is what the command line says of some jobs' options and databases.
type flags struct {
	jobs      []string
	set       layers
	databases []string
	// databasesAt is given if the flag is.
	databasesAt place
}

func (l *loader) readFlags(jobs []string, a AdHoc) {
	l.flags = flags{jobs: jobs, databases: tasks.Split(a.Databases...)}
	if len(a.Databases) > 0 {
		l.flags.databasesAt = place{node: textNode(""), path: "--databases"}
	}
	var seen []string
	for _, pair := range a.Set {
		option, text, ok := strings.Cut(pair, "=")
		option = strings.TrimSpace(option)
		if !ok || option == "" {
			l.add(setFlag, "write it like OPTION=VALUE")
			continue
		}
		if slices.Contains(seen, option) {
			l.add(setFlag.at(option), "is given twice; separate a list's values with commas")
		}
		seen = append(seen, option)
		at := setFlag
		at.node = textNode(text)
		for _, key := range slices.Backward(strings.Split(option, ".")) {
			at.node = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{textNode(key), at.node}}
		}
		l.flags.set = append(l.flags.set, at)
	}
}

func (f flags) applyTo(d *draft) {
	d.flags = f.set
	if f.databasesAt.given() {
		d.databases = f.databases
		d.databasesAt = f.databasesAt
	}
}

// load resolves the request's config with its flags, and names the jobs that it asks for.
func (r Request) load(definitions []tasks.Definition) (*Config, []string, error) {
	l := newLoader(r.Source, definitions)
	names := r.Names
	l.readFlags(names, r.AdHoc)
	l.handed = r.Passwords
	if r.Source.Path != "" {
		l.load()
	}
	if r.AdHoc.Task != "" {
		servers, err := r.servers(l.config)
		if err != nil {
			return nil, nil, cmp.Or(l.err(), err)
		}
		names = []string{l.loadAdHoc(r.AdHoc, servers)}
	}
	c, err := l.finish()
	return c, names, err
}

// servers are where a Task runs. A DSN with the address of a configured server
// is that server, so that its limits and other jobs are known.
func (r Request) servers(c *Config) ([]Server, error) {
	if r.Server != "" {
		return c.SelectServers(r.Server)
	}
	server, err := ServerAt(r.DSN)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(c.Servers, func(s Server) bool { return s.Enabled && s.at(server.DSN) })
	if at < 0 {
		at = len(c.Servers)
		c.Servers = append(c.Servers, server)
	}
	return c.Servers[at : at+1], nil
}

// loadAdHoc adds the job that a command line describes, which no default of the
// config touches, and returns its name.
func (l *loader) loadAdHoc(a AdHoc, servers []Server) string {
	definition, _ := l.definition(place{path: "--task"}, a.Task)
	d := draft{
		name: fmt.Sprintf("%s-%s", definition.Name, a.digest()), jobSettings: defaultJob,
		recipe: recipe{definition: definition, dir: a.Dir, home: setFlag},
	}
	l.flags.applyTo(&d)
	job := l.resolve(d)[0]
	peers := peersOf(servers)
	for _, server := range servers {
		l.addJob(job, server, peers[server.Name])
	}
	return d.name
}
