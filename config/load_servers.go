package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
)

// everyServer is the group that needs no definition.
const everyServer = "all"

// loadServers resolves each server from the defaults, its groups in the file's
// order, and its own entry.
func (l *loader) loadServers() {
	var names []string
	groups := map[string]layers{}
	homes := map[string]place{}
	for name, at := range l.root.at("servers").entries() {
		names = append(names, name)
		homes[name] = at
	}
	for group, at := range l.root.at("groups").entries() {
		members := l.settings.Groups[group].Servers
		if len(members) == 0 {
			l.add(at.at("servers"), "list the group's servers")
		}
		for i, name := range members {
			if _, known := homes[name]; !known {
				names = append(names, name)
				homes[name] = at.at("servers").item(i)
				l.checkName(homes[name], name)
			}
			groups[name] = append(groups[name], at)
		}
		l.config.members[group] = members
	}
	l.config.members[everyServer] = names
	if at := l.root.at("groups", everyServer); at.given() {
		l.add(at, "%q already stands for every server; choose another name", everyServer)
	}
	dsns := map[string]string{}
	for _, name := range names {
		if _, taken := l.config.members[name]; taken {
			l.add(homes[name], "%q is the name of a group, so it cannot be a server's; groups do not nest", name)
		}
		l.config.members[name] = []string{name}
		from := slices.Concat(layers{l.root.at("defaults", "server")}, groups[name], layers{l.root.at("servers", name)})
		server := l.loadServer(name, homes[name], from)
		if twin, taken := dsns[server.DSN.String()]; taken {
			l.warnings.add(homes[name], "has the same DSN as server %s, so its jobs run twice there; a shared DSN needs {host}", twin)
		}
		dsns[server.DSN.String()] = name
		l.config.Servers = append(l.config.Servers, server.withPassword(l.handed))
	}
}

func (l *loader) loadServer(name string, home place, from layers) Server {
	s := groupSettings{serverSettings: defaultServer}
	s.MaxAge = l.settings.MaxAge
	var password Secret
	dsnLayer := -1
	passwordLayer := -1
	for i, at := range from {
		s.PasswordEnv = ""
		s.PasswordFile = ""
		l.decode(at, &s)
		if at.at("password_env").given() || at.at("password_file").given() {
			password = l.secret(at, "password", s.PasswordEnv, strings.ReplaceAll(s.PasswordFile, "{name}", name))
			passwordLayer = i
		}
		if at.at("dsn").given() {
			dsnLayer = i
		}
	}
	server := s.server(name)
	server.DSN = l.dsn(home, from, s.DSN, cmp.Or(s.Host, name))
	// A DSN that carries its password, or names no user, has no use for an inherited one.
	if passwordLayer >= dsnLayer || server.DSN.User() != "" && !server.DSN.HasPassword() {
		server.password = password
	}
	for i, limitName := range s.Limits {
		known := checkKnown(l, from.at(home, "limits").item(i), "limit", limitName, l.settings.Limits)
		if known && !slices.Contains(s.Limits[:i], limitName) {
			limit := l.settings.Limits[limitName]
			limit.Name = limitName
			server.Limits = append(server.Limits, limit)
		}
	}
	return server
}

func (s serverSettings) server(name string) Server {
	return Server{
		Name: name, MaxReaders: s.MaxReaders, MaxCores: s.MaxCores, MaxBackups: s.MaxBackups,
		MaxLogBackups: s.MaxLogBackups, MaxAge: s.MaxAge, Enabled: s.Enabled,
	}
}

// hostForm is a host name or IP address, an optional instance and an optional port.
var hostForm = regexp.MustCompile(`^([\pL\d_.-]+|\[[\da-fA-F:]+\])(?:[\\/]([\w$]+))?(?:[:,](\d+))?$`)

// dsn parses a server's DSN, with its host filled in.
func (l *loader) dsn(home place, from layers, text, host string) sqlserver.DSN {
	at := from.at(home, "dsn")
	hostAt := from.at(home, "host")
	switch parts := hostForm.FindStringSubmatch(host); {
	case text == "":
		if !l.has(home) {
			l.add(at, "is missing; write it like sqlserver://user@host:1433, here or in a group or the defaults")
		}
		return sqlserver.DSN{}
	case !strings.Contains(text, "{host}"):
		if hostAt.given() {
			l.add(hostAt, "has no effect, since the DSN has no {host}")
		}
	case parts == nil:
		l.add(hostAt, `the DSN needs a host, like db1.example.com, db1:1433 or db1\INSTANCE`)
		return sqlserver.DSN{}
	case strings.HasPrefix(text, "sqlserver://"):
		text = strings.ReplaceAll(text, "{host}", parts[1]+prefixed(":", parts[3])+prefixed("/", parts[2]))
	default:
		text = strings.ReplaceAll(text, "{host}", strings.Trim(parts[1], "[]")+prefixed(`\`, parts[2])+prefixed(",", parts[3]))
	}
	dsn, err := sqlserver.ParseDSN(text)
	if err != nil {
		l.add(at, "%v", err)
	}
	return dsn
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

// serversNamed resolves a list of servers and groups, in the order of the config.
// A leading minus leaves one out; a list of nothing else starts from all.
func (l *loader) serversNamed(at place, names []string) []Server {
	chosen := map[string]bool{}
	left := map[string]bool{}
	everything := true
	for i, entry := range names {
		name, leave := strings.CutPrefix(entry, "-")
		everything = everything && leave
		checkKnown(l, at.item(i), "server or group", name, l.config.members)
		for _, member := range l.config.members[name] {
			chosen[member] = true
			left[member] = left[member] || leave
		}
	}
	return slices.DeleteFunc(slices.Clone(l.config.Servers), func(s Server) bool {
		return left[s.Name] || !everything && !chosen[s.Name]
	})
}
