package recovery

import (
	"strconv"
	"strings"
	"time"
)

// A record is stored as a row of its own, and a series that it shares with
// others. Each has one list of fields, which serves for reading and for writing.

const seriesColumns = `job, type, copy_only, group_name, system, simple, checksum, family, first_fork, last_fork,
 path_prefix, credential, s3_region, data_files, keys, secondary, replicas`

// series is what many backups have in common.
type series struct {
	// shared has only the fields of seriesColumns.
	shared     Record
	pathPrefix string
	secondary  bool
	replicas   []string
}

func (s *series) fields() []any {
	r := &s.shared
	return []any{
		&r.Job, &r.Type, &r.CopyOnly, &r.Group, &r.System, &r.Simple, &r.Checksum, &r.Family, &r.FirstFork, &r.LastFork,
		&s.pathPrefix, &r.Access.Credential, &r.Access.S3Region, listAt(&r.Files), listAt(&r.Keys), &s.secondary, listAt(&s.replicas),
	}
}

const rowColumns = `tag, series, recorded, set_id, position, first_lsn, last_lsn, checkpoint_lsn, base_lsn, fork_point_lsn,
 started, started_offset, finished, finished_offset, zone_unknown, bulk_logged, copies, damaged, unusable,
 unverified, rechecked, disowned, primary_clock, primary_offset, holds, gone`

// row is what one backup has for itself.
type row struct {
	// own has only the fields of rowColumns, and its Copies lack the series' prefix.
	own                               Record
	series                            int64
	started, finished, primary, holds serverTime
}

func (w *row) fields() []any {
	r := &w.own
	return []any{
		&r.Tag, &w.series, (*instant)(&r.Recorded), (*setID)(&r.ID), &r.Position,
		(*lsn)(&r.First), (*lsn)(&r.Last), (*lsn)(&r.Checkpoint), (*lsn)(&r.Base), (*lsn)(&r.ForkPoint),
		&w.started.milliseconds, &w.started.offset, &w.finished.milliseconds, &w.finished.offset,
		&r.ZoneUnknown, &r.BulkLogged, listAt(&r.Copies), listAt(&r.Damaged), &r.Unusable,
		&r.Unverified, (*instant)(&r.Rechecked), &r.Disowned,
		&w.primary.milliseconds, &w.primary.offset, &w.holds.milliseconds, &r.Gone,
	}
}

const attemptColumns = "step, outcome, after_set, marker_lsn, sees_marker"

// attemptFields are those that an attempt has beside its record's.
func attemptFields(a *Attempt) []any {
	return []any{&a.Step, &a.Outcome, &a.After, (*lsn)(&a.Marker), &a.SeesMarker}
}

// divide takes a record apart.
func divide(r Record) (series, row) {
	s := series{shared: r, pathPrefix: lastingPrefix(r.Paths(), r.Recorded)}
	w := row{own: r, started: serverTimeOf(r.Started), finished: serverTimeOf(r.Finished)}
	w.own.Copies = mapPaths(r.Copies, func(path string) string { return path[len(s.pathPrefix):] })
	if r.Lag != nil {
		s.secondary = true
		s.replicas = r.Lag.Replicas
		w.primary = serverTimeOf(r.Lag.Primary)
		w.holds = serverTimeOf(r.Lag.Holds)
	}
	return s, w
}

// join undoes divide. The records of a series share its lists of files and keys.
func join(s *series, w *row) Record {
	r := w.own
	r.Key = s.shared.Key
	r.Job = s.shared.Job
	r.Type = s.shared.Type
	r.CopyOnly = s.shared.CopyOnly
	r.Group = s.shared.Group
	r.System = s.shared.System
	r.Simple = s.shared.Simple
	r.Checksum = s.shared.Checksum
	r.Family = s.shared.Family
	r.FirstFork = s.shared.FirstFork
	r.LastFork = s.shared.LastFork
	r.Access = s.shared.Access
	r.Files = s.shared.Files
	r.Keys = s.shared.Keys
	r.Started = w.started.time()
	r.Finished = w.finished.time()
	r.Copies = mapPaths(r.Copies, func(rest string) string { return s.pathPrefix + rest })
	if s.secondary {
		holds := serverTime{w.holds.milliseconds, w.primary.offset}
		r.Lag = &Lag{Primary: w.primary.time(), Holds: holds.time(), Replicas: s.replicas}
	}
	return r
}

// lastingPrefix is a start of all the paths that later backups are likely to have
// too: up to the date, which is known by its year, or else the directory.
func lastingPrefix(paths []string, recorded time.Time) string {
	prefix, _, dated := strings.Cut(first(paths), strconv.Itoa(recorded.Year()))
	if !dated {
		prefix = toLastSeparator(prefix)
	}
	prefix = strings.TrimRight(prefix, `0123456789_-. \/`) // the other parts of a date may come first
	for _, path := range paths {
		for !strings.HasPrefix(path, prefix) {
			prefix = toLastSeparator(prefix[:len(prefix)-1])
		}
	}
	return prefix
}

func toLastSeparator(path string) string { return path[:strings.LastIndexAny(path, `\/`)+1] }

func mapPaths(copies [][]string, change func(string) string) [][]string {
	changed := make([][]string, len(copies))
	for i, stripes := range copies {
		changed[i] = make([]string, len(stripes))
		for j, path := range stripes {
			changed[i][j] = change(path)
		}
	}
	return changed
}
