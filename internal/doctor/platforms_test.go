package doctor

import (
	"strings"
	"testing"

	"github.com/maintd/maintd/simulator/estate"
)

func (c *clinic) dropBackupJobs() { c.config, _, _ = strings.Cut(c.config, "  full:") }

func TestTheGuardsOfAPooledDatabaseNeedAServerRole(t *testing.T) {
	c := newClinic(t, func(e *estate.Estate) {
		e.Server.Edition, e.Server.Denied = estate.AzureDatabase, []string{"##MS_ServerStateReader##"}
		e.Databases = append(e.Databases, estate.Database{Name: "Small", Pooled: true})
	})
	c.dropBackupJobs()
	found := c.expect("guards", Warning, "the blocking guard, in [Small]", "ALTER SERVER ROLE [##MS_ServerStateReader##] ADD MEMBER [maintd];")
	if strings.Contains(said(found[0]), "Shop") {
		t.Errorf("a database whose guards work is named: %s", said(found[0]))
	}
	c.server.Change(func(s *estate.Server) { s.Denied = nil })
	c.expect("guards", OK)
}

func TestAmazonRDSIsAskedOnlyForWhatItAllows(t *testing.T) {
	c := newClinic(t, func(e *estate.Estate) { e.Server.AmazonRDS = true })
	c.expect("jobs", Problem, "job full would fail", "Amazon RDS takes its own backups")
	c.dropBackupJobs()
	for _, f := range c.examine() {
		if f.Severity != OK && f.Check != "tls" || f.Check == "directories" {
			t.Error(said(f))
		}
	}
	c.edit("{task: checkdb}", "{task: checkdb, databases: [master, Shop]}")
	c.server.ChangeDatabase("Shop", func(db *estate.Database) { db.Access = estate.ReadAccess })
	if found := c.expect("permissions", Problem, "master user", "db_owner in [Shop]"); strings.Contains(said(found[0]), "[master]") {
		t.Errorf("a grant that RDS refuses: %s", said(found[0]))
	}
}

func TestAContainedMasterNeedsALogBackupJob(t *testing.T) {
	c := newClinic(t, func(e *estate.Estate) {
		e.Server.Name, e.Server.ThroughListener, e.Databases[0].Group = "A", "G", "G"
		e.Server.Groups = []estate.Group{{Name: "G", Primary: "A", Contained: true, Replicas: []estate.Replica{{Name: "A"}}}}
	})
	c.expect("coverage", OK)
	c.edit("logs: {", "logs: {databases: Shop, ")
	c.expect("coverage", Warning, "no log backup job covers 2 databases", "[master]")
}
