package history

import (
	"encoding/json"
	"strconv"

	"github.com/maintd/maintd/state"
)

// visitKind is the kind of fact that holds a run's mark on a server other than its own.
const visitKind = "visit"

// Mark says how to find a run's sessions on one server. It is kept until they are known to be gone.
type Mark struct {
	Run  int64
	Task string
	// Server is as the config has it.
	Server, Instance string
	Token            string
	// Visit is set on a server other than the run's own.
	Visit bool
}

// Mark is the run's mark on its own server.
func (r Run) Mark() Mark {
	return Mark{Run: r.ID, Task: r.Task, Server: r.Server, Instance: r.Instance, Token: r.Token}
}

// SaveVisit records a run's mark on a server other than its own.
func SaveVisit(tx *state.Tx, m Mark) error {
	fact := m.visit()
	value, err := json.Marshal(m)
	if err != nil {
		return err
	}
	fact.Value = value
	return SaveFacts(tx, fact)
}

func (m Mark) visit() Fact {
	return Fact{Server: m.Instance, Kind: visitKind, Key: strconv.FormatInt(m.Run, 10) + "/" + m.Server}
}

// MarksLeft lists the marks of ended runs whose sessions may still be on a server.
func (l Log) MarksLeft() ([]Mark, error) {
	runs, err := l.Unswept()
	if err != nil {
		return nil, err
	}
	var marks []Mark
	for _, run := range runs {
		marks = append(marks, run.Mark())
	}
	// The fact's server follows an instance that proves to be another.
	visits, err := state.Query(l.store, `SELECT value ->> 'Run', value ->> 'Task', value ->> 'Server', server, value ->> 'Token', TRUE
FROM facts WHERE kind = ? AND NOT EXISTS (SELECT 1 FROM runs WHERE id = value ->> 'Run' AND outcome = 'running')`,
		func(m *Mark) []any { return []any{&m.Run, &m.Task, &m.Server, &m.Instance, &m.Token, &m.Visit} }, visitKind)
	return append(marks, visits...), err
}

// ForgetMark records that no session with the mark is left. A run's own mark stays
// for as long as it has one elsewhere, since that is what lists it as having sessions left.
func (l Log) ForgetMark(m Mark) error {
	return l.store.Write(func(tx *state.Tx) error {
		if m.Visit {
			return SaveFacts(tx, m.visit())
		}
		return exec(tx, `UPDATE runs SET token = '' WHERE id = ?1
 AND NOT EXISTS (SELECT 1 FROM facts WHERE kind = ?2 AND value ->> 'Run' = ?1)`, m.Run, visitKind)
	})
}
