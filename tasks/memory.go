package tasks

import (
	"encoding/json"

	"github.com/maintd/maintd/state/history"
)

// Fact is something that a task remembers between runs.
type Fact = history.Fact

// Kinds of fact that are read outside the task that writes them.
const (
	// Residue is resumable work left on the server: see Abandoner.
	Residue    = "residue"
	Corruption = history.Corruption
)

// Memory keeps facts. Result.Facts is cheaper than its Record, where the facts need
// not precede a statement. Record must not be called from Plan.
type Memory = history.Memory

// Fact makes a fact about the input's database.
func (in Input) Fact(kind, key string, value json.RawMessage) Fact {
	return Fact{Server: in.Instance, Database: in.Database.Name, Kind: kind, Key: key, Value: value}
}

// Recall decodes the facts of a kind about the input's database, by key.
func Recall[T any](in Input, kind string) (map[string]T, error) {
	facts, err := in.Memory.Recall(in.Instance, in.Database.Name, kind)
	if err != nil {
		return nil, err
	}
	values := make(map[string]T, len(facts))
	for _, fact := range facts {
		values[fact.Key], err = Decode[T](fact.Value)
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

// InBulk returns a Memory for a reader that goes through every database: it
// reads each kind of fact once. It is not safe for concurrent use.
func InBulk(memory Memory) Memory { return bulk{memory, map[string]map[[2]string][]Fact{}} }

type bulk struct {
	Memory
	byKind map[string]map[[2]string][]Fact
}

func (b bulk) Recall(server, database, kind string) ([]Fact, error) {
	if server == "" || database == "" {
		return b.Memory.Recall(server, database, kind)
	}
	if b.byKind[kind] == nil {
		facts, err := b.Memory.Recall("", "", kind)
		if err != nil {
			return nil, err
		}
		b.byKind[kind] = map[[2]string][]Fact{}
		for _, fact := range facts {
			of := [2]string{fact.Server, fact.Database}
			b.byKind[kind][of] = append(b.byKind[kind][of], fact)
		}
	}
	return b.byKind[kind][[2]string{server, database}], nil
}
