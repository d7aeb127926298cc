package selftest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
)

// probeSessionMark has maintd kill an idle session of the self-test's, as it does a lost one.
func probeSessionMark(c *check) {
	c.needsSessions()
	if c.server.Edition == sqlserver.AzureDatabase {
		c.needs(c.mayInDatabase("KILL DATABASE CONNECTION"), "the login lacks KILL DATABASE CONNECTION")
	} else {
		c.needs(c.mayOnServer("ALTER ANY CONNECTION"), "the login lacks ALTER ANY CONNECTION")
	}
	victims := c.server.poolOf(c.id)
	c.afterwards(victims.Close)
	victim, err := victims.Get(c.ctx, c.work)
	c.must(err)
	c.afterwards(victim.Close)
	shown := func() bool {
		return slices.ContainsFunc(c.marks(), func(mark string) bool { return strings.Contains(mark, victims.Token()) })
	}
	c.require(shown(), "the server does not show the mark that a session has set")
	c.must(c.pool.EndAll(c.ctx, c.work, victims.Token(), endingWithin(moment)))
	c.require(!shown(), "the session is still there")
	c.saw("a session was found by its mark, and killed")
}

// probeSessionIDReuse has sessions log out and in while another checks one of
// them over and over. A second look stands in for the KILL, which could hit anyone.
func probeSessionIDReuse(c *check) {
	c.needsSessions()
	const rounds = 5
	for range rounds {
		leaver := c.open(c.work)
		const query = "SELECT context_info FROM sys.dm_exec_sessions WHERE session_id = @p1"
		look := fmt.Sprintf("IF EXISTS (SELECT 1 FROM sys.dm_exec_sessions WHERE session_id = %d AND ISNULL(context_info, 0x)", leaver.ID)
		batch := fmt.Sprintf("%s = 0x%X) %[1]s NOT IN (0x, 0x%[2]X)) PRINT N'reused'", look, read[[]byte](c, c.work, query, leaver.ID))
		succession := c.replace(leaver)
		for over := false; !over; {
			over = succession.over()
			c.require(len(c.execOn(c.session(c.work), batch)) == 0, "a session id went to a new session between two statements of one batch")
		}
		c.must(succession.wait())
	}
	c.saw("in part: in %d logouts, no id changed hands within a batch", rounds)
}

// replace logs a session out and another in, in the background. One more logs in first, which gives the check a head start.
func (c *check) replace(leaver *sqlserver.Session) *request {
	var newcomers []*sqlserver.Session
	c.afterwards(func() {
		for _, s := range newcomers {
			s.Close()
		}
	})
	logIn := func(ctx context.Context) error {
		s, err := c.pool.Get(ctx, c.work)
		if err == nil {
			newcomers = append(newcomers, s)
		}
		return err
	}
	return c.inBackground(func(ctx context.Context) error {
		if err := logIn(ctx); err != nil {
			return err
		}
		leaver.Close()
		return logIn(ctx)
	})
}

func probeRequestVisible(c *check) {
	c.needsSessions()
	t := c.smallTable("Watched")
	user := c.hold(t, asOnlyUser)
	const lock = "EXEC sys.sp_getapplock @Resource = N'at work', @LockMode = 'Exclusive', @LockOwner = 'Session'; "
	s, r := c.sendBlocked(user, lock+t.waitSQL())
	c.require(c.hasRequest(s.ID), "a request that waits for a lock is not shown")
	c.require(!read[bool](c, c.work, "SELECT APPLOCK_TEST(N'public', N'at work', N'Exclusive', N'Session')"),
		"the application lock of a request is not seen by another session")
	c.release(user)
	c.must(r.wait())
	c.require(c.eventually(moment, func() bool { return !c.hasRequest(s.ID) }), "a request that has ended is still shown")
	c.saw("a waiting request and its application lock were seen")
}

// probeCancelRollback cancels a rebuild that has done all its work, and so has the most to undo.
func probeCancelRollback(c *check) {
	c.needsOnlineRebuilds()
	c.needsSessions()
	t, _ := c.fragmentedTable(c.work, "Cancelled")
	reader := c.hold(t, asReader)
	s, r := c.sendBlocked(reader, noLockTimeout+t.rebuildSQL(politely))
	c.require(r.stop() != nil, "a rebuild ended although a reader held its table")
	c.needs(!s.Lost(), "the server did not confirm the cancel in time")
	_, err := reader.Script(c.ctx, sqlserver.LockTimeoutSQL(0)+" "+t.lockSQL(asOnlyUser))
	c.require(!sqlserver.Has(err, sqlserver.LockTimedOut), "the cancel was confirmed while the rebuild still had its locks")
	c.must(err)
	c.saw("the table was free as soon as the cancel was confirmed")
}

func probeBackslash(c *check) {
	for _, text := range []string{"a\\\nb", "c\\\r\nd"} {
		c.require(read[string](c, c.work, "SELECT "+sqlserver.Literal(text)) == text,
			"a string with a backslash before a line break came back changed")
		c.createTable(c.work, text)
		names := readAll(c, c.work, "SELECT name FROM sys.tables", only[string])
		c.require(slices.Contains(names, text), "a table with a backslash before a line break in its name got another name")
	}
	c.saw("strings and names came back as they were meant")
}

// probeThrow reads a file that is not there, which gives two errors as a failed backup does.
func probeThrow(c *check) {
	c.needsBackups()
	statement := "RESTORE HEADERONLY FROM DISK = " + sqlserver.Literal(c.pathOf("none.bak"))
	const errTerminated = 3013
	_, err := c.session(master).Script(c.ctx, "BEGIN TRY "+statement+"; END TRY BEGIN CATCH THROW; END CATCH")
	c.require(sqlserver.Has(err, errCannotOpen) && sqlserver.Has(err, errTerminated), "of a statement's two errors, THROW gave: %v", err)
	c.saw("both errors of a statement came through")
}
