package doctor

import (
	"testing"
	"time"

	"github.com/maintd/maintd/simulator/estate"
)

func TestBackupsThatMsdbDoesNotShow(t *testing.T) {
	c := newClinic(t, func(e *estate.Estate) { e.Server.Denied = []string{"CONTROL SERVER"} })
	c.exec(`BACKUP DATABASE Shop TO DISK = N'E:\a_m0123456789ab.bak'; BACKUP DATABASE msdb TO DISK = N'E:\b_m0123456789ab.bak'`)
	c.expect("other tools", OK)
	c.exec(`BACKUP LOG Shop TO DISK = N'E:\c_m0123456789ab.trn'`)
	c.expect("other tools", OK)
	c.server.PruneBackupHistory(c.server.Now().Add(time.Hour))
	c.expect("other tools", Warning, "does not show", "[Shop]: its last log backup", "[msdb]: its last full backup")
}

func TestDatabasesUnderServiceManagedTDE(t *testing.T) {
	c := newClinic(t, func(e *estate.Estate) { e.Server.Edition = estate.AzureInstance })
	c.expect("tde", OK)
	c.server.ChangeDatabase("Shop", func(db *estate.Database) { db.EncryptedBy = "azure" })
	c.expect("tde", Warning, "service-managed TDE", "[Shop]")
}
