package chain

// Linked finds those of the doubtful backups that close gaps in the log chain of
// the proved ones. It goes backwards, since a clone's log backups begin where
// the original's do, but end elsewhere.
func Linked(proved, doubtful []*Set) map[*Set]bool {
	type place struct {
		fork Fork
		lsn  LSN
	}
	endingAt := map[place]*Set{}
	for _, s := range doubtful {
		if s.isLink() {
			endingAt[place{s.Fork(), s.Last}] = s
		}
	}
	for _, s := range proved {
		if s.isLink() {
			delete(endingAt, place{s.Fork(), s.Last})
		}
	}
	linked := map[*Set]bool{}
	starts := map[place]bool{}
	for _, s := range proved {
		for s != nil && s.isLink() && !starts[place{s.origin(), s.First}] {
			start := place{s.origin(), s.First}
			starts[start] = true
			s = endingAt[start]
			if s != nil {
				linked[s] = true
			}
		}
	}
	for _, s := range doubtful {
		if s.empty() && starts[place{s.Fork(), s.Last}] {
			linked[s] = true
		}
	}
	return linked
}
