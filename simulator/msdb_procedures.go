package simulator

import (
	"slices"

	"github.com/maintd/maintd/simulator/tsql"
)

func init() {
	procedures["sp_delete_database_backuphistory"] = procedure{[]string{"@database_name"}, deleteDatabaseHistory}
	procedures["rds_drop_database"] = procedure{[]string{"@db_name"}, dropOnRDS}
}

// dropOnRDS is Amazon's own, and also drops a database that has a standby.
func dropOnRDS(r *request, args []any) (int, error) {
	if !r.server.spec.AmazonRDS {
		return 1, tsql.Errorf(2812, 16, "Could not find stored procedure 'msdb.dbo.rds_drop_database'.")
	}
	if err := r.drop(textArg(args, 0)); err != nil {
		return 1, err
	}
	return 0, nil
}

// deleteDatabaseHistory has msdb forget a database's backups, and the media that hold no other.
func deleteDatabaseHistory(r *request, args []any) (int, error) {
	s, h := r.server, &r.server.history
	if _, err := r.open("msdb"); err != nil {
		return 1, err
	}
	if !s.sysadmin() {
		return 1, tsql.Errorf(229, 14, "The EXECUTE permission was denied on the object 'sp_delete_database_backuphistory', database 'msdb'.")
	}
	if err := r.lock(h, IntentExclusive); err != nil {
		return 1, err
	}
	for i, set := range h.sets {
		if set == nil || databaseKey(set.databaseName) != databaseKey(textArg(args, 0)) {
			continue
		}
		h.sets[i] = nil
		if !slices.ContainsFunc(h.sets, func(other *backupSet) bool { return other != nil && other.media == set.media }) {
			h.media[h.mediaIDs[set.media]-1] = nil
			delete(h.mediaIDs, set.media)
		}
	}
	return 0, nil
}
