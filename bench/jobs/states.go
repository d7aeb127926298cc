package main

import (
	"errors"
	"time"

	"github.com/maintd/maintd/state"
)

// past is a history to add to a state: so many runs of one job, spread over the
// 90 days that are kept and over some servers.
type past struct {
	name                     string
	runs, stepsEach, servers int
}

// Each run is a copy of the first real one, and each step of its first step.
// The oldest run has names and an outcome that no other has, so that a search
// for them has the whole history to get through. One step in 100,000 failed.
const (
	numbers = `WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < ?1) `

	addRuns = numbers + `INSERT INTO runs (id, job, part, task, server, instance, cause, spec, outcome, started, ended, readers, cores, totals)
SELECT 2 + n, iif(n, job, 'oldest'), part, task, iif(n, 'server' || (n % ?2), 'oldest'), 'SQL' || (n % ?2), 'schedule', spec,
 iif(n, outcome, 'failed'), started - (?1 - n) * ?3, ended - (?1 - n) * ?3, readers, cores, totals
FROM (SELECT * FROM runs WHERE id = 1) CROSS JOIN numbers`

	addSteps = numbers + `INSERT INTO steps (id, run, conversation, db, schema_name, table_name, kind, target, reason, pages, carried, sent,
 outcome, detail, attempts, started, ended, reader, cores, session, statement)
SELECT (2 + n / ?2) << 32 | (1 + n % ?2), 2 + n / ?2, 1000000 + n, iif(n, db, 'oldest'), iif(n, schema_name, 'oldest'),
 iif(n, format('Table%06d', n % ?2), 'oldest'), kind, target, reason, pages, carried, sent,
 iif(n % 100000, outcome, 'failed'), detail, attempts,
 started + n % ?2 / 64 * (ended - started), ended + n % ?2 / 64 * (ended - started), 1 + n % ?2 % 64, cores, session, statement
FROM (SELECT * FROM steps WHERE id = 1 << 32 | 1) CROSS JOIN numbers`

	countFailures = `UPDATE runs SET totals = json_set(totals, '$.steps.failed', 1) WHERE id > 1 AND (id - 2) * ?1 % 100000 = 0`
)

// addTo writes the rows directly: 5,000,000 real steps would take most of an hour.
func (p past) addTo(dir string) error {
	store, err := state.Open(dir)
	if err != nil {
		return err
	}
	apart := (89 * 24 * time.Hour).Microseconds() / int64(p.runs)
	err = store.Write(func(tx *state.Tx) error {
		_, runsErr := tx.Exec(addRuns, p.runs, p.servers, apart)
		_, stepsErr := tx.Exec(addSteps, p.runs*p.stepsEach, p.stepsEach)
		_, countErr := tx.Exec(countFailures, p.stepsEach)
		return errors.Join(runsErr, stepsErr, countErr)
	})
	return errors.Join(err, store.Close())
}
