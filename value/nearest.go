package value

import (
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name that a misspelt one may mean: the first of
// those that take the fewest edits, if that is at most maxEdits, and else "".
// Names are compared as fold gives them.
func Nearest(name string, known []string, maxEdits int, fold func(string) string) string {
	name = fold(name)
	length := utf8.RuneCountInString(name)
	nearest := ""
	for _, candidate := range known {
		folded := fold(candidate)
		if length > len(folded)+maxEdits {
			continue // a name may be a whole file, which is slow to compare
		}
		if edits := levenshtein.ComputeDistance(name, folded); edits <= maxEdits {
			nearest = candidate
			maxEdits = edits - 1
		}
	}
	return nearest
}
