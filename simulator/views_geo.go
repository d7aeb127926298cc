package simulator

import (
	"time"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tsql"
)

func init() {
	type link struct {
		estate.GeoReplica
		now time.Time
	}
	ago := func(l link, seconds int) any { return l.now.Add(-time.Duration(seconds) * time.Second) }
	const name = "sys.dm_geo_replication_link_status"
	databaseView(name, "", func(r *request, db *database, _ catalog.Call, emit func(link)) error {
		if edition := r.server.spec.Edition; edition != estate.AzureDatabase && edition != estate.AzureInstance {
			return tsql.Errorf(208, 16, "Invalid object name '%s'.", name)
		}
		for _, replica := range db.GeoReplicas {
			emit(link{replica, r.server.now().UTC()})
		}
		return nil
	}, catalog.Columns[link]{
		"partner_server":      func(l link) any { return l.Server },
		"role":                catalog.Const[link](0),
		"replication_state":   func(l link) any { return 2 - count(l.Seeding) },
		"replication_lag_sec": func(l link) any { return l.LagSeconds },
		"last_replication":    func(l link) any { return ago(l, l.SilentSeconds) },
		"last_commit":         func(l link) any { return ago(l, l.IdleSeconds) },
	})
}
