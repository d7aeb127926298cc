package updatestats

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/maintd/maintd/config/configtest"
	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/simtest"
)

func TestALockedTableIsDeferredAndAnUnselectedOneIsNotWaitedFor(t *testing.T) {
	everyOther := "tables: [-T7, -T40"
	for n := 2; n <= 100; n += 2 {
		everyOther += fmt.Sprint(", -T", n)
	}
	for options, want := range map[string]struct {
		updates  int
		deferred []string
		waits    bool
	}{
		"":                        {98, []string{"T7 : another session has locked", "T40 : another session has locked"}, true},
		"indexes: [PK_T1, PK_T7]": {1, []string{"T7 : another session has locked"}, true},
		"tables: [-T7, -T40]":     {98, nil, false},
		"tables: [T6, T8]":        {2, nil, false},
		everyOther + "]":          {49, nil, false},
	} {
		tasktest.Simulate(t, simtest.Shop(slices.Repeat([]int64{10}, 100)...), func(t *testing.T, d *tasktest.Driver, server *simulator.Server) {
			load, began := server.Connect("load", "Shop"), time.Now()
			<-load.Lock("dbo.T7", simulator.SchemaChange)
			<-load.Lock("dbo.T40", simulator.SchemaChange)
			task := configtest.Task(t, Definition, options)
			r := d.Run(task)
			tasktest.Expect(t, r.Skipped(), want.deferred...)
			took := time.Since(began)
			slow := took > 30*time.Second || !want.waits && took > 5*time.Second
			if len(r.Attempts) != want.updates || (r.Err != nil) != (want.deferred != nil) || slow {
				t.Errorf("%.30s: %d updates in %v: %v", options, len(r.Attempts), took, r.Err)
			}
			for _, skip := range r.Skips {
				if !skip.Defers || skip.Fails {
					t.Errorf("%+v", skip)
				}
			}
			if len(r.Matched) < len(task.Profile().MustMatch) {
				t.Errorf("%.30s matched only %q", options, r.Matched)
			}
		})
	}
}
