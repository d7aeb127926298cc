package sqlserver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/simtest"
)

func TestLoginsShareAnEntraTokenUntilItIsRefused(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the fake az is a shell script")
	}
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	calls := filepath.Join(dir, "calls")
	az := func(script string) {
		if err := os.WriteFile(filepath.Join(dir, "az"), []byte("#!/bin/sh\necho \"$@\" >>'"+calls+"'\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	issue := func(token string) { az(`echo '{"accessToken": "` + token + `", "expires_on": 4102444800}'`) }
	server := simtest.Start(t, simtest.Shop(), simulator.Options{})
	dsn := mustParse(t, "Server=127.0.0.1;Authentication=ActiveDirectoryAzCli;TrustServerCertificate=True")

	az("echo 'Please run az login' >&2; exit 1")
	if err := logInAndOut(t, dsn, server); Classify(err) != Permanent || !strings.Contains(fmt.Sprint(err), "az login") {
		t.Errorf("without an account: class %v, error %v", Classify(err), err)
	}
	issue("of another account")
	if err := logInAndOut(t, dsn, server); !LoginRefused(err) {
		t.Errorf("with another account: %v", err)
	}
	issue(simulator.Password)
	for _, database := range []string{"master", "Shop", "master"} {
		if err := logInAndOut(t, dsn.WithDatabase(database), server); err != nil {
			t.Error(err)
		}
	}
	if asked, _ := os.ReadFile(calls); strings.Count(string(asked), "https://database.invalid") != 3 {
		t.Errorf("want two calls that fail and one that serves, each for the server's resource:\n%s", asked)
	}
}

func TestAnEntraTokenIsRenewedBeforeItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kept, issued := newKeptToken(), 0
		var outage error
		expect := func(password, want string) {
			t.Helper()
			got, err := kept.get(t.Context(), tokenPurpose{password: password}, func() (azcore.AccessToken, error) {
				time.Sleep(time.Second)
				issued++
				return azcore.AccessToken{Token: fmt.Sprint("token ", issued), ExpiresOn: time.Now().Add(time.Hour)}, outage
			})
			if got != want || (err != nil) != (want == "") {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		}
		var together sync.WaitGroup
		for range 8 {
			together.Go(func() { expect("old", "token 1") })
		}
		together.Wait()
		time.Sleep(54 * time.Minute)
		expect("old", "token 1")
		time.Sleep(2 * time.Minute)
		expect("old", "token 2")
		expect("rotated", "token 3")

		outage = errors.New("no answer")
		time.Sleep(56 * time.Minute)
		expect("rotated", "token 3")
		time.Sleep(4 * time.Minute)
		expect("rotated", "")
	})
}

// Making these credentials calls nobody.
func TestEachEntraLoginGetsItsOwnKindOfCredential(t *testing.T) {
	for settings, want := range map[string]string{
		"Authentication=Active Directory Service Principal;Password=p":              "ClientSecretCredential",
		"Authentication=Active Directory Service Principal;clientcertpath=missing":  "open missing",
		"Authentication=Active Directory Password;Password=p;applicationclientid=c": "UsernamePasswordCredential",
		"Authentication=Active Directory Workload Identity;tokenfilepath=token":     "WorkloadIdentityCredential",
		"fedauth=ActiveDirectoryClientAssertion;clientassertion=a":                  "ClientAssertionCredential",
		"fedauth=ActiveDirectoryAzureDeveloperCli":                                  "AzureDeveloperCLICredential",
	} {
		credential, err := mustParse(t, "Server=db1;User ID=client@tenant;"+settings).credential("servers")
		if got := fmt.Sprintf("%T %v", credential, err); !strings.Contains(got, want) || err != nil && credential != nil {
			t.Errorf("%s: %s", settings, got)
		}
	}
}
