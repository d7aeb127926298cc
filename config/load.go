package config

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// Parse checks a config and resolves its jobs. It reads no password. Its error
// has a line for each mistake.
func Parse(source Source, definitions []tasks.Definition) (*Config, error) {
	l := newLoader(source, definitions)
	l.load()
	return l.finish()
}

// Load reads and parses a config file.
func Load(path string, definitions []tasks.Definition) (*Config, error) {
	source, err := Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(source, definitions)
}

// StateOf gives Config.State of a file that Parse refuses, unless a mistake puts it in doubt.
func StateOf(source Source, definitions []tasks.Definition) (dir string, known bool) {
	l := newLoader(source, definitions)
	l.load()
	if at := l.root.at("state"); at.given() {
		return l.config.State, !l.hasWithin(at)
	}
	for at := range l.found {
		if !strings.Contains(at.path, ".") { // wrong syntax, or perhaps a misspelt "state"
			return "", false
		}
	}
	return "", true
}

// loader resolves one file. It carries on after a mistake, to find the others.
type loader struct {
	problems
	warnings    problems
	definitions []tasks.Definition
	// dir is what relative paths start from.
	dir string
	// root is the file as written, and settings the same decoded.
	root     place
	settings file
	config   *Config
	// flags override the options and databases of the jobs that they name.
	flags flags
	// handed are the passwords that another process has read.
	handed map[string]Password
}

func newLoader(source Source, definitions []tasks.Definition) *loader {
	return &loader{
		problems: problems{file: source.Path}, warnings: problems{file: source.Path},
		definitions: definitions, dir: filepath.Dir(source.Path), settings: defaultFile,
		config: &Config{Source: source, members: map[string][]string{}},
	}
}

func (l *loader) load() {
	l.root = place{node: readYAML(l.config.Source.Text, &l.problems), line: 1}
	if !l.root.given() {
		return
	}
	l.decode(l.root, &l.settings)
	for _, section := range []string{"servers", "groups", "limits", "windows", "jobs", "notify"} {
		for name, at := range l.root.at(section).entries() {
			l.checkName(at, name)
		}
	}
	l.loadDaemon()
	l.loadServers()
	l.loadWindows()
	l.loadJobs()
	l.loadNotify()
}

func (l *loader) finish() (*Config, error) {
	if err := l.err(); err != nil {
		return nil, err
	}
	c := l.config
	c.Warnings = l.warnings.lines()
	onServer := map[string][]*Job{}
	for i := range c.Jobs {
		name := c.Jobs[i].Server.Name
		onServer[name] = append(onServer[name], &c.Jobs[i])
	}
	for i := range c.Jobs {
		c.Jobs[i].Receivers = c.Receivers()
		c.Jobs[i].neighbours = onServer[c.Jobs[i].Server.Name]
		c.Jobs[i].config = c
	}
	return c, nil
}

// checkName refuses what could not be told apart on a command line, or in a list of names.
func (l *loader) checkName(at place, name string) {
	if name == "" || name != strings.TrimSpace(name) || name[0] == '-' || showable(name) != name || value.Plain(name) != name {
		l.add(at, "a name has 1 to %d printable characters, none of them = ; or @, and no minus or space in front", maxShown)
	}
}

// loadDaemon reads the settings that concern the process rather than a job.
func (l *loader) loadDaemon() {
	c := l.config
	s := l.settings
	c.State = l.path(l.root.at("state"), s.State)
	c.Log = s.Log
	c.Log.File = l.path(l.root.at("log", "file"), s.Log.File)
	c.History = time.Duration(s.History)
	if s.History < day {
		l.add(l.root.at("history"), "must be at least 1d")
	}
	c.Token = l.secret(l.root, "token", s.TokenEnv, s.TokenFile)
	c.Listen = s.Listen
	if c.Listen == "" || isOff(c.Listen) {
		c.Listen = ""
		return
	}
	if !strings.Contains(c.Listen, ":") {
		c.Listen = net.JoinHostPort("127.0.0.1", c.Listen)
	}
	host, port, _ := net.SplitHostPort(c.Listen)
	address, _ := netip.ParseAddr(host)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		l.add(l.root.at("listen"), "write an address with a port, like 127.0.0.1:9750")
	} else if !address.IsLoopback() && host != "localhost" && c.Token == (Secret{}) {
		l.add(l.root.at("listen"), "other machines can reach this address, so it needs token_env or token_file; "+
			"or listen on 127.0.0.1:%s", port)
	}
}

func (l *loader) loadNotify() {
	l.config.Notify = l.settings.Notify
	l.config.Heartbeat = l.settings.Heartbeat
	for name, at := range l.root.at("notify").entries() {
		target := l.settings.Notify[name]
		l.addOptionErrors(at, layers{at}, target.Validate(l.dir))
		l.config.Notify[name] = target
		for i, job := range target.Jobs {
			l.checkJobName(at.at("jobs").item(i), job)
		}
	}
	if at := l.root.at("heartbeat"); l.config.Heartbeat != nil {
		l.addOptionErrors(at, layers{at}, l.config.Heartbeat.Validate(l.dir))
	}
}

func (l *loader) checkJobName(at place, name string) bool {
	return checkKnown(l, at, "job", name, l.settings.Jobs)
}

// checkKnown reports whether a name is defined, and adds a problem if not.
func checkKnown[T any](l *loader, at place, kind, name string, defined map[string]T) bool {
	_, known := defined[name]
	if !known && len(l.found) < maxProblems {
		l.add(at, "%s", unknown(kind, name, slices.Collect(maps.Keys(defined))))
	}
	return known
}

// path makes a path absolute, so that it does not depend on where maintd is started.
func (l *loader) path(at place, path string) string {
	if strings.HasPrefix(path, "~") || strings.HasPrefix(path, "$") || strings.HasPrefix(path, "%") {
		l.add(at, "~ and variables are not expanded; write the path out, or relative to the config file")
	}
	return value.Path(l.dir, path)
}

var variableForm = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

// secret reads the pair of keys KIND_env and KIND_file.
func (l *loader) secret(at place, kind, env, file string) Secret {
	if env != "" && file != "" {
		l.add(at.at(kind+"_file"), "give %s_env or %[1]s_file, not both", kind)
	}
	if !variableForm.MatchString(cmp.Or(env, "unset")) {
		l.add(at.at(kind+"_env"), "takes the name of an environment variable, without $ or %%, and not the %s itself", kind)
	}
	return Secret{Env: env, File: l.path(at.at(kind+"_file"), file)}
}
