package backup

import (
	"slices"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/tasks"
)

// brokenChain describes a log backup that no script can use, and that no later
// full or differential one leads past, or is empty. Until a later log backup is
// good, a full one would mend nothing for long.
func brokenChain(in tasks.Input, latest, ruledOut []record, fork chain.Fork) (string, error) {
	if endsAtBadLog(latest, ruledOut, fork) {
		return "a log backup failed verification, so the later ones cannot be restored", nil
	}
	facts, err := in.Memory.Recall(groupScope(in), in.Database.Name, gapFact)
	for _, fact := range facts {
		g, err := tasks.Decode[gap](fact.Value)
		if err != nil {
			return "", err
		}
		if g.needsFull(latest) {
			return "the LSNs of " + g.File + " are not known, so no script leads past it", nil
		}
	}
	return "", err
}

func endsAtBadLog(latest, ruledOut []record, fork chain.Fork) bool {
	var newest record // of the log backups
	for _, r := range latest {
		if r.Type == chain.Log && !r.CopyOnly && r.Recorded.After(newest.Recorded) {
			newest = r
		}
	}
	return newest.Unusable == "" && slices.ContainsFunc(ruledOut, func(bad record) bool {
		passed := slices.ContainsFunc(slices.Concat(latest, ruledOut), func(r record) bool {
			return r.Type != chain.Log && r.Fork() == fork && !r.Last.Before(bad.Last)
		})
		return bad.Type == chain.Log && !bad.CopyOnly && bad.Fork() == fork && !passed
	})
}

// gap is a log backup that may have moved the chain on, and whose LSNs are not known.
type gap struct {
	File string `json:"file"`
	// Earlier holds the tags of the latest backups as they were then. It tells which are later, whatever the clocks do.
	Earlier []string `json:"earlier"`
}

func (g gap) needsFull(latest []record) bool {
	var laterLog, laterData bool
	for _, r := range latest {
		if !slices.Contains(g.Earlier, r.Tag) {
			laterLog = laterLog || r.Type == chain.Log
			laterData = laterData || r.Type != chain.Log
		}
	}
	return laterLog && !laterData
}

// noteGap is for a backup that is kept without its LSNs.
func (r *runner) noteGap(a attempt) error {
	if a.Type != chain.Log || a.CopyOnly {
		return nil
	}
	in := r.x.Input
	latest, err := recallRecords(in.Memory, groupScope(in), in.Database.Name, latestFact)
	if err != nil {
		return err
	}
	g := gap{File: a.Copies[0][0]}
	for _, earlier := range latest {
		g.Earlier = append(g.Earlier, earlier.Tag)
	}
	r.remember(in.Fact(gapFact, "", tasks.Encode(g)))
	return nil
}
