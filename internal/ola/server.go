package ola

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/sqlserver"
)

// Server holds the facts that Ola's scripts and the Agent take from a server.
type Server struct {
	Name       string
	DSN        sqlserver.DSN
	Replicated bool
	// Checksums and Compresses are its defaults for backups.
	Checksums, Compresses bool
	// Zone is what Windows calls its time zone, if it tells, and Offset how far it is ahead of UTC now.
	Zone   string
	Offset time.Duration
}

// ReadServer asks a server for its facts.
func ReadServer(ctx context.Context, pool *sqlserver.Pool, dsn sqlserver.DSN) (*Server, error) {
	facts, err := pool.Server(ctx)
	if err != nil {
		return nil, err
	}
	s, err := pool.Get(ctx, "")
	if err != nil {
		return nil, err
	}
	defer s.Release()
	var on []string
	if facts.Edition != sqlserver.AzureDatabase { // which has no such settings
		const query = "SELECT name FROM sys.configurations WHERE CAST(value_in_use AS int) = 1"
		on, err = sqlserver.Column[string](ctx, s, query)
		if err != nil {
			return nil, err
		}
	}
	var local, utc time.Time
	if err := s.Row(ctx, "SELECT GETDATE(), GETUTCDATE()", &local, &utc); err != nil {
		return nil, err
	}
	return &Server{
		Name: facts.Name, DSN: dsn, Replicated: facts.HADR,
		Checksums: slices.Contains(on, "backup checksum default"), Compresses: slices.Contains(on, "backup compression default"),
		Zone: readZone(ctx, s, facts), Offset: local.Sub(utc).Round(time.Minute),
	}, nil
}

var (
	// thisMachine is how a job step names the machine that it runs on.
	thisMachine = regexp.MustCompile(`^(?i)$|\$\(.*(SRVR|MACH)|^(\.|\(local\)|localhost|127\.0\.0\.1|%COMPUTERNAME%)($|[\\,])`)
	hostForm    = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,127}(\\\w+|,[1-9]\d{0,3}|,[1-5]\d{4})?$`)
)

// isOurServer reports whether a command that names a server goes to the one of the config.
// Without a connection, that is the first one named.
func (im *importer) isOurServer(named string) bool {
	named = strings.TrimPrefix(named, "tcp:")
	if thisMachine.MatchString(named) {
		_, instance, _ := strings.Cut(named, `\`)
		return instance == "" || strings.Contains(instance, "$(") || im.Server == nil ||
			strings.HasSuffix(strings.ToLower(im.Server.Name), `\`+strings.ToLower(instance))
	}
	if im.Server != nil {
		return sameServer(named, im.Server.Name) || sameServer(named, im.Server.DSN.Address())
	}
	im.host = cmp.Or(im.host, named)
	return sameServer(named, im.host)
}

// domain is what may follow a machine's name.
var domain = regexp.MustCompile(`\.[A-Za-z][\w.-]*|[,:]1433$`)

func sameServer(a, b string) bool {
	bare := func(name string) string { return strings.ReplaceAll(domain.ReplaceAllString(name, ""), ":", ",") }
	return strings.EqualFold(bare(a), bare(b))
}
