package sqlserver

import (
	"fmt"
	"strings"
	"testing"
)

func TestDSNIsEncryptedAndVerifiedUnlessItSaysOtherwise(t *testing.T) {
	for text, want := range map[string][2]bool{
		"sqlserver://u:p@db1":                                     {true, true},
		"Server=db1,1433;User Id=u;Password=p":                    {true, true},
		"odbc:server=db1;user id=u;password={p;q}":                {true, true},
		"sqlserver://u:p@db1?encrypt=strict":                      {true, true},
		"sqlserver://u:p@db1?TrustServerCertificate=true":         {true, false},
		"sqlserver://u:p@db1?encrypt=disable":                     {false, false},
		"Server=db1;Encrypt=;TrustServerCertificate=":             {true, true},
		"Driver={SQL Server};Server=db1":                          {true, true},
		"Provider=SQLOLEDB;Data Source=db1":                       {true, true},
		"jdbc:sqlserver://db1":                                    {true, true},
		"Server=db1;Encrypt=Optional":                             {false, true},
		"Server=db1;Encrypt=Strict;Trust Server Certificate=True": {true, true},
	} {
		dsn, err := ParseDSN(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if got := [2]bool{dsn.Encrypted(), dsn.Verified()}; got != want {
			t.Errorf("%s: encrypted and verified = %v, want %v", text, got, want)
		}
	}
}

func TestBadDSNNamesTheCauseAndHidesThePassword(t *testing.T) {
	for text, want := range map[string]string{
		"":                                          "names no host",
		"mssql://u:hunter2@db1":                     "must start with sqlserver://",
		"sqlserver://u:hunter2@":                    "names no host",
		"sqlserver://u:hunter2@db1:port":            "not a valid URL",
		"sqlserver://u:12/hunter2@db1":              "percent-encode",
		"sqlserver://u:12#hunter2@db1":              "percent-encode",
		"sqlserver://u:12?hunter2@db1":              "percent-encode",
		"sqlserver://u:hunter2%zz@db1":              "percent-encode",
		"sqlserver://u:hunter2@db1?a=1;encrypt=no":  "with &",
		"sqlserver://u:hunter2@db1?encrpyt=true":    `did you mean "encrypt"`,
		"sqlserver://u:hunter2@db1?encrypt=hunter2": `"encrypt" has a value`,
		"server=db1;user id=u;password=a;hunter2":   "unknown setting",
		"odbc:server=db1;password={hunter2":         "cannot be read",
		"sqlserver://u:hunter2@db1?certificate=x":   "certificate file",
	} {
		_, err := ParseDSN(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q and no password", text, err, want)
		}
	}
}

func TestRefusedSettingsAreNamedUnlessTheyMayBeAPassword(t *testing.T) {
	for text, want := range map[string]string{
		`Server=db1;Frobnicate=1;Password=hunter2`:                                            `"Frobnicate"`,
		`Server=db1;Password=hunter2;Encrypt=True;Frobnicate=1`:                               `"Frobnicate"`,
		`Server=db1;Password='hunter2';Frobnicate=1`:                                          `"Frobnicate"`,
		`sqlserver://u:hunter2@db1?frobnicate=1`:                                              `"frobnicate"`,
		`jdbc:sqlserver://db1;sslProtocol=TLSv1.3`:                                            `"sslProtocol"`,
		`Server=db1;Password=a;hunter2=b`:                                                     "rest of the password",
		`Server=db1;Password=a;;app;hunter2=b`:                                                "rest of the password",
		`sqlserver://db1?password=a&hunter2=b`:                                                "rest of the password",
		`sqlserver://u:a@b?hunter2=c@db1`:                                                     "unknown setting",
		`Server=db1;Password hunter2=`:                                                        "unknown setting",
		`u:hunter2@db1`:                                                                       "write it like",
		`Server=u:hunter2@db1`:                                                                "is not a host",
		`Server=db1;User ID=u Password=hunter2`:                                               `"user id" runs on`,
		`Server=db1,User ID=u,Pwd=hunter2`:                                                    `"server" runs on`,
		`sqlserver://db1;user=u;password=hunter2`:                                             "with &",
		`Server=db1;Password="hunter2;Encrypt=Strict`:                                         "must end with its match",
		`Server=db1;Password='hunter2'x`:                                                      "must end with its match",
		`Driver={SQL Server};Server=db1;Pwd={a}hunter2}`:                                      "must end with its match",
		`Server=db1;User ID=u;Password={your_password};`:                                      "placeholder",
		`Driver={SQL Server};Server=tcp:{your_server}.example;Pwd=x`:                          "placeholder",
		`Server=db1;User ID=<username>;Password=hunter2`:                                      "placeholder",
		`Server=db1;User ID=u;Password=********`:                                              "placeholder",
		`sqlserver://u:{your_password_here}@db1`:                                              "placeholder",
		`Server=db1;Password=hunter2;AttachDbFilename=C:\shop.mdf`:                            `"AttachDbFilename" cannot be honoured`,
		`Server=db1;User Instance=True`:                                                       `"User Instance"`,
		`Server=db1;Replication=True`:                                                         `"Replication"`,
		`Server=db1;Language=Deutsch`:                                                         `"Language"`,
		`Server=db1;Access Token=hunter2`:                                                     `"Access Token"`,
		`DSN=sales;UID=u;PWD=hunter2`:                                                         "ODBC data sources",
		`Driver={PostgreSQL Unicode};Server=db1;Pwd=hunter2`:                                  `"Driver"`,
		`Provider=OraOLEDB.Oracle;Data Source=db1`:                                            `"Provider"`,
		`Server=db1;Network Library=dbnmpntw`:                                                 "only by TCP",
		`Server=(localdb)\MSSQLLocalDB`:                                                       "only by TCP",
		`Server=np:\\.\pipe\sql\query`:                                                        "only by TCP",
		`Server=admin:db1`:                                                                    "only by TCP",
		`Server=db1;Failover Partner=db2\HR`:                                                  "db2,1433",
		`Server=db1;Authentication=ActiveDirectoryInteractive`:                                "unattended",
		`Server=db1;Authentication="Active Directory Integrated"`:                             "Windows account",
		`Server=db1;UID=u;Authentication="Active Directory Password"`:                         "applicationclientid",
		`Server=db1;Authentication=hunter2`:                                                   "not known",
		`Server=db1;Encrypt=Strict;Use Encryption for Data=False`:                             `"encrypt" twice`,
		`Driver={SQL Server};Server=db1;TrustServerCertificate=no;TrustServerCertificate=yes`: "twice",
		`Server=db1;tlsmin=TLS1.3`:                                                            `"tlsmin" has a value`,
		`Server=db1;Integrated Security=maybe`:                                                `"integrated security" has a value`,
		`Server=db1;Trust Server Certificate=hunter2`:                                         `"trustservercertificate" has a value`,
		`Server=db1,99999`:                                                                    `"port" has a value`,
	} {
		_, err := ParseDSN(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q and no password", text, err, want)
		}
	}
}

// A password that is written without the quotes or escapes that it needs may
// spoil the DSN, but shows nowhere and leaves the connection encrypted.
func FuzzUnquotedPasswordStaysHidden(f *testing.F) {
	for _, seed := range [][2]string{{";", "=x"}, {"'", ""}, {`"`, `";`}, {"{", "}x"}, {"a;b=", ";"}, {"@x?", "=y"}, {"1/", "#"}, {"&", "="}} {
		f.Add(seed[0], seed[1])
	}
	const mark = "hunter2"
	f.Fuzz(func(t *testing.T, before, after string) {
		password := before + mark + after
		if readsAsSettings(password) {
			return
		}
		for _, form := range []string{
			"Server=db1;User ID=u;Password=%s;Encrypt=True", "Driver={SQL Server};Pwd=%s;Server=db1", "odbc:server=db1;password=%s",
			"jdbc:sqlserver://db1;password=%s", "sqlserver://u:%s@db1", "sqlserver://u@db1?password=%s", "Server=db1;Pasword=%s",
		} {
			text := fmt.Sprintf(form, password)
			dsn, err := ParseDSN(text)
			if shown := fmt.Sprintf("%v %#v %s", err, dsn, dsn.Address()); strings.Contains(shown, mark) {
				t.Errorf("%q is shown as %s", text, shown)
			}
			if err == nil && (!dsn.Encrypted() || !dsn.Verified()) {
				t.Errorf("%q is not encrypted", text)
			}
		}
	})
}

// readsAsSettings reports whether a password holds what every tool would take for the start of a further setting.
func readsAsSettings(password string) bool {
	for _, piece := range strings.FieldsFunc("x"+password, func(r rune) bool { return strings.ContainsRune(";&?", r) })[1:] {
		spelling, _, _ := strings.Cut(piece, "=")
		if _, known := keywords[fold(spelling)]; known {
			return true
		}
	}
	return inQuotes.MatchString(strings.TrimSpace(password))
}

func FuzzAnyDSNReadsBack(f *testing.F) {
	for _, shape := range shapes {
		f.Add(shape.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		dsn, err := ParseDSN(text)
		if err != nil {
			return
		}
		for _, written := range []string{dsn.Reveal(), dsn.String()} {
			if again, err := ParseDSN(written); err != nil || again.String() != dsn.String() {
				t.Errorf("%s reads back as %s, %v", written, again, err)
			}
		}
	})
}

func FuzzPasswordSurvivesAndStaysHidden(f *testing.F) {
	for _, seed := range []string{"p;w=d", "a}b{c", " edges ", "é@/?#%", "your_password", `'a';"b"`} {
		f.Add(seed)
	}
	base, err := ParseDSN(`sqlserver://DOM%5Cu@db1/inst?database=a%3Bb`)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, password string) {
		password = strings.ToValidUTF8(password, "?")
		dsn := base.WithPassword(password)
		again, err := ParseDSN(dsn.Reveal())
		if err != nil || again.params["password"] != password {
			t.Fatalf("came back as %q, %v", again.params["password"], err)
		}
		for _, mark := range []string{"'", `"`} {
			quoted, err := ParseDSN("Server=db1;Password=" + quote(mark, password, mark))
			if !placeholder.MatchString(password) && (err != nil || quoted.params["password"] != password) {
				t.Fatalf("in %s it came back as %q, %v", mark, quoted.params["password"], err)
			}
		}
		if shown := fmt.Sprintf("%v %+v %#v", dsn, dsn, dsn); shown != strings.Repeat(" "+base.String(), 3)[1:] {
			t.Fatalf("shown as %s", shown)
		}
		if public, err := ParseDSN(dsn.String()); err != nil || public.Reveal() != base.Reveal() {
			t.Fatalf("%s reads back as %s, %v", dsn, public.Reveal(), err)
		}
	})
}
