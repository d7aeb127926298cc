package web

import (
	"cmp"
	"maps"
	"slices"

	"github.com/maintd/maintd/state/history"
)

// reasons groups steps by why they were not done.
type reasons map[string][]stepName

type stepName struct {
	history.Object
	Kind, Target string
}

func (r reasons) add(s history.Step) {
	r[s.Detail] = append(r[s.Detail], stepName{s.Object, s.Kind, s.Target})
}

// reasonList is as much of some reasons as a page has room for.
type reasonList struct {
	Run     int64
	Class   string
	Reasons []reason
	// Count is of all steps, and Unlisted of those whose reasons found no room.
	Count, Unlisted int
	// Cut is set if not every step is named.
	Cut bool
}

type reason struct {
	Text    string
	Steps   []stepName
	Unnamed int
}

// list names about limit steps, and shares that room out so that a rare reason
// is not crowded out by a common one, which comes first.
func (r reasons) list(run int64, class string, limit int) reasonList {
	list := reasonList{Run: run, Class: class}
	for _, steps := range r {
		list.Count += len(steps)
	}
	texts := head(limit, slices.SortedFunc(maps.Keys(r), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(r[b]), len(r[a])), cmp.Compare(a, b))
	}))
	list.Unlisted, list.Cut = list.Count, list.Count > limit
	for _, text := range texts {
		steps := r[text]
		slices.Reverse(steps) // history gives the last step first
		if list.Cut {
			steps = head(limit/len(texts), steps)
		}
		list.Reasons = append(list.Reasons, reason{text, steps, len(r[text]) - len(steps)})
		list.Unlisted -= len(r[text])
	}
	return list
}
