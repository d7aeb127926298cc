package backup

import (
	"fmt"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
)

// refuseListenersName is for the master and msdb of a contained availability group, which
// have those names only through its listener. A restore under them would replace the instance's own.
func refuseListenersName(r Restore, group string) error {
	if r.As != "" || group == "" || !hasSystemName(r.Database) {
		return nil
	}
	return fmt.Errorf("this %s belongs to the contained availability group %s; add --as %s, and run the script on the instance",
		r.Database, sqlserver.Name(group), group+"_"+r.Database)
}

// hasSystemName reports a name that an instance and each of its contained groups may use for a database of their own.
func hasSystemName(database string) bool { return tasks.Database{Name: database}.System() }
