package guards

import (
	"context"
	"time"

	"github.com/maintd/maintd/sqlserver"
)

// Activity is one look at who waits for whom on a server.
type Activity struct {
	percent map[int]float64
	waits   []wait
}

type wait struct {
	session, blocker int
	milliseconds     int64
	user             bool
}

// Look reads the server's running requests and lock waits.
func Look(ctx context.Context, s *sqlserver.Session) (Activity, error) {
	a := Activity{percent: map[int]float64{}}
	type request struct {
		session int
		percent float64
	}
	requests, err := sqlserver.Query(ctx, s, "SELECT session_id, percent_complete FROM sys.dm_exec_requests WHERE percent_complete > 0",
		func(r *request) []any { return []any{&r.session, &r.percent} })
	if err != nil {
		return a, err
	}
	for _, r := range requests {
		a.percent[r.session] = r.percent
	}
	// A parallel statement's tasks wait for each other, and maintd's sessions are not users.
	// A session that is hidden from the login counts as a user's.
	a.waits, err = sqlserver.Query(ctx, s, `SELECT w.session_id, w.blocking_session_id, w.wait_duration_ms,
 CASE WHEN ISNULL(s.is_user_process, 1) = 1 AND ISNULL(s.program_name, N'') <> own.program_name THEN 1 ELSE 0 END
FROM sys.dm_os_waiting_tasks AS w LEFT JOIN sys.dm_exec_sessions AS s ON s.session_id = w.session_id
JOIN sys.dm_exec_sessions AS own ON own.session_id = @@SPID
WHERE w.blocking_session_id > 0 AND w.blocking_session_id <> w.session_id`,
		func(w *wait) []any { return []any{&w.session, &w.blocker, &w.milliseconds, &w.user} })
	return a, err
}

// Percent is how far a session's statement has come, where the server says.
func (a Activity) Percent(session int) float64 { return a.percent[session] }

// Blocker is the session that this one waits for, or 0.
func (a Activity) Blocker(session int) int {
	for _, w := range a.waits {
		if w.session == session {
			return w.blocker
		}
	}
	return 0
}

// Victim finds the user session that has waited longest for this one,
// directly or behind others. It returns 0 if there is none.
func (a Activity) Victim(session int) (victim int, waited time.Duration) {
	behind := map[int]bool{session: true}
	for grew := true; grew; {
		grew = false
		for _, w := range a.waits {
			if !behind[w.blocker] || behind[w.session] {
				continue
			}
			behind[w.session], grew = true, true
			if d := time.Duration(w.milliseconds) * time.Millisecond; w.user && d >= waited {
				victim, waited = w.session, d
			}
		}
	}
	return victim, waited
}
