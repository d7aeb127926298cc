package main

import (
	"strings"
	"testing"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

const urlConfig = `
servers:
  prod: {dsn: '$DSN'}
jobs:
  full:
    task: backup
    databases: Shop
    options: {url: 'https://a.example/c', credential: other, verify: true}
    overrides:
      - {databases: Shop, options: {credential: key}}
`

func TestRestoreScriptConsultsTheStateAndTheConfig(t *testing.T) {
	t.Parallel()
	e := simtest.Shop(10)
	e.Server.Credentials = []string{"key"}
	d := newDesk(t, e, fast)
	d.write("maintd.yaml", urlConfig)
	d.start("run", "full").expect(0)
	good := d.server.Files()[0].Path
	d.server.AddFault(estate.Fault{Match: "VERIFYONLY", Error: 3189, Times: 1})
	d.start("run", "full").expect(1)

	d.start("restore-script", "Shop").expect(0, good, "CREDENTIAL = N'key'")
	d.start("restore-script", "Shop", "--as", "Copy").expect(1, "it failed verification")
	stateless := d.start("restore-script", "Shop", "--state", "unused").expect(0, "CREDENTIAL = N'key'")
	if strings.Contains(stateless.text(), "cannot be read") {
		t.Errorf("a state directory that was never used is complained of:\n%s", stateless.text())
	}
}
