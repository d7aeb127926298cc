// Package identity tells servers apart. Cloned machines share an @@SERVERNAME,
// and one server may have several addresses, so neither of those can be what
// the state knows a server by. That is its instance: the name for the first
// server that had it, and NAME#2, NAME#3 and so on for others.
package identity

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// namesakesKind is the kind of fact that holds the namesakes of each name.
const namesakesKind = "identity"

// Directory knows which server was last seen at each address. It is safe for concurrent use.
type Directory struct {
	mu     sync.Mutex
	byName map[string]namesakes // whose values are replaced, and never changed
	// namesAt and merged are found from byName.
	namesAt map[string][]string
	merged  map[string]string
}

// Load reads the directory. With a nil memory it is empty.
func Load(memory tasks.Memory) (*Directory, error) {
	d := &Directory{byName: map[string]namesakes{}, namesAt: map[string][]string{}, merged: map[string]string{}}
	if memory == nil {
		return d, nil
	}
	all, err := tasks.Recall[namesakes](tasks.Input{Memory: memory}, namesakesKind)
	for _, n := range all {
		d.put(n)
	}
	return d, err
}

func (d *Directory) put(n namesakes) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byName[n.Name] = n
	for address := range n.Sightings {
		if !slices.Contains(d.namesAt[address], n.Name) {
			d.namesAt[address] = append(d.namesAt[address], n.Name)
		}
	}
	maps.Copy(d.merged, n.Merged)
}

func (d *Directory) get(name string) namesakes {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := d.byName[name]
	n.Name = name
	return n
}

// Instance names the server that answers at an address, by what is known already.
func (d *Directory) Instance(address string, server sqlserver.Server) string {
	if server.Azure() {
		return server.Name // Azure gives no name twice
	}
	n := d.get(server.Name)
	return n.choose(question{address: strings.ToLower(address), boot: server.Boot, inherits: !n.claimed()})[0]
}

// Current returns the instance that this one has proved to be, or else itself.
func (d *Directory) Current(instance string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.merged[instance] != "" {
		instance = d.merged[instance]
	}
	return instance
}

// MayBe reports whether an address has led to a server with one of the names, or was never reached.
func (d *Directory) MayBe(address string, names []string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	seen := d.namesAt[strings.ToLower(address)]
	return len(seen) == 0 || slices.ContainsFunc(names, func(name string) bool { return containsFold(seen, name) })
}

// Likely is MayBe, but false for an address that was never reached if all the names have been seen at others.
func (d *Directory) Likely(address string, names []string) bool {
	d.mu.Lock()
	explained := len(d.namesAt[strings.ToLower(address)]) == 0
	if explained {
		known := slices.Collect(maps.Keys(d.byName))
		explained = !slices.ContainsFunc(names, func(name string) bool { return !containsFold(known, name) })
	}
	d.mu.Unlock()
	return !explained && d.MayBe(address, names)
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}
