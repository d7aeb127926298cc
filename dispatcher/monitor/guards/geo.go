package guards

import (
	"context"
	"fmt"

	"github.com/maintd/maintd/sqlserver"
)

// geoLagSeconds is the lag from which work waits. Azure tells no queue's size.
const geoLagSeconds = 60

// A link that is being seeded (state 1) has no lag yet.
const geoQuery = `SELECT partner_server, ISNULL(replication_lag_sec, 0),
 ISNULL(DATEDIFF_BIG(second, last_replication, last_commit), 0), ISNULL(DATEDIFF_BIG(second, last_replication, GETUTCDATE()), 0)
FROM sys.dm_geo_replication_link_status WHERE role = 0 AND replication_state <> 1`

// geoLink is in seconds. Azure works its lag out from the replica's last
// acknowledgement, so that figure stands still whenever none arrives.
type geoLink struct {
	partner  string
	reported int64
	// unacknowledged runs from that acknowledgement to the last commit, and silent to now.
	unacknowledged, silent int64
}

func (l geoLink) lag() int64 {
	caughtUp := l.unacknowledged <= 0 && l.silent > geoLagSeconds
	if caughtUp {
		return 0
	}
	return max(l.reported, l.unacknowledged)
}

// GeoReplicas says why work should wait for the geo-replicas of the session's
// database, or is empty. Only Azure has the view.
func GeoReplicas(ctx context.Context, s *sqlserver.Session) (string, error) {
	links, err := sqlserver.Query(ctx, s, geoQuery, func(l *geoLink) []any {
		return []any{&l.partner, &l.reported, &l.unacknowledged, &l.silent}
	})
	for _, l := range links {
		if l.lag() > geoLagSeconds {
			return fmt.Sprintf("the geo-replica on %s is %d s behind, over the guard's %d s", l.partner, l.lag(), geoLagSeconds), nil
		}
	}
	return "", err
}
