package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/maintd/maintd/state"
)

// access is what Windows says about who may use a state directory.
type access struct {
	// lists are by path.
	lists map[string]state.AccessList
	// user is the account that runs doctor, as in a list.
	user     string
	services []serviceAccount
	// nameOf turns an account of a list into a name for people.
	nameOf func(account string) string
}

// serviceAccount is whom a service that uses the directory runs as.
type serviceAccount struct{ service, name, account string }

// virtual reports an account that Windows made for the service, and that is in no group of the user's making.
func (s serviceAccount) virtual() bool { return strings.HasPrefix(s.account, "S-1-5-80-") }

func (c *chart) judgeAccess(dir string, a access) {
	paths := slices.Sorted(maps.Keys(a.lists))
	expected := []string{a.user}
	for _, s := range a.services {
		expected = append(expected, s.account)
		closed := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return a.lists[path].Admits(s.account) })
		text := fmt.Sprintf("the service %s runs as %s, which cannot use the state", s.service, s.name)
		severity := Problem
		if !s.virtual() {
			text += ", unless one of its groups can"
			severity = Warning
		}
		c.addList(severity, text, "as an administrator, run "+state.GrantCommand(dir, s.name), closed)
	}
	var others []string
	for _, path := range paths {
		for _, account := range a.lists[path].Readers(expected...) {
			others = append(others, path+": "+a.nameOf(account))
		}
	}
	c.addList(Warning, "others can read the state", "remove them with icacls, or give the state a directory of its own", others)
}

// usesState reports whether a command line is that of a maintd service on the
// directory. Without --state, it is if the service has the same config.
func usesState(args []string, dir, config string) bool {
	if len(args) < 3 || args[1] != "service" || args[2] != "run" {
		return false
	}
	flag := "--state"
	want := dir
	if !slices.Contains(args, flag) {
		flag = "-c"
		want = config
	}
	at := slices.Index(args[:len(args)-1], flag)
	return at >= 0 && strings.EqualFold(args[at+1], want)
}
