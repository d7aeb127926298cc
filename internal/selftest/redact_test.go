package selftest

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/sqlserver"
)

func TestRedacting(t *testing.T) {
	r := newRedactor(private{
		servers: []string{`telldb.tell.example\TELLINST:1433`, "TELLNODE"}, logins: []string{`TELLDOM\o'tell`, "sa"},
		databases: []string{"master", "Tell Sales", "秘密"}, paths: []string{`E:\Tell Me\Backup\`},
	})
	for text, want := range map[string]string{
		`Login failed for user 'TELLDOM\o'tell'. (error 18456)`:      `Login failed for user '...'. (error 18456)`,
		`sa said it's the server's tell sales`:                       `<login> said it's the server's <database>`,
		`in master and/or 秘密`:                                        `in master and/or <database>`,
		`no database on tellnode$TELLINST matches "x y"`:             `no database on <server>$<server> matches "..."`,
		`cannot reach telldb: dial tcp 10.1.2.3:1433: refused`:       `cannot reach <server>: dial tcp <address>: refused`,
		`lookup other.corp.example on [fe80::1]:53, or fe80::2`:      `lookup <address> on [...]:53, or <address>`,
		`cannot delete E:\Tell Me\Backup\a b\c.bak: it is in use`:    `cannot delete <path>: it is in use`,
		`create \\nas\un known\x; then /var/opt/my data/x (error 5)`: `create <path>; then <path> (error 5)`,
		`Write to https://acct.blob.example/c/x.bak`:                 `Write to <path>`,
		`Cannot open 'F:\O'Neil\x.bak'. Error 5(Access is denied.)`:  `Cannot open '...'. Error 5(Access is denied.)`,
		`table [un]]known].[x] in „Geheim“ or « secret »`:            `table [...].[...] in "..." or "..."`,
	} {
		if got := r.redact(text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestTheReportNamesNothingOfTheUsers(t *testing.T) {
	spec := estate.Server{Name: `TELLHOST\TELLINST`}
	for name, harm := range map[string]func(*lab, *Options){
		"a directory is closed": func(l *lab, _ *Options) {
			l.server.AddFault(estate.Fault{Match: "_FULL_", Error: errCannotOpen})
		},
		"a disk is full": func(l *lab, _ *Options) { l.server.Change(func(s *estate.Server) { s.BackupDiskMB = 1 }) },
		"a file stays":   func(l *lab, _ *Options) { l.server.AddFault(estate.Fault{Match: "xp_delete", NoEffect: true}) },
		"the login is wrong": func(_ *lab, o *Options) {
			o.DSN, _ = sqlserver.ParseDSN("sqlserver://telluser:x@127.0.0.1:1?encrypt=disable")
		},
		"the state is closed": func(l *lab, _ *Options) { l.Setenv("TMPDIR", l.temp+"/tell"); l.Setenv("TMP", l.temp+"/tell") },
		"the network fails": func(l *lab, o *Options) {
			line := &cable{server: l.server}
			o.Dialer, o.Ended = line, func(r Result) {
				if r.Name == "setup" {
					line.cut()
				}
			}
		},
	} {
		inLab(t, name, spec, func(l *lab) {
			options := l.options("retention")
			harm(l, &options)
			report := l.start(l.Context(), options)()
			text, err := json.Marshal(report)
			l.must(err)
			for _, telltale := range []string{"tell", "shop", `d:\\`, "127.0.0.1", "10.20.30.40", strings.ToLower(l.temp)} {
				if strings.Contains(strings.ToLower(string(text)), telltale) || report.Failed == 0 {
					l.Fatalf("it must fail, and not name %s: %s", telltale, text)
				}
			}
		})
	}
}
