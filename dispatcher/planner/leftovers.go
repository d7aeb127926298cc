package planner

import (
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// unfinishedKind is the kind of fact that lists what a job left in one database.
const unfinishedKind = "unfinished"

// Leftover is a table, or a whole database, that a run did not finish.
type Leftover struct {
	// Runs counts the runs in a row that left it. The longest wait goes first.
	Runs int `json:"runs"`
	// Attempts are failed deliveries, which count on towards poison.
	Attempts int `json:"attempts,omitempty"`
}

// Leftovers are those of one database, by leftoverKey.
type Leftovers map[string]Leftover

func leftoverKey(o history.Object) string { return o.Schema + "\n" + o.Table }

// Of is the zero Leftover for a table that was not left, by itself or with its whole database.
func (l Leftovers) Of(table history.Object) Leftover {
	if len(l) == 0 {
		return Leftover{}
	}
	own := l[leftoverKey(table)]
	whole := l[leftoverKey(history.Object{})]
	own.Runs = max(own.Runs, whole.Runs)
	return own
}

// ForgetLeftovers is the fact that clears what a run's job has left in a database.
func ForgetLeftovers(run history.Run, database string) tasks.Fact {
	return tasks.Fact{Server: run.Instance, Database: database, Kind: unfinishedKind, Key: history.JobKey(run.Job, run.Part)}
}

// LeftoverFacts tell the job's next run of the tables that this one leaves, added to what it did not get to plan.
func LeftoverFacts(log history.Log, run history.Run, tables []history.TableEnd) ([]tasks.Fact, error) {
	fresh := map[string]Leftovers{}
	for _, t := range tables {
		if !t.Left {
			continue
		}
		if fresh[t.Database] == nil {
			fresh[t.Database] = Leftovers{}
		}
		fresh[t.Database][leftoverKey(t.Object)] = Leftover{Runs: t.Carried + 1, Attempts: t.Attempts}
	}
	if len(fresh) == 0 {
		return nil, nil
	}
	earlier, err := leftBy(log, run)
	if err != nil {
		return nil, err
	}
	var facts []tasks.Fact
	for database, left := range fresh {
		for key, old := range earlier[database] {
			left[key] = Leftover{Runs: max(old.Runs, left[key].Runs), Attempts: max(old.Attempts, left[key].Attempts)}
		}
		fact := ForgetLeftovers(run, database)
		fact.Value = tasks.Encode(left)
		facts = append(facts, fact)
	}
	return facts, nil
}

// leftBy returns what earlier runs of a run's job left, by database.
func leftBy(log history.Log, run history.Run) (map[string]Leftovers, error) {
	facts, err := log.Recall(run.Instance, "", unfinishedKind)
	if err != nil {
		return nil, err
	}
	left := map[string]Leftovers{}
	for _, fact := range facts {
		if fact.Key != history.JobKey(run.Job, run.Part) {
			continue
		}
		left[fact.Database], err = tasks.Decode[Leftovers](fact.Value)
		if err != nil {
			return nil, err
		}
	}
	return left, nil
}
