package simulator

import (
	"cmp"
	"strings"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/tsql"
)

func init() {
	system.Func(catalog.Func[*request]{Name: "CURRENT_TIMEZONE_ID", Type: "varchar(256)", Call: func(r *request, _ []any) (any, error) {
		if !r.server.azure() && r.server.year() < 2022 {
			return nil, tsql.Errorf(195, 15, "'CURRENT_TIMEZONE_ID' is not a recognized built-in function name.")
		}
		return r.server.timeZone(), nil
	}})
}

func (s *Server) timeZone() string { return cmp.Or(s.spec.TimeZone, "UTC") }

// readTimeZone is xp_regread, for the one value that names Windows' time zone.
func readTimeZone(r *request, args []any) error {
	key := strings.Join([]string{textArg(args, 0), textArg(args, 1), textArg(args, 2)}, `\`)
	if r.server.spec.Linux || !strings.EqualFold(key, `HKEY_LOCAL_MACHINE\SYSTEM\CurrentControlSet\Control\TimeZoneInformation\TimeZoneKeyName`) {
		return tsql.Unsupported("the registry value %s", key)
	}
	return r.sendRegistryValue("TimeZoneKeyName", r.server.timeZone())
}
