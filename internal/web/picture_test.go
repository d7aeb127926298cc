//go:build browser

package web

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/reindex"
)

// TestPicture makes the source of docs/timeline.png: the report of the last of
// some nights of index maintenance on a simulated server, on a fake clock.
func TestPicture(t *testing.T) {
	if *screenshots == "" {
		t.Skip("give -screenshots a directory")
	}
	var page strings.Builder
	synctest.Test(t, func(t *testing.T) { simulateNights(t, 4, &page) })
	b := newBrowser(t)
	b.look("timeline", b.save(func(w *strings.Builder) error {
		_, err := w.WriteString(page.String())
		return err
	}))
}

const pictureConfig = `
servers: {simulated-erp: {dsn: '%s', max_readers: 6}}
windows: {night: {from: "22:00", to: "22:30"}}
jobs: {indexes: {task: reindex, window: night}}`

func simulateNights(t *testing.T, nights int, report io.Writer) {
	must := (&site{TB: t}).must
	time.Sleep(time.Until(lastNight.AddDate(0, 0, -nights)))
	erp := simtest.Sample(t, "erp")
	erp.Server.Name = "SIMULATED"
	server := simtest.Start(t, erp, simulator.Options{Speed: 1})
	c, err := config.Parse(config.Source{Path: "/maintd.yaml", Text: fmt.Appendf(nil, pictureConfig, server.DSN())}, []tasks.Definition{reindex.Definition})
	must(err)
	store, err := state.Open(t.TempDir())
	must(err)
	defer store.Close()
	b, err := broker.Open(store)
	must(err)
	defer b.Close()
	notifier, err := notify.Start(b, nil, zerolog.Nop())
	must(err)
	d, err := dispatcher.Open(store, b, dispatcher.Options{Log: zerolog.Nop(), Dialer: server, Notifier: notifier})
	must(err)
	defer d.Close()

	var last history.Run
	random := rand.New(rand.NewPCG(1, 2))
	for left := nights - 1; left >= 0; left-- {
		time.Sleep(time.Until(lastNight.AddDate(0, 0, -left)))
		fragment(server, random)
		run, err := d.Start(dispatcher.Request{Job: c.Jobs[0], Trigger: dispatcher.Scheduled})
		must(err)
		last = run.Wait()
	}
	must(WriteReport(report, history.New(store), last))
}

// fragment is a day's work on most tables.
func fragment(server *simulator.Server, random *rand.Rand) {
	for _, db := range server.Databases() {
		for _, table := range db.Tables {
			if random.IntN(4) == 0 {
				continue
			}
			server.Write(db.Name, table.Schema+"."+table.Name, table.Rows/4)
			server.ChangeTable(db.Name, table.Schema+"."+table.Name, func(t *estate.Table) {
				for i := range t.Indexes {
					t.Indexes[i].Fragmentation, t.Indexes[i].Density = 60*random.Float64(), 0
				}
			})
		}
	}
}
