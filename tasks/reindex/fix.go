package reindex

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
)

// fix is the intent of a step that rebuilds or reorganizes.
type fix struct {
	Table  catalog.Ref `json:"table"`
	Target target      `json:"target"`
	Action string      `json:"action"`
	Pages  int64       `json:"pages"`
	// MaxCores is 0 if it runs on one core only.
	MaxCores int `json:"max_cores,omitempty"`
	// Options are those that neither ONLINE nor MAXDOP covers.
	Options   []string      `json:"options,omitempty"`
	Wait      time.Duration `json:"wait,omitempty"`
	AfterWait string        `json:"after_wait,omitempty"`
	Resumable bool          `json:"resumable,omitempty"`
	// Resume is set when the rebuild was found paused.
	Resume bool `json:"resume,omitempty"`
	// Instead follows if there is no room to rebuild.
	Instead []tasks.Step `json:"instead,omitempty"`
	// Also lists the indexes that a heap's rebuild takes with it.
	Also []target `json:"also,omitempty"`
}

// costs guess each action's time per page against a plain scan's.
var costs = map[string]float64{reorganize: 8, rebuildOnline: 4, rebuildOffline: 2}

// parallelPages is the size below which more cores cost more than they save.
const parallelPages = 8192

func (f fix) step(reason string) tasks.Step {
	step := tasks.Step{
		Kind: f.Action, Target: f.Target.label(), Reason: reason, Pages: f.Pages, Cost: costs[f.Action],
		Stop: tasks.RollsBack, Intent: tasks.Encode(f),
	}
	if f.MaxCores > 0 && f.Pages >= parallelPages {
		step.Parallel = true
		step.MaxCores = f.MaxCores
	}
	if f.keepsProgress() {
		step.Stop = tasks.KeepsProgress
	}
	return step
}

// keepsProgress reports whether it commits as it goes, so that it can be stopped, and the log truncated.
func (f fix) keepsProgress() bool { return f.Action == reorganize || f.Resumable }

// describe names the target in full.
func (f fix) describe(db tasks.Database) string {
	return fmt.Sprintf("%s on %s.%s", f.Target.label(), sqlserver.Name(db.Name), f.Table.Name)
}

func resumableOption(on bool) string { return "RESUMABLE = " + onOff(on) }

// alter starts any statement on the target.
func (f fix) alter() string {
	if f.Target.Type == heap {
		return "ALTER TABLE " + f.Table.Name
	}
	return "ALTER INDEX " + sqlserver.Name(f.Target.Name) + " ON " + f.Table.Name
}

func (f fix) statement(cores int) string {
	var partition string
	if f.Target.Partition > 0 {
		partition = fmt.Sprint(" PARTITION = ", f.Target.Partition)
	}
	if f.Action == reorganize {
		return f.alter() + " REORGANIZE" + partition + with(f.Options...)
	}
	maxDOP := fmt.Sprint("MAXDOP = ", cores)
	online := "ONLINE = " + onOff(f.Action == rebuildOnline)
	var wait []string
	if f.Wait > 0 {
		wait = []string{fmt.Sprintf("WAIT_AT_LOW_PRIORITY (MAX_DURATION = %d MINUTES, ABORT_AFTER_WAIT = %s)",
			f.Wait/time.Minute, strings.ToUpper(f.AfterWait))}
		online += " (" + wait[0] + ")"
	}
	if f.Resume {
		return f.alter() + " RESUME" + with(append([]string{maxDOP}, wait...)...)
	}
	return f.alter() + " REBUILD" + partition + with(slices.Concat([]string{online}, f.Options, []string{maxDOP})...)
}

func with(options ...string) string {
	if len(options) == 0 {
		return ""
	}
	return " WITH (" + strings.Join(options, ", ") + ")"
}

func onOff(on bool) string {
	if on {
		return "ON"
	}
	return "OFF"
}
