package updatestats

import (
	"testing"

	"github.com/maintd/maintd/config/configtest"
	"github.com/maintd/maintd/dispatcher/attempt/tasktest"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/tasks"
)

func TestOnlyADatabaseThatNeedsNothingIsPassedOver(t *testing.T) {
	for db, fails := range map[tasks.Database]bool{
		{State: "offline"}:                  false,
		{State: "restoring"}:                false,
		{State: "online", ReadOnly: true}:   false,
		{State: "online", SingleUser: true}: true,
		{State: "recovering"}:               true,
		{State: "emergency"}:                true,
		{State: "suspect"}:                  true,
	} {
		plan, err := configtest.Task(t, Definition, "").Plan(t.Context(), tasks.Input{Database: db})
		if err != nil || len(plan.Skips) != 1 || plan.Skips[0].Fails != fails {
			t.Errorf("%+v: %+v, %v", db, plan.Skips, err)
		}
	}
}

func TestAVanishedPartitionDoesNotExcuseTheOthers(t *testing.T) {
	e := simtest.Shop(10)
	e.Faults = []estate.Fault{{Match: "UPDATE STATISTICS", Error: 9109}}
	tasktest.Simulate(t, e, func(t *testing.T, d *tasktest.Driver, _ *simulator.Server) {
		if d.Run(configtest.Task(t, Definition, "")).Err == nil {
			t.Error("the run succeeded")
		}
	})
}
