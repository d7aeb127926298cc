package ola

import "strings"

var databaseIntegrityCheck = procedure{
	name:      "DatabaseIntegrityCheck",
	positions: []string{"@Databases", "@CheckCommands", "@PhysicalOnly"},
	convert:   (*conversion).integrityCheck,
}

func (v *conversion) integrityCheck() {
	v.task = "checkdb"
	v.setList("@CheckCommands", option("checks"), v.translated("@CheckCommands",
		[2]string{"CHECKDB", "database"}, [2]string{"CHECKALLOC", "allocation"}, [2]string{"CHECKCATALOG", "catalog"},
		[2]string{"CHECKTABLE", "tables"}, [2]string{"CHECKFILEGROUP", "filegroups"}))
	v.carryYes("@PhysicalOnly", option("physical_only"))
	v.carryYes("@DataPurity", option("data_purity"))
	v.carryYes("@NoIndex", option("no_index"))
	v.carryYes("@ExtendedLogicalChecks", option("extended_checks"))
	v.carryYes("@TabLock", option("tablock"))
	v.setList("@FileGroups", option("filegroups"), v.objects("@FileGroups", "ALL_FILEGROUPS", "Database.Filegroup", 2, 2))
	v.setList("@Objects", option("tables"), v.objects("@Objects", "ALL_OBJECTS", "Database.Schema.Table", 3, 3))
	replicas := v.choice("@AvailabilityGroupReplicas", "ALL", "PRIMARY", "SECONDARY", "PREFERRED_BACKUP_REPLICA")
	v.setText("@AvailabilityGroupReplicas", option("replicas"), strings.Replace(replicas, "_backup_replica", "-backup", 1))
	updateability := v.choice("@Updateability", "ALL", "READ_ONLY", "READ_WRITE")
	v.setText("@Updateability", option("updateability"), strings.ReplaceAll(updateability, "_", "-"))
	v.limits()
	if v.no("@NoInformationalMessages") {
		v.note("@NoInformationalMessages = 'N' has no effect: history keeps only DBCC's errors")
	}
	switch strings.ToUpper(strings.TrimSpace(v.text("@DatabaseOrder"))) {
	case "DATABASE_LAST_GOOD_CHECK_ASC", "REPLICA_LAST_GOOD_CHECK_ASC":
		v.set("@DatabaseOrder", option("order"), "oldest-first")
	case "DATABASE_SIZE_DESC":
		v.set("@DatabaseOrder", option("order"), "fastest")
	default:
		v.lacks("@DatabaseOrder", "", "databases are checked in parallel, those checked longest ago first")
	}
}
