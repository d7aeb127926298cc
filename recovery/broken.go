package recovery

import (
	"slices"

	"github.com/maintd/maintd/recovery/chain"
)

// BrokenChain describes a log backup that no script can use, and that no later
// full or differential one leads past, or is empty. Until a later log backup is
// good, a full one would mend nothing for long.
func BrokenChain(latest, unusable []Record, statuses []Status, fork chain.Fork) string {
	if endsAtBadLog(latest, unusable, fork) {
		return "a log backup failed verification, so the later ones cannot be restored"
	}
	for _, status := range statuses {
		if status.Gap.needsFull(latest) {
			return "the LSNs of " + status.Gap.File + " are not known, so no script leads past it"
		}
	}
	return ""
}

func endsAtBadLog(latest, unusable []Record, fork chain.Fork) bool {
	var newestLog Record
	for _, r := range latest {
		if r.Type == chain.Log && !r.CopyOnly && r.Recorded.After(newestLog.Recorded) {
			newestLog = r
		}
	}
	return newestLog.Unusable == "" && slices.ContainsFunc(unusable, func(bad Record) bool {
		passed := slices.ContainsFunc(slices.Concat(latest, unusable), func(r Record) bool {
			return r.Type != chain.Log && r.Fork() == fork && !r.Last.Before(bad.Last)
		})
		return bad.Type == chain.Log && !bad.CopyOnly && bad.Fork() == fork && !passed
	})
}

func (g Gap) needsFull(latest []Record) bool {
	var laterLog, laterData bool
	for _, r := range latest {
		if !slices.Contains(g.Earlier, r.Tag) {
			laterLog = laterLog || r.Type == chain.Log
			laterData = laterData || r.Type != chain.Log
		}
	}
	return g.File != "" && laterLog && !laterData
}
