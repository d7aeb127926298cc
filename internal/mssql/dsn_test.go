package mssql

import (
	"fmt"
	"strings"
	"testing"
)

func TestDSNIsEncryptedAndVerifiedUnlessItSaysOtherwise(t *testing.T) {
	for text, want := range map[string][2]bool{
		"sqlserver://u:p@db1":                             {true, true},
		"Server=db1,1433;User Id=u;Password=p":            {true, true},
		"odbc:server=db1;user id=u;password={p;q}":        {true, true},
		"sqlserver://u:p@db1?encrypt=strict":              {true, true},
		"sqlserver://u:p@db1?TrustServerCertificate=true": {true, false},
		"sqlserver://u:p@db1?encrypt=disable":             {false, false},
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

func FuzzPasswordSurvivesAndStaysHidden(f *testing.F) {
	for _, seed := range []string{"p;w=d", "a}b{c", " edges ", "é@/?#%"} {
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
		if shown := fmt.Sprintf("%v %+v %#v", dsn, dsn, dsn); shown != strings.Repeat(" "+base.String(), 3)[1:] {
			t.Fatalf("shown as %s", shown)
		}
		if public, err := ParseDSN(dsn.String()); err != nil || public.Reveal() != base.Reveal() {
			t.Fatalf("%s reads back as %s, %v", dsn, public.Reveal(), err)
		}
	})
}
