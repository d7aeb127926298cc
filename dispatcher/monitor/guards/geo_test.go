package guards

import (
	"testing"

	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

func TestALaggingGeoReplicaHoldsWork(t *testing.T) {
	const behind = "the geo-replica on west is 300 s behind, over the guard's 60 s"
	for name, c := range map[string]struct {
		replica estate.GeoReplica
		want    string
	}{
		"in step":             {estate.GeoReplica{LagSeconds: 2}, ""},
		"behind":              {estate.GeoReplica{LagSeconds: 300}, behind},
		"still catching up":   {estate.GeoReplica{LagSeconds: 300, IdleSeconds: 100}, behind},
		"caught up, and idle": {estate.GeoReplica{LagSeconds: 300, IdleSeconds: 400, SilentSeconds: 100}, ""},
		"stalled":             {estate.GeoReplica{LagSeconds: 2, SilentSeconds: 300}, behind},
		"being seeded":        {estate.GeoReplica{Seeding: true, SilentSeconds: 300}, ""},
	} {
		for _, edition := range []string{estate.AzureDatabase, estate.AzureInstance} {
			e := simtest.Shop(10)
			c.replica.Server = "west"
			e.Server.Edition, e.Databases[0].GeoReplicas = edition, []estate.GeoReplica{{Server: "east"}, c.replica}
			tasktest.Simulate(t, e, func(t *testing.T, d *tasktest.Driver, _ *simulator.Server) {
				s, err := d.Base.Pool.Catalog(t.Context(), "Shop")
				if err != nil {
					t.Fatal(err)
				}
				defer s.Release()
				if got, err := GeoReplicas(t.Context(), s); got != c.want || err != nil {
					t.Errorf("%s on %s: %q, %v", name, edition, got, err)
				}
			})
		}
	}
}
