package estate

import (
	"cmp"
	"slices"
)

// A Distributed group joins two availability groups, which it counts as its replicas.
// The primary replica of the Secondary one is the forwarder.
type Distributed struct {
	Name      string `json:"name"`
	Primary   string `json:"primary"`
	Secondary string `json:"secondary"`
}

// Forwarded reports whether the group gets its log from another.
func (g *Group) Forwarded() bool { return g.Distributed.Secondary == g.Name }

// Origin names the group or, if it is part of one, the distributed group.
func (g *Group) Origin() string { return cmp.Or(g.Distributed.Name, g.Name) }

// IsDistributor reports whether it is replication's distribution database.
func (d *Database) IsDistributor() bool {
	if d.Distributor == nil {
		return d.Name == "distribution"
	}
	return *d.Distributor
}

// WithPlatform returns a copy with the databases and limits that Amazon RDS and contained groups bring.
func (e Estate) WithPlatform() Estate {
	e.Server, e.Databases = e.Server.Clone(), slices.Clone(e.Databases)
	add := func(d Database) {
		if !slices.ContainsFunc(e.Databases, func(other Database) bool { return other.Name == d.Name }) {
			e.Databases = append(e.Databases, d)
		}
	}
	if e.Server.AmazonRDS {
		e.Server.Denied = append(e.Server.Denied, "CONTROL SERVER")
		add(Database{Name: "master", Recovery: Simple, Access: ConnectAccess})
		add(Database{Name: "model", Access: NoAccess})
		add(Database{Name: "msdb", Recovery: Simple, Access: ConnectAccess})
		add(Database{Name: "rdsadmin", Recovery: Simple, Access: ConnectAccess})
	}
	for _, g := range e.Server.Groups {
		prefix := g.Name + "_"
		if g.Name == e.Server.ThroughListener {
			prefix = ""
		}
		if g.Contained {
			add(Database{Name: prefix + "master", Group: g.Name})
			add(Database{Name: prefix + "msdb", Group: g.Name})
		}
	}
	return e
}

func (p *problems) platforms(s Server) {
	listens := s.ThroughListener == ""
	for _, g := range s.Groups {
		where, d := "group "+g.Name, g.Distributed
		joined := d.Name != "" && d.Primary != d.Secondary && (d.Primary == g.Name || d.Secondary == g.Name)
		p.require(d == Distributed{} || joined, where, "distributed needs a name, and this group as its primary or its secondary")
		p.require(!g.Contained || s.Version == 0 || s.Version >= 2022, where, "contained needs version 2022 or later")
		listens = listens || g.Contained && g.Name == s.ThroughListener
	}
	p.require(listens, "server", "through_listener must name a contained group")
}
