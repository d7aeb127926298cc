package ola

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/internal/mssql"
)

// Server holds the facts that Ola's scripts and the Agent take from a server.
type Server struct {
	Name       string
	DSN        mssql.DSN
	Replicated bool
	// Checksums and Compresses are its defaults for backups.
	Checksums, Compresses bool
	// Zone is what Windows calls its time zone, if it tells, and Offset how far it is ahead of UTC now.
	Zone   string
	Offset time.Duration
}

// ReadServer asks a server for its facts.
func ReadServer(ctx context.Context, pool *mssql.Pool, dsn mssql.DSN) (*Server, error) {
	facts, err := pool.Server(ctx)
	if err != nil {
		return nil, err
	}
	s, err := pool.Get(ctx, "")
	if err != nil {
		return nil, err
	}
	defer s.Release()
	on, err := mssql.Query(ctx, s, "SELECT name FROM sys.configurations WHERE CAST(value_in_use AS int) = 1", func(name *string) []any { return []any{name} })
	if err != nil {
		return nil, err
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

// readZone returns "" if the server does not tell: before 2022 only Windows' registry does, to some logins.
func readZone(ctx context.Context, s *mssql.Session, server mssql.Server) (zone string) {
	var err error
	if server.Since(2022) {
		err = s.Row(ctx, "SELECT CURRENT_TIMEZONE_ID()", &zone)
	} else {
		err = s.Row(ctx, `EXECUTE master.dbo.xp_regread N'HKEY_LOCAL_MACHINE', N'SYSTEM\CurrentControlSet\Control\TimeZoneInformation', N'TimeZoneKeyName'`, new(string), &zone)
	}
	if err != nil {
		return ""
	}
	return zone
}

//go:embed windows-zones.tsv
var windowsZones string

// ianaZone translates the name of a Windows time zone, and leaves any other as it is.
func ianaZone(name string) string {
	for line := range strings.Lines(windowsZones) {
		if iana, ok := strings.CutPrefix(line, name+"\t"); ok {
			return strings.TrimSpace(iana)
		}
	}
	return name
}

// settleTimezone finds the zone in which the schedules fire at the Agent's times.
func (im *importer) settleTimezone() {
	const nameIt = "name the server's with --timezone, or in the config's `timezone`"
	if im.Timezone != "" || !slices.ContainsFunc(im.jobs, func(j *job) bool { return j.get(jobKey("schedule")) != "" }) {
		return
	}
	if im.Server == nil {
		im.note("a file does not show the server's time zone, so the schedules follow that of maintd's machine; %s", nameIt)
		return
	}
	offset := im.Server.Offset
	name := ianaZone(im.Server.Zone)
	if zone, err := time.LoadLocation(name); name != "" && err == nil {
		if _, seconds := im.Now.In(zone).Zone(); seconds == int(offset.Seconds()) {
			im.Timezone = name
			return
		}
	}
	utc := im.Now.In(time.FixedZone("", int(offset.Seconds()))).Format("UTC-07:00")
	if offset%time.Hour != 0 {
		im.lose("the server is at %s but does not name its time zone, so the schedules follow that of maintd's machine; %s", utc, nameIt)
		return
	}
	im.Timezone = fmt.Sprintf("Etc/GMT%+d", -offset/time.Hour) // these names have the opposite sign
	im.note("the server does not name its time zone, so the schedules stay at %s all year; if it has daylight saving, %s", utc, nameIt)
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
