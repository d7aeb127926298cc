package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

const stateConfig = `
state: state
servers: {prod: {dsn: '$DSN', max_readers: 1}}
jobs:
  stats: {task: update-stats}
  full: {task: backup, databases: Shop, options: {keep_chains: 1}}
`

func TestAStateThatFailsMidRunStartsAndDeletesNothingMore(t *testing.T) {
	for message, breakState := range map[string]func(*desk, *process) error{
		"free space": func(_ *desk, p *process) error {
			return unix.Prlimit(p.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: 1}, nil)
		},
		"deleted": func(d *desk, _ *process) error { return os.RemoveAll(filepath.Join(d.dir, "state")) },
	} {
		t.Run(message, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t, simtest.Shop(300, 200, 100), fast)
			d.write("maintd.yaml", stateConfig)
			d.start("run", "full").expect(0)
			backup := d.server.Files()[0]
			d.server.AddFault(estate.Fault{Hang: true, Times: 2})
			run := d.start("run", "stats", "full")
			hung := simtest.AwaitStarts(t, d.server, 3)
			if err := breakState(d, run); err != nil {
				t.Fatal(err)
			}
			if message != "deleted" {
				d.server.Kill(hung.SPID) // so that there is something to record
			}
			run.expect(1, message)
			if d.expectIdle(); len(simtest.Ended(d.server)) != 3 || !slices.Contains(d.server.Files(), backup) {
				t.Errorf("sent %+v, and left %+v", simtest.Ended(d.server), d.server.Files())
			}

			// Retention goes on with a state that is whole, and never with one made anew.
			d.start("run", "stats", "full").expect(0, "3 done")
			if kept := slices.Contains(d.server.Files(), backup); kept != (message == "deleted") {
				t.Errorf("left %+v", d.server.Files())
			}
		})
	}
}

func TestAStateOfANewerFormatOrReadOnlyStartsNothing(t *testing.T) {
	t.Parallel()
	d := newDesk(t, simtest.Shop(100), fast)
	d.write("maintd.yaml", stateConfig)
	d.start("pause").expect(0)
	if os.Geteuid() != 0 { // root writes anywhere
		d.start("pause", "--state", "read-only").expect(0)
		file := filepath.Join(d.dir, "read-only")
		if err := os.Chmod(file, 0o500); err != nil {
			t.Fatal(err)
		}
		d.start("run", "stats", "--state", "read-only/below").expect(1, "make it writable")
		_ = os.Chmod(file, 0o700) // so that it can be removed
	}
	content, err := os.ReadFile(filepath.Join(d.dir, "state", "maintd.db"))
	if err != nil {
		t.Fatal(err)
	}
	content[63] = 99 // the low byte of user_version
	d.write("state/maintd.db", string(content))
	for _, command := range [][]string{{"run", "stats"}, {"daemon"}, {"history"}} {
		d.start(command...).expect(1, "format 99")
	}
	if len(d.server.Events()) > 0 {
		t.Error("it logged in")
	}
}

func TestTheStateAndItsSocketArePrivate(t *testing.T) {
	t.Parallel()
	d := newDesk(t, faulty(simtest.Shop(100), hangs), simulator.Options{})
	d.write("maintd.yaml", stateConfig)
	dir := filepath.Join(d.dir, "state")
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	defer d.start("run", "stats").crash()
	simtest.AwaitStarts(t, d.server, 1)
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	if !slices.Contains(files, filepath.Join(dir, "maintd.sock")) {
		t.Errorf("no socket among %s", files)
	}
	for _, path := range append(files, dir) {
		if info, err := os.Stat(path); err != nil {
			t.Error(err)
		} else if info.Mode()&fs.ModePerm&0o077 != 0 {
			t.Errorf("%s is %s", path, info.Mode())
		}
	}
}
