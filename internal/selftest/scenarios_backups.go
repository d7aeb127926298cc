package selftest

import (
	"time"

	"github.com/maintd/maintd/recovery/restore"
)

func backsUp(c *check) {
	c.takenChain()
	c.saw("a full, a differential and two log backups were verified, and are in msdb and on disk")
}

func restoresTheLatest(c *check) {
	c.restoresCopy(c.takenChain(), time.Time{}, rowsAtEnd)
	c.saw("all %d rows came back", rowsAtEnd)
}

func restoresToATime(c *check) {
	h := c.takenChain()
	c.restoresCopy(h, h.stop, rowsAtStop)
	c.saw("the %d rows of that time came back, and none of the %d later ones", rowsAtStop, rowsAtEnd-rowsAtStop)
}

func (c *check) restoresCopy(h *chain, to time.Time, rows int) {
	restored := c.nextCopy()
	script := c.restore(restore.Request{Database: h.database, To: to, As: restored})
	c.requireRestored(h.table, restored, rows)
	c.require(len(script.Backups) == 4, "the script reads %d backups, and not the full, the differential and both logs", len(script.Backups))
}

func expiresOldBackups(c *check) {
	c.needsBackups()
	t := c.createTable(c.ownDatabase("retention"), "Expired")
	foreign := c.takeCopy(t.database, c.pathOf("foreign.bak"))
	var taken []string
	for _, kind := range []ownWords{"full", "log", "full", "log", "full"} {
		for i, path := range taken {
			c.require(c.exists(path), "backup %d of 5 was deleted while there were only two chains", i+1)
		}
		c.insert(t, 1)
		b, _ := c.backUp(t.database, kind, "keep_chains=2")
		taken = append(taken, b.path)
	}
	for i, path := range taken[:2] {
		c.require(!c.exists(path), "backup %d of 5 belongs to the oldest of three chains, and was not deleted", i+1)
	}
	for _, path := range taken[2:] {
		c.require(c.exists(path), "a backup of the two chains that were to be kept is gone")
	}
	c.require(c.exists(foreign), "a backup that maintd did not take is gone")
	c.saw("the oldest chain's 2 files were deleted; the 3 newer ones and one of another tool's stayed")
}
