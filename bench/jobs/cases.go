package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/maintd/maintd/bench/workload"
)

const defaultReaders = 4

// contest is one of the ten cases, solved in every way.
type contest struct {
	*problem
	serial, byDatabase, namedFour, namedMany *trial // the baselines
	four, many                               *trial
	one                                      *trial // for update-stats only
}

func newContests(m maintd) (contests []contest, trials []*trial, err error) {
	for _, task := range workload.Tasks {
		for _, name := range workload.Samples {
			world, err := workload.Sample(name)
			if err != nil {
				return nil, nil, err
			}
			p, cores := newProblem(name, task, world), world.Estate.Server.Cores
			c := contest{
				problem: p, serial: p.byBaseline(p.job.ByTable(1)),
				namedFour: p.byBaseline(p.job.ByTable(defaultReaders)), namedMany: p.byBaseline(p.job.ByTable(cores)),
				four: p.byMaintd(m, defaultReaders), many: p.byMaintd(m, cores),
			}
			trials = append(trials, c.serial, c.namedFour, c.namedMany, c.four, c.many)
			if c.byDatabase = c.serial; len(p.job.Databases) > 1 {
				c.byDatabase = p.byBaseline(p.job.ByDatabase())
				trials = append(trials, c.byDatabase)
			}
			if task == "update-stats" {
				c.one = p.byMaintd(m, 1)
				trials = append(trials, c.one)
			}
			contests = append(contests, c)
		}
	}
	return contests, trials, nil
}

func printContests(contests []contest) {
	rows := table{{"Task", "Estate", "Cores", "Floor", "One at a time", "One per database", "Name order, 4 readers", "Name order, a reader per core",
		"maintd, 4 readers", "maintd, a reader per core", "Over the floor"}}
	alone := table{{"update-stats on", "One reader by the model", "maintd, 1 reader", "Difference"}}
	var overFloor, fourOverFloor, speedups, fourSpeedups []float64
	var behind, astray float64
	for _, c := range contests {
		rows.add(c.task, c.name, count(c.job.Server.Cores), count(c.floor), count(c.serial.seconds), count(c.byDatabase.seconds),
			count(c.namedFour.seconds), count(c.namedMany.seconds), count(c.four.seconds), count(c.many.seconds), times(c.many.overFloor()))
		procedure := min(c.serial.seconds, c.byDatabase.seconds)
		overFloor, fourOverFloor = append(overFloor, c.many.overFloor()), append(fourOverFloor, c.four.overFloor())
		speedups, fourSpeedups = append(speedups, procedure/c.many.seconds), append(fourSpeedups, procedure/c.four.seconds)
		behind = max(behind, c.many.seconds/min(procedure, c.namedFour.seconds, c.namedMany.seconds))
		if c.one != nil {
			difference := c.one.seconds/c.oneReader - 1
			alone.add(c.name, count(c.oneReader), count(c.one.seconds), fmt.Sprintf("%+.1f%%", 100*difference))
			astray = max(astray, math.Abs(difference))
		}
	}
	withFour := func(many, four []float64) string {
		return fmt.Sprintf("%s (4 readers: %s)", times(mean(many)), times(mean(four)))
	}

	heading("The ten cases (simulated seconds)")
	rows.print()
	alone.print()
	verdicts := newVerdicts()
	verdicts.judge("Within 1.05× of the floor, as a geometric mean", withFour(overFloor, fourOverFloor), mean(overFloor) <= 1.05)
	verdicts.judge("Never more than 1.02× the best baseline's time", times(behind), behind <= 1.02)
	verdicts.judge("2.5× as fast as the better of the first two baselines, as a geometric mean", withFour(speedups, fourSpeedups), mean(speedups) >= 2.5)
	verdicts.judge("One reader within 5% of the model", fmt.Sprintf("%.1f%%", 100*astray), astray <= 0.05)
	verdicts.print()
}

func mean(ratios []float64) float64 {
	mean, _ := workload.Summarize(ratios)
	return mean
}

// longestFloor keeps a generated job within the time that the ten cases take anyway.
const longestFloor = 5000

// newDraws has maintd run both tasks on generated estates, from the first seed on.
func newDraws(m maintd, first uint64, estates int) (trials []*trial) {
	for seed := first; len(trials) < estates*len(workload.Tasks); seed++ {
		world := workload.Random(seed)
		var pair []*trial
		for _, task := range workload.Tasks {
			pair = append(pair, newProblem(fmt.Sprint(seed), task, world).byMaintd(m, world.Estate.Server.Cores))
		}
		if !slices.ContainsFunc(pair, func(t *trial) bool { return t.floor > longestFloor }) {
			trials = append(trials, pair...)
		}
	}
	return trials
}

func printDraws(trials []*trial) {
	rows := table{{"Seed", "Databases", "Cores", "update-stats: floor", "maintd", "Over the floor", "reindex: floor", "maintd", "Over the floor"}}
	var ratios []float64
	for pair := range slices.Chunk(trials, len(workload.Tasks)) {
		row := []string{pair[0].name, count(len(pair[0].world.Estate.Databases)), count(pair[0].readers)}
		for _, t := range pair {
			row, ratios = append(row, count(t.floor), count(t.seconds), times(t.overFloor())), append(ratios, t.overFloor())
		}
		rows.add(row...)
	}
	heading("Generated estates with other rates and noise (simulated seconds)")
	rows.print()
	mean, nineInTen := workload.Summarize(ratios)
	verdicts := newVerdicts()
	verdicts.judge("Within 1.10× of the floor, as a geometric mean", times(mean), mean <= 1.10)
	verdicts.judge("Nine in ten within 1.25×", times(nineInTen), nineInTen <= 1.25)
	verdicts.print()
}
