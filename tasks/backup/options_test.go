package backup

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/maintd/maintd/config/configtest"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

func job(t testing.TB, options string) *Task {
	t.Helper()
	return configtest.Task(t, Definition, "{"+options+"}").(*Task)
}

func TestBadOptionsAreNamed(t *testing.T) {
	for options, want := range map[string]string{
		`type: incremental`:                             "type: ",
		`type: diff, copy_only: true`:                   "copy_only: ",
		`directory: backups`:                            "not a full path",
		`directory: NUL`:                                "not a full path",
		`directory: "E:\\b\tackup"`:                     "single quotes",
		`directory: 'E:\*'`:                             "directory: ",
		`directory: 'https://a/b'`:                      "takes the option url",
		`url: 'https://a/b', keep: 7d`:                  "lifecycle rules",
		`url: 's3://a/b', keep_chains: 2`:               "lifecycle rules",
		`url: 'https://a/b?sv=1&sig=SECRET'`:            "CREATE CREDENTIAL",
		`url: 's3://key:SECRET@a/b'`:                    "CREATE CREDENTIAL",
		`url: 'http://a/b?SECRET'`:                      "must start with",
		`url: ['https://a/b', 's3://a/b']`:              "the same for all",
		`url: /backup`:                                  "must start with",
		`mirror: 'https://a/b?SECRET'`:                  "mirror: ",
		`directory: /a, mirror: /a/`:                    "another place",
		`directory: [/a, /b], files: 3`:                 "evenly",
		`files: 65`:                                     "the most is 64",
		`url: 'https://a/b', credential: c, files: 2`:   "page blob",
		`folder: '../{DatabaseName}'`:                   "folder: ",
		`file_name: '{Databse}'`:                        "not a token",
		`file_name: 'a/b'`:                              "use folder",
		`max_transfer_size: 100KB`:                      "multiple of 64KB",
		`max_transfer_size: 8MB`:                        "to 4MB",
		`block_size: 1000`:                              "power of two",
		`max_file_size: 500`:                            "with a unit",
		`compress: false, compression_algorithm: zstd`:  "contradicts",
		`encryption_algorithm: aes_128`:                 "needs certificate",
		`type: log, min_log_size: 1GB`:                  "needs max_log_interval",
		`full_if_changed: 50`:                           "only to type diff",
		`url: 's3://a/b', s3_region: 'x"}'`:             "s3_region: ",
		`certificate: a, asymmetric_key: b, type: FULL`: "either",
	} {
		_, err := configtest.Parse(Definition, "{"+options+"}")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v, want %q and no secret", options, err, want)
		}
	}
}

func pathsOf(t testing.TB, options, server string, db tasks.Database) ([][]string, error) {
	o := job(t, options)
	at := time.Date(2027, 3, 4, 5, 6, 7, 0, time.FixedZone("", 3600))
	in := tasks.Input{Server: sqlserver.Server{Name: server}, Database: db}
	return naming{o, in, site{Directory: `D:\`, Cluster: "CL"}, at, "TAG", o.stripes(in.Server, 0)}.copies()
}

func TestNames(t *testing.T) {
	sales, grouped := tasks.Database{Name: "Sales"}, tasks.Database{Name: "Sales", Replicated: true, Group: "AG1"}
	for _, c := range []struct {
		options, server string
		db              tasks.Database
		want            string
	}{
		{``, `DB1`, sales, `D:\DB1\Sales\FULL\DB1_Sales_FULL_20270304_050607_TAG.bak`},
		{`copy_only: true, directory: '\\nas\b\'`, `DB1\PROD`, sales, `\\nas\b\DB1$PROD\Sales\FULL_COPY_ONLY\DB1$PROD_Sales_FULL_COPY_ONLY_20270304_050607_TAG.bak`},
		{`type: Log, directory: /b, name_time: UTC`, `DB1`, grouped, `/b/CL$AG1/Sales/LOG/CL$AG1_Sales_LOG_20270304_040607_TAG.trn`},
		{`directory: [/a, /b], files: 10, folder: '', file_name: x`, `DB1`, sales, `/a/x_01_TAG.bak`},
		{`folder: '{year}\{InstanceName}\{Weekday}', name_case: lower, extension: .dif, ag_file_name: '{ServerName}'`, `DB1`, grouped, `D:\2027\thursday\db1_TAG.dif`},
		{`folder: '{DatabaseName}', file_name: x`, `DB1`, tasks.Database{Name: ".."}, `D:\~2E~2E\x_TAG.bak`},
		{`folder: '{DatabaseName}', file_name: x`, `DB1`, tasks.Database{Name: "con"}, `D:\~63on\x_TAG.bak`},
		{`folder: '{DatabaseName}', file_name: x`, `DB1`, tasks.Database{Name: "{Year} é"}, `D:\{Year} é\x_TAG.bak`},
		{`folder: '{DatabaseName}', file_name: x, url: 's3://h/b'`, `DB1`, tasks.Database{Name: "5% #é"}, `s3://h/b/5~25~20~23~C3~A9/x_TAG.bak`},
	} {
		if copies, err := pathsOf(t, c.options, c.server, c.db); err != nil || copies[0][0] != c.want {
			t.Errorf("%s: got %v, %v; want %s", c.options, copies, err, c.want)
		}
	}
	if _, err := pathsOf(t, "directory: /"+strings.Repeat("d/", 125), "DB1", sales); err == nil {
		t.Error("a directory that leaves no room was accepted")
	}
}

func TestAnyTwoDatabasesGetTheirOwnFolderWithinTheLimit(t *testing.T) {
	name := rapid.StringOfN(rapid.RuneFrom([]rune("a /\\.~2F:*é😀\n")), 1, 128, -1)
	rapid.Check(t, func(rt *rapid.T) {
		prefix := rapid.SampledFrom([]string{"", strings.Repeat("x", 120)}).Draw(rt, "prefix")
		folders := map[string]string{}
		for _, db := range rapid.SliceOfNDistinct(name, 2, 4, rapid.ID).Draw(rt, "names") {
			copies, err := pathsOf(t, "", "DB1", tasks.Database{Name: prefix + db})
			if err != nil {
				rt.Fatal(err)
			}
			path := copies[0][0]
			parts := strings.Split(path, `\`)
			if other, taken := folders[parts[2]]; taken || len(parts) != 5 || pathLength(path) > maxPath || strings.ContainsAny(path[2:], "/:*\n") || strings.Trim(parts[2], " .") != parts[2] {
				rt.Fatalf("%q gets %s, beside %q", db, path, other)
			}
			folders[parts[2]] = db
		}
	})
}

func TestStripesFollowTheSize(t *testing.T) {
	for _, c := range []struct {
		options string
		size    value.Size
		want    int
	}{
		{`directory: [/a, /b]`, value.TB, 2},
		{`files: 8, stripe_from: 1GB`, value.MB, 1},
		{`directory: [/a, /b], max_file_size: 10GB`, 45 * value.GB, 6},
		{`max_file_size: 1GB`, value.TB, 64},
		{`url: 'https://a/b'`, 400 * value.GB, 3},
		{`url: 'https://a/b', max_file_size: 1TB`, 400 * value.GB, 3},
		{`url: 's3://a/b'`, 400 * value.GB, 5},
	} {
		if got := job(t, c.options).stripes(sqlserver.Server{}, c.size); got != c.want {
			t.Errorf("%s at %v: %d files, want %d", c.options, c.size, got, c.want)
		}
	}
}
