package checkdb

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// This file knows the errors that look like damage to the database, and are none.

const (
	errSuspect         = 926
	errSnapshotNoSpace = 5128
	errSnapshotSuspect = 5269
)

// blamesSnapshot reports a message about one of the files of DBCC's own snapshot.
// A page that is read there and is wrong (824) may be a true copy of the database's.
func blamesSnapshot(message string) bool {
	return strings.Contains(message, "MSSQL_DBCC") && !strings.Contains(message, "logical consistency-based I/O error")
}

// snapshotFailed reports whether DBCC could not write or read its snapshot.
func snapshotFailed(messages []string, err error) bool {
	return err != nil && (sqlserver.Has(err, errSnapshotNoSpace, errSnapshotSuspect) || slices.ContainsFunc(messages, blamesSnapshot))
}

var (
	// A master database keeps its configuration in this page. DBCC expects that only under the name master.
	configurationPage = regexp.MustCompile(`^Page \(1:10\) in database ID \d+ is allocated in the SGAM .* but was not allocated in any IAM`)
	oneAllocation     = regexp.MustCompile(`^CHECK[A-Z]+ found 1 allocation errors and 0 consistency errors`)
)

// containedMaster tells a contained group's master by its name. The group's own name may be hidden from the login.
func containedMaster(db tasks.Database) bool {
	group, isMaster := strings.CutSuffix(db.Name, "_master")
	return db.Replicated && isMaster && (db.Group == "" || db.Group == group)
}

// withoutFalseError is what a check would have said without the error 8906 that a
// sound master of a contained group gives. Any other error, or a higher count, stays.
func withoutFalseError(db tasks.Database, messages []string, err error) ([]string, error) {
	if !containedMaster(db) || !slices.ContainsFunc(messages, configurationPage.MatchString) {
		return messages, err
	}
	messages = slices.DeleteFunc(slices.Clone(messages), func(message string) bool {
		return configurationPage.MatchString(message) || oneAllocation.MatchString(message)
	})
	refusal, ok := errors.AsType[*sqlserver.Error](err)
	if !ok {
		return messages, err
	}
	var rest error
	others := slices.DeleteFunc(slices.Clone(refusal.All), func(m sqlserver.Message) bool { return configurationPage.MatchString(m.Text) })
	if len(others) > 0 {
		rest = &sqlserver.Error{All: others}
	}
	if errors.Is(err, sqlserver.ErrLost) {
		return messages, errors.Join(sqlserver.ErrLost, rest)
	}
	return messages, rest
}
