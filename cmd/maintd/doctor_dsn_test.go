package main

import (
	"strings"
	"testing"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/simtest"
)

func TestAConnectionStringServesInitAndThenItsConfig(t *testing.T) {
	t.Parallel()
	d := newDesk(t, simtest.Shop(2000), fast)
	pasted := "Data Source=tcp:" + strings.Replace(d.server.Address(), ":", ",", 1) + ";User ID=maintd;Password='" + simulator.Password +
		`';Pooling=False;Encrypt=Mandatory;Trust Server Certificate=True;Application Name="Management Studio";Command Timeout=0`
	d.start("init", "--dsn", pasted).expect(0, "MAINTD_PASSWORD")
	d.env = append(d.env, "MAINTD_PASSWORD="+simulator.Password)
	d.start("doctor").expect(0, "0 problems")
}
