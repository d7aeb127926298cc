package dispatcher_test

import (
	"testing"
	"time"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/state/history"
)

func TestALaggingGeoReplicaHoldsStepsBack(t *testing.T) {
	e := shop(nil, second)
	e.Server.Edition, e.Databases[0].GeoReplicas = estate.AzureDatabase, []estate.GeoReplica{{Server: "west", LagSeconds: 300}}
	inWorld(t, e, func(w *world) {
		run := w.start("stats", fullScan)
		w.pass(time.Minute)
		if len(w.started("")) > 0 {
			w.Errorf("started: %+v", w.started(""))
		}
		w.server.ChangeDatabase("Shop", func(db *estate.Database) { db.GeoReplicas[0].LagSeconds = 0 })
		w.expect(run, history.Succeeded, history.Counts{Done: 1})
		w.expectEvent(run, history.Held, "geo-replica on west")
	})
}
