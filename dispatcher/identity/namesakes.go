package identity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// namesakes is all that is known of the servers with one name. Its methods do no I/O.
type namesakes struct {
	Name      string              `json:"name"`
	Instances map[string]instance `json:"instances"`
	// Sightings are by address, in lower case.
	Sightings map[string]sighting `json:"sightings"`
	// Apart holds the pairs of instances that are proved to be different servers. They are never merged.
	Apart [][2]string `json:"apart,omitempty"`
	// Merged holds, for an instance that has proved to be another, that other.
	Merged map[string]string `json:"merged,omitempty"`
}

type instance struct {
	// Boot is the last that was seen. Boots sort by their time.
	Boot string `json:"boot"`
	// Home is the address at which it was first seen.
	Home string `json:"home"`
}

// sighting is the server that last answered at an address.
type sighting struct {
	Boot     string `json:"boot"`
	Instance string `json:"instance"`
}

// question asks who the server is that answers at an address.
type question struct {
	address, boot string
	// answers are those of the name's other addresses that could be asked.
	answers map[string]answer
	// inherits is set if the records that no instance has claimed are this server's.
	inherits bool
}

// answer is what another address leads to now.
type answer struct {
	same bool
	boot string
}

func (n namesakes) claimed() bool {
	_, claimed := n.Instances[n.Name]
	return claimed
}

func (n namesakes) apart(a, b string) bool {
	return slices.Contains(n.Apart, [2]string{min(a, b), max(a, b)})
}

// choose returns the instances that the server is, the oldest first. It has a new one if none fits.
func (n namesakes) choose(q question) []string {
	own, known := n.Sightings[q.address]
	var proved, likely []string
	for _, name := range slices.Sorted(maps.Keys(n.Instances)) {
		if n.Instances[name].Boot == q.boot {
			proved = append(proved, name)
		}
	}
	if known {
		likely = append(likely, own.Instance) // a server that restarts stays at its address
	}
	for address, a := range q.answers {
		if a.same {
			likely = append(likely, n.Sightings[address].Instance)
		}
	}
	if q.inherits {
		likely = append(likely, n.Name)
	}
	elsewhere := func(name string) bool { return n.answersElsewhere(name, q) }
	proved, likely = slices.DeleteFunc(proved, elsewhere), slices.DeleteFunc(likely, elsewhere)
	if slices.Contains(proved, own.Instance) { // of machines that were cloned with their memory
		proved = slices.Insert(proved, 0, own.Instance)
	}

	var chosen []string
	for _, name := range slices.Concat(proved, likely) {
		if !slices.ContainsFunc(chosen, func(other string) bool { return n.apart(name, other) }) {
			chosen = append(chosen, name)
		} else if len(proved) == 0 { // the addresses of two servers lead to one, which may be either
			chosen = nil
			break
		}
	}
	if len(chosen) == 0 {
		return []string{n.vacant()}
	}
	slices.SortFunc(chosen, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	return slices.Compact(chosen)
}

// answersElsewhere reports that an instance is another server: one that has its boot, or else its home.
func (n namesakes) answersElsewhere(name string, q question) bool {
	known := n.Instances[name]
	for address, a := range q.answers {
		atHome := address == known.Home && n.Sightings[address].Instance == name
		hasBoot := a.boot == known.Boot && (a.boot != q.boot || n.Sightings[address].Instance == name)
		if !a.same && (hasBoot || atHome && known.Boot != q.boot) {
			return true
		}
	}
	return false
}

// vacant is the first numbered instance that no server has had.
func (n namesakes) vacant() string {
	for number := 2; ; number++ {
		name := fmt.Sprintf("%s#%d", n.Name, number)
		if _, taken := n.Instances[name]; !taken && n.Merged[name] == "" {
			return name
		}
	}
}

// differing lists the instances that the question newly proves not to be that one. One
// that started later than a server which is still up is not that server.
func (n namesakes) differing(name string, q question) (others []string) {
	for other, known := range n.Instances {
		if other != name && !n.apart(name, other) && (known.Boot > q.boot || n.answersElsewhere(other, q)) {
			others = append(others, other)
		}
	}
	return others
}

// with returns what is known once the question has got those instances for its answer.
func (n namesakes) with(q question, chosen []string) namesakes {
	name, absorbed := chosen[0], chosen[1:]
	renamed := func(old string) string {
		if slices.Contains(absorbed, old) {
			return name
		}
		return old
	}
	next := namesakes{Name: n.Name, Instances: map[string]instance{}, Sightings: map[string]sighting{}, Merged: map[string]string{}}
	maps.Copy(next.Instances, n.Instances)
	maps.Copy(next.Merged, n.Merged)
	for _, old := range absorbed {
		delete(next.Instances, old)
		next.Merged[old] = name
	}
	next.Instances[name] = instance{Boot: q.boot, Home: cmp.Or(n.Instances[name].Home, q.address)}
	for address, s := range n.Sightings {
		next.Sightings[address] = sighting{s.Boot, renamed(s.Instance)}
	}
	next.Sightings[q.address] = sighting{q.boot, name}

	pairs := slices.Clone(n.Apart)
	for _, other := range n.differing(name, q) {
		pairs = append(pairs, [2]string{name, other})
	}
	for _, pair := range pairs {
		if a, b := renamed(pair[0]), renamed(pair[1]); a != b {
			next.Apart = append(next.Apart, [2]string{min(a, b), max(a, b)})
		}
	}
	return next
}
