package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
)

// groupMember is a replica of an availability group. Those of a distributed group are groups.
type groupMember struct {
	id, name               string
	groupID, group         string
	distributed, contained bool
}

const membersQuery = `SELECT CAST(r.replica_id AS nvarchar(36)), ISNULL(r.replica_server_name, N''),
 CAST(g.group_id AS nvarchar(36)), g.name, ISNULL(g.is_distributed, 0), %s
FROM sys.availability_replicas AS r JOIN sys.availability_groups AS g ON g.group_id = r.group_id`

// addGroups adds what the views of availability groups tell, which is nothing without VIEW ANY DEFINITION.
func addGroups(ctx context.Context, s *sqlserver.Session, server sqlserver.Server, databases []Database) error {
	contained := "0"
	if server.Since(2022) && !server.Azure() {
		contained = "ISNULL(g.is_contained, 0)"
	}
	members, err := sqlserver.Query(ctx, s, fmt.Sprintf(membersQuery, contained), func(m *groupMember) []any {
		return []any{&m.id, &m.name, &m.groupID, &m.group, &m.distributed, &m.contained}
	})
	if err != nil {
		return err
	}
	sides, err := readSides(ctx, s, server, members)
	if err != nil {
		return err
	}
	for i, db := range databases {
		at := slices.IndexFunc(members, func(m groupMember) bool { return m.id == db.replicaID || m.groupID == server.ContainedGroup })
		if db.Replicated && at >= 0 {
			databases[i].join(members[at], sides)
		}
	}
	return nil
}

func (d *Database) join(own groupMember, sides map[string]role) {
	d.Group = own.group
	if own.contained && (d.Name == d.Group+"_master" || d.Name == d.Group+"_msdb") {
		d.Contained = true
	}
	side, distributed := sides[strings.ToLower(d.Group)]
	if side == secondaryRole && !d.Secondary {
		d.Secondary = true
		d.Forwarder = true
	}
	if distributed && side != primaryRole && d.Secondary {
		d.Forwarded = true
	}
}

// role is 0 where it is not known.
type role int

const (
	primaryRole   role = 1
	secondaryRole role = 2
)

const rolesQuery = "SELECT CAST(replica_id AS nvarchar(36)), ISNULL(role, 0) FROM sys.dm_hadr_availability_replica_states"

// readSides returns the role of each group that is in a distributed one, by its name in lower case.
func readSides(ctx context.Context, s *sqlserver.Session, server sqlserver.Server, members []groupMember) (map[string]role, error) {
	sides := map[string]role{}
	names := map[string]string{}
	for _, m := range members {
		if m.distributed {
			names[m.id] = strings.ToLower(m.name)
			sides[names[m.id]] = 0
		}
	}
	if len(sides) == 0 || !server.SeesSessions {
		return sides, nil
	}
	type state struct {
		id   string
		role role
	}
	states, err := sqlserver.Query(ctx, s, rolesQuery, func(st *state) []any { return []any{&st.id, &st.role} })
	for _, st := range states {
		if name, isSide := names[st.id]; isSide {
			sides[name] = max(sides[name], st.role) // a group that receives may also pass its log on to a third
		}
	}
	return sides, err
}
