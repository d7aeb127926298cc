package ola

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/sqlserver"
)

// readZone returns "" if the server does not tell: before 2022 only Windows' registry does, to some logins.
func readZone(ctx context.Context, s *sqlserver.Session, server sqlserver.Server) (zone string) {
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
