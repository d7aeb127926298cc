package pacing_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/maintd/maintd/dispatcher/pacing"
)

type server struct {
	Cores, MaxDOP int
	IO            float64 `json:"io_mb_per_s"`
}

type estate struct {
	Server    server
	Databases []database
}

type database struct{ Tables []table }

type table struct {
	Modified         int64
	ColumnStatistics int `json:"column_statistics"`
	Indexes          []index
}

type index struct {
	Kind          string
	Pages         int64
	Fragmentation float64
}

func readEstate(tb testing.TB, name string) (e estate) {
	text, err := os.ReadFile("../../internal/simulator/estate/samples/" + name + ".json")
	if err == nil {
		err = json.Unmarshal(text, &e)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return e
}

// randomEstate has log-normal table sizes, so that a few tables hold much of it.
func randomEstate(r *rand.Rand) estate {
	cores := 8 << r.IntN(3)
	e := estate{Server: server{Cores: cores, MaxDOP: 4 << r.IntN(2), IO: float64(cores) * []float64{25, 190, 190, 190}[r.IntN(4)]}}
	e.Databases = make([]database, []int{1, 1, 4, 24}[r.IntN(4)])
	skew := 1.2 + r.Float64()
	for range 100 + r.IntN(300) {
		t := table{Modified: min(r.Int64N(4), 1), ColumnStatistics: r.IntN(5)}
		pages := 20_000 * math.Exp(skew*r.NormFloat64())
		for i := range 1 + r.IntN(5) {
			share := 1.0
			if i > 0 {
				share = 0.05 + 0.3*r.Float64()
			}
			fragmentation := []float64{1, 1, 15, 60}[r.IntN(4)]
			t.Indexes = append(t.Indexes, index{Pages: int64(share * pages), Fragmentation: fragmentation})
		}
		d := &e.Databases[r.IntN(len(e.Databases))]
		d.Tables = append(d.Tables, t)
	}
	return e
}

// action is a kind of work: its true speed, and the task's rough guess.
type action struct {
	megabytesPerSecond, traffic, cost float64
	parallel                          bool
}

// planner turns an estate into statements as the tasks do.
type planner struct {
	maxdop  int
	actions map[string]action
	noise   func() float64
}

func newPlanner(e estate) planner {
	return planner{maxdop: e.Server.MaxDOP, noise: func() float64 { return 1 }, actions: map[string]action{
		"statistics":     {100, 1, 1, true},
		"measure":        {500, 0.01, 0.25, false},
		"rebuild-online": {30, 2, 4, true},
		"reorganize":     {15, 2, 8, false},
	}}
}

// disturb changes each rate by up to 3x either way, and each statement by up to 30%.
func (p *planner) disturb(r *rand.Rand) {
	for _, kind := range []string{"statistics", "measure", "rebuild-online", "reorganize"} {
		a := p.actions[kind]
		a.megabytesPerSecond *= math.Pow(3, 2*r.Float64()-1)
		p.actions[kind] = a
	}
	p.noise = func() float64 { return 0.7 + 0.6*r.Float64() }
}

func (p planner) statement(kind, object string, pages int64) statement {
	a, megabytes := p.actions[kind], float64(pages)/128
	s := statement{Step: pacing.Step{Kind: kind, Object: object, Pages: pages, Cost: a.cost, MaxCores: 1}}
	if a.parallel {
		s.MaxCores = p.maxdop
	}
	seconds := 0.005 + p.noise()*megabytes/a.megabytesPerSecond
	s.work = []work{{seconds, megabytes * a.traffic, a.parallel && megabytes >= 64}}
	return s
}

func (p planner) updateStats(name string, t table) (list []statement) {
	if t.Modified == 0 {
		return nil
	}
	for _, ix := range t.Indexes {
		if ix.Kind != "heap" && ix.Kind != "xml" {
			list = append(list, p.statement("statistics", name, ix.Pages))
		}
	}
	for range t.ColumnStatistics {
		list = append(list, p.statement("statistics", name, t.Indexes[0].Pages))
	}
	return list
}

func (p planner) reindex(name string, t table) (list []statement) {
	for _, ix := range t.Indexes {
		if ix.Kind == "heap" || ix.Pages < 1000 {
			continue
		}
		s := p.statement("measure", name, ix.Pages)
		s.Scout = true
		switch {
		case ix.Fragmentation >= 30 && ix.Kind != "xml":
			s.leadsTo = []statement{p.statement("rebuild-online", name, ix.Pages)}
		case ix.Fragmentation >= 5:
			s.leadsTo = []statement{p.statement("reorganize", name, ix.Pages)}
		}
		list = append(list, s)
	}
	return list
}

func (e estate) job(task func(name string, t table) []statement) job {
	j := job{server: e.Server}
	for d, database := range e.Databases {
		var tables [][]statement
		for i, t := range database.Tables {
			tables = append(tables, task(fmt.Sprint(d, ".", i), t))
		}
		j.databases = append(j.databases, tables)
	}
	return j
}
