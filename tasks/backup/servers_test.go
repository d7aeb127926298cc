package backup

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

const (
	container = "https://account.blob.example/backups"
	toAzure   = "url: '" + container + "'"
	pagesInGB = 128 * 1024
)

func loadEstate(t *testing.T, name string) estate.Estate {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	e, err := estate.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestDatabaseUnderTDEIsCompressedWhereItCanBe(t *testing.T) {
	for _, c := range []struct {
		version, build  int
		options, ending string
		shrinks         bool
	}{
		{2017, 0, "", " COMPRESSION, MAXTRANSFERSIZE = 131072", true},
		{2016, 5026, "", " COMPRESSION, MAXTRANSFERSIZE = 131072", true},
		{2019, 4033, "", "NO_COMPRESSION", false},
		{2019, 4033, "compress: true", " COMPRESSION, MAXTRANSFERSIZE = 131072", true},
		{2019, 4043, "compress: true", " COMPRESSION", true},
		{2019, 4198, "max_transfer_size: 1MB", "NO_COMPRESSION, MAXTRANSFERSIZE = 1048576", false},
		{2019, 4223, "", " COMPRESSION", true},
		{2017, 0, "max_transfer_size: 1MB", " COMPRESSION, MAXTRANSFERSIZE = 1048576", true},
		{2017, 0, "max_transfer_size: 64KB", "NO_COMPRESSION, MAXTRANSFERSIZE = 65536", false},
		{2017, 0, "compress: false", "NO_COMPRESSION", false},
		{2017, 0, toAzure + ", credential: key", "NO_COMPRESSION, CREDENTIAL = N'key'", false},
		{2016, 4001, "", "NO_COMPRESSION", false},
		{2016, 4001, "compress: true", " COMPRESSION", false},
	} {
		e := loadEstate(t, "tde-compression")
		e.Server.Version, e.Server.Build, e.Server.Credentials = c.version, c.build, []string{"key"}
		inLab(t, e, func(l *lab) {
			r := l.Run(l.use("full", c.options), "Payroll")
			l.must(r.Err)
			if size := l.server.Files()[0].Bytes; !strings.HasSuffix(r.Statements()[0], c.ending) || size < 20<<20 != c.shrinks {
				t.Errorf("%+v: %d bytes from %s", c, size, r.Statements()[0])
			}
		})
	}
}

// expectBlobs runs a job whose blobs end at 3 GB, and expects so many files at the first try.
func (l *lab) expectBlobs(options string, want int) {
	l.t.Helper()
	before := len(l.files(container))
	r := l.run("blobs", toAzure+", compress: false, max_transfer_size: 64KB, "+options)
	if got := len(l.files(container)) - before; got != want || r.Warnings != nil {
		l.t.Errorf("%s: %d files, want %d; %q", options, got, want, r.Warnings)
	}
}

func atAzure(e estate.Estate) estate.Estate {
	e.Server.Credentials = []string{container}
	return e
}

func TestBackupsAtAURLAreStripedByTheirSize(t *testing.T) {
	inLab(t, atAzure(simtest.Shop(7*pagesInGB)), func(l *lab) {
		l.expectBlobs("stripe_from: 100GB", 3)
		l.expectBlobs("type: diff", 1)
		l.server.ChangeDatabase("Shop", func(db *estate.Database) { db.LogMB = 20_000 })
		l.expectBlobs("type: log", 1)
		for range 4000 {
			l.server.Commit("Shop")
		}
		l.expectBlobs("type: diff", 2)
		l.expectBlobs("type: log", 2)
		l.server.ChangeDatabase("Shop", func(db *estate.Database) { db.FilestreamMB = 6000 })
		l.expectBlobs("type: full", 5)
	})
}

func TestLogThatCannotBeMeasuredIsStripedByItsFile(t *testing.T) {
	e := atAzure(shop())
	e.Server.Version, e.Server.Build = 2016, 4001
	inLab(t, e, func(l *lab) {
		l.run("full", "")
		l.server.ChangeDatabase("Shop", func(db *estate.Database) { db.LogMB, db.LogUsedPercent = 8000, 90 })
		l.expectBlobs("type: log", 3)
	})
}

func TestBackupThatOutgrowsItsBlobsIsTakenAgainWithMore(t *testing.T) {
	e := atAzure(simtest.Shop(7 * pagesInGB))
	e.Server.Denied = []string{"VIEW ANY DEFINITION"}
	inLab(t, e, func(l *lab) {
		r := l.run("full", toAzure+", compress: false, max_transfer_size: 64KB")
		l.says(r.Warnings, "more files")
		l.expectSteps(r, "full")
		l.deny()
		l.expectRestores("Shop")
	})
}

func TestMirrorsAndManagedInstancesGet32Stripes(t *testing.T) {
	for edition, options := range map[string]string{
		estate.Enterprise:    `mirror: 'M:\'`,
		estate.AzureInstance: "copy_only: true, " + toAzure,
	} {
		e := atAzure(shop())
		e.Server.Edition = edition
		inLab(t, e, func(l *lab) {
			l.run("full", "max_file_size: 1MB, "+options)
			if got := len(l.kept()[0].Copies[0]); got != 32 {
				t.Errorf("%s: %d stripes", edition, got)
			}
		})
	}
}

func TestWhatAManagedInstanceAllows(t *testing.T) {
	e := atAzure(shop())
	e.Server.Edition = estate.AzureInstance
	inLab(t, e, func(l *lab) {
		const copies = "copy_only: true, " + toAzure
		l.run("full", copies+", mirror: '"+container+"/second'")
		l.says(l.try("full", copies+", files: 33").Err, "at most 32 files")
		l.says(l.try("full", copies+", compression_algorithm: qat_deflate").Err, "has no qat_deflate")
	})
}

func TestServiceManagedTDEIsLeftOut(t *testing.T) {
	for _, denied := range [][]string{nil, {"VIEW SERVER STATE"}} {
		e := atAzure(shop())
		e.Server.Edition, e.Server.AsymmetricKeys, e.Server.Denied = estate.AzureInstance, []string{"vault"}, denied
		e.Databases[0].EncryptedBy = "azure"
		e.Databases = append(e.Databases, estate.Database{Name: "Own", EncryptedBy: "vault"})
		inLab(t, e, func(l *lab) {
			r := l.Run(l.use("full", "copy_only: true, "+toAzure), "user")
			l.must(r.Err)
			l.says(r.Skipped(), "service-managed")
			l.expectFiles("", 1)
			l.expectRecords(l.attempts(), 0)
			task, in := l.use("full"), l.Input("Shop")
			in.Database.Named = true
			plan, err := task.Plan(l.t.Context(), in)
			l.must(err)
			l.says(l.CarryOut(task, in, plan).Err, "service-managed")
		})
	}
}

func TestEveryLongNameIsShortened(t *testing.T) {
	long := strings.Repeat("x", 120)
	for _, options := range []string{
		"", `files: 12, copy_only: true, directory: '\\fileserver.corp.example.com\sql-backups\production'`, toAzure,
		fmt.Sprintf("name: %s, description: %[1]s, folder: '{Description}/{AvailabilityGroupName}', file_name: '{BackupSetName}'", long),
	} {
		inLab(t, atAzure(loadEstate(t, "long-path")), func(l *lab) {
			l.must(l.Run(l.use("full", options), "user").Err)
			l.says(l.files(""), "GGGGGGGGGG", "~~")
		})
	}
}

func TestBackupDecidesWhetherItsDirectoryServes(t *testing.T) {
	e := shop()
	e.Server.Linux, e.Faults = true, []estate.Fault{{Match: "xp_create_subdir", Error: 22048}}
	inLab(t, e, func(l *lab) {
		l.run("full", "")
		l.expectFiles(".bak", 1)
	})
}

func TestAdviceIsGivenOnlyForItsOwnCause(t *testing.T) {
	for name, c := range map[string]struct {
		spoil           func(*estate.Estate)
		options, advice string
	}{
		"no access":    {func(*estate.Estate) {}, "", "sysadmin"},
		"a bad page":   {func(e *estate.Estate) { e.Faults = []estate.Fault{{Error: 3043}} }, "", "sysadmin"},
		"a closed one": {func(e *estate.Estate) { e.Server.DeniedPaths = []string{`D:\`} }, "", "sysadmin"},
		"verification": {func(e *estate.Estate) { e.Faults = []estate.Fault{{Match: "VERIFYONLY", Error: 916}} },
			"folder: '', verify: true", "CREATE DATABASE"},
		"a deadlock": {func(e *estate.Estate) {
			e.Server.Version, e.Faults = 2017, []estate.Fault{{Match: "xp_instance_regread", Error: 1205}}
		}, "", "set the option"},
		"a long URL": {func(*estate.Estate) {}, "url: '" + container + strings.Repeat("/d", 110) + "'", "directory"},
	} {
		e := loadEstate(t, "wrong-hint")
		if name != "no access" {
			e.Databases[0].Access = ""
		}
		c.spoil(&e)
		if name == "a bad page" {
			e.Server.Linux = true // where the missing directory does not fail it first
		}
		inLab(t, e, func(l *lab) {
			if err := l.Run(l.use("full", c.options), "Depot").Err; err == nil || strings.Contains(err.Error(), c.advice) {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
}
