package identity

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// proofTimeout is how long a server of the same name gets to answer. Log backups wait for it.
const proofTimeout = 3 * time.Second

// originKind is the kind of the one fact that holds the origin.
const originKind = "identity-origin"

// origin is recorded with the first server that a state directory identifies.
type origin struct {
	// Owner tells the directory from all others.
	Owner string `json:"owner"`
	// LastUnproved is the last run of state format 1, which took a server's name for its instance.
	LastUnproved int64 `json:"last_unproved"`
}

// Registry is the Directory of a state's owner, who adds to it.
type Registry struct {
	*Directory
	store  *state.Store
	dialer sqlserver.Dialer
	origin origin

	mu    sync.Mutex
	turns map[string]chan struct{} // by name: its servers are identified one at a time
}

// Open loads a store's directory. A nil dialer uses the network.
func Open(store *state.Store, dialer sqlserver.Dialer) (*Registry, error) {
	log := history.New(store)
	directory, err := Load(log)
	if err != nil {
		return nil, err
	}
	r := &Registry{Directory: directory, store: store, dialer: dialer, turns: map[string]chan struct{}{}}
	recorded, err := tasks.Recall[origin](tasks.Input{Memory: log}, originKind)
	if err != nil || len(recorded) > 0 {
		r.origin = recorded[""]
		return r, err
	}
	last, err := log.Run(0)
	r.origin = origin{rand.Text(), last.ID}
	if errors.Is(err, state.ErrNoState) {
		return r, nil
	}
	return r, err
}

// Owner is a text that no other state directory has.
func (r *Registry) Owner() string { return r.origin.Owner }

// Candidate is a server that has answered.
type Candidate struct {
	// Entry is its name in the config, or its address.
	Entry string
	Pool  *sqlserver.Pool
	// Fleet lists the config's servers, and Live those of the runs under way.
	// Those that have the same name are asked whether they are the same server.
	Fleet []config.Server
	Live  func() []config.Server
}

// Identify returns the server's instance, and a warning if that is a new one
// beside another of the same name. It asks other servers only when there is news.
func (r *Registry) Identify(ctx context.Context, c Candidate) (instance, warning string, err error) {
	server, err := c.Pool.Server(ctx)
	if err != nil {
		return "", "", err
	}
	q := question{address: strings.ToLower(c.Pool.Address()), boot: server.Boot}
	if instance, settled := r.get(server.Name).settled(q); settled {
		return instance, "", nil
	}
	release, err := r.takeTurn(ctx, server.Name)
	if err != nil {
		return "", "", err
	}
	defer release()

	n := r.get(server.Name)
	earlier, err := history.New(r.store).ServersOf(server.Name, r.origin.LastUnproved)
	if err != nil {
		return "", "", err
	}
	q.inherits = server.Azure() // which gives no name twice
	if !server.Azure() {
		witnesses := slices.Concat(c.Live(), c.Fleet)
		others := slices.DeleteFunc(slices.Collect(maps.Keys(n.Sightings)), func(address string) bool { return address == q.address })
		q.answers = r.askEach(ctx, c.Pool, witnesses, others, func(s config.Server) string { return strings.ToLower(s.DSN.Address()) })
		q.inherits = !n.claimed() && r.inherits(ctx, c, witnesses, earlier)
	}
	if ctx.Err() != nil {
		return "", "", context.Cause(ctx)
	}
	chosen := n.choose(q)
	_, known := n.Instances[chosen[0]]
	splits := !known && chosen[0] != server.Name
	if splits {
		warning = fmt.Sprintf("another server is called %s too, or was under another address or entry. "+
			"Until this one is shown to be the same, maintd keeps its records apart, as %s", server.Name, chosen[0])
	}
	_, seen := n.Sightings[q.address]
	heir := splits && !seen && slices.Contains(earlier, c.Entry)
	return chosen[0], warning, r.record(n.with(q, chosen), chosen, heir, c.Entry)
}

// settled reports that a server is as it was last seen, and that nothing more can be learned of it.
func (n namesakes) settled(q question) (instance string, settled bool) {
	own := n.Sightings[q.address]
	return own.Instance, own.Boot == q.boot && n.claimed() && len(n.differing(own.Instance, q)) == 0
}

func (r *Registry) takeTurn(ctx context.Context, name string) (release func(), err error) {
	r.mu.Lock()
	if r.turns[name] == nil {
		r.turns[name] = make(chan struct{}, 1)
	}
	turn := r.turns[name]
	r.mu.Unlock()
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// inherits reports whether the records under a name, which the earlier entries wrote, are this server's.
func (r *Registry) inherits(ctx context.Context, c Candidate, witnesses []config.Server, earlier []string) bool {
	if len(earlier) == 0 || slices.Contains(earlier, c.Entry) {
		return true
	}
	configured := slices.ContainsFunc(c.Fleet, func(s config.Server) bool { return slices.Contains(earlier, s.Name) })
	if len(c.Fleet) > 0 && !configured {
		return true // the entry was renamed
	}
	answers := r.askEach(ctx, c.Pool, witnesses, earlier, func(s config.Server) string { return s.Name })
	return slices.ContainsFunc(slices.Collect(maps.Values(answers)), func(a answer) bool { return a.same })
}

// record moves the records too. An heir takes along those of its entry's unproved runs.
func (r *Registry) record(n namesakes, chosen []string, heir bool, entry string) error {
	err := r.store.Write(func(tx *state.Tx) error {
		err := history.SaveFacts(tx,
			tasks.Fact{Kind: namesakesKind, Key: n.Name, Value: tasks.Encode(n)},
			tasks.Fact{Kind: originKind, Value: tasks.Encode(r.origin)})
		for _, absorbed := range chosen[1:] {
			err = errors.Join(err, Merge(tx, absorbed, chosen[0]))
		}
		if heir {
			split := history.Split{From: n.Name, To: chosen[0], Server: entry, LastRun: r.origin.LastUnproved}
			err = errors.Join(err, recovery.SplitInstance(tx, split), split.Save(tx))
		}
		return err
	})
	if err == nil {
		r.put(n)
	}
	return err
}

// Merge gives all that is recorded of one instance to another, which is the same server.
func Merge(tx *state.Tx, from, to string) error {
	return errors.Join(history.MergeInstance(tx, from, to), recovery.MergeInstance(tx, from, to))
}

// MoveRecords moves what a run has recorded, if its server proved to be another instance while it ran.
func (r *Registry) MoveRecords(tx *state.Tx, instance string) error {
	if current := r.Current(instance); current != instance {
		return Merge(tx, instance, current)
	}
	return nil
}

// askEach compares a server with the witnesses that have the keys, and returns the answers that come in time.
func (r *Registry) askEach(
	ctx context.Context, pool *sqlserver.Pool, witnesses []config.Server, keys []string, keyOf func(config.Server) string,
) map[string]answer {
	ctx, cancel := context.WithTimeout(ctx, proofTimeout)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	answers := map[string]answer{}
	for _, key := range keys {
		at := slices.IndexFunc(witnesses, func(s config.Server) bool { return keyOf(s) == key })
		if at < 0 {
			continue
		}
		asking.Go(func() {
			if a, err := r.ask(ctx, pool, witnesses[at]); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[key] = a
			}
		})
	}
	asking.Wait()
	return answers
}

func (r *Registry) ask(ctx context.Context, pool *sqlserver.Pool, witness config.Server) (answer, error) {
	other, err := witness.Pool(r.dialer)
	if err != nil {
		return answer{}, err
	}
	defer other.Close()
	server, err := other.Server(ctx)
	if err != nil {
		return answer{}, err
	}
	same, err := pool.SameServer(ctx, other)
	return answer{same, server.Boot}, err
}
