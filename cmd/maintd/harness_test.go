package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

// TestMain lets the test binary be maintd, so that commands run as real processes.
func TestMain(m *testing.M) {
	if os.Getenv("BE_MAINTD") != "" {
		main()
	}
	os.Exit(m.Run())
}

// desk is a user's working directory and default state directory, and a server to talk to.
type desk struct {
	*testing.T
	// program is another maintd to run, in place of this one.
	program string
	dir     string
	env     []string
	server  *simulator.Server
}

func newDesk(t *testing.T, e estate.Estate, options simulator.Options) *desk {
	t.Helper()
	dir, err := os.MkdirTemp("", "desk") // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return &desk{T: t, dir: dir, server: simtest.Listen(t, e, options),
		env: []string{"BE_MAINTD=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1", "HOME=" + dir, "XDG_STATE_HOME=" + dir, "LocalAppData=" + dir}}
}

// fast makes statements take next to no time.
var fast = simulator.Options{Speed: 1e5}

// write puts a file on the desk. $DSN in it stands for the server's.
func (d *desk) write(name, text string) {
	d.Helper()
	if err := os.WriteFile(filepath.Join(d.dir, name), []byte(strings.ReplaceAll(text, "$DSN", d.server.DSN())), 0o600); err != nil {
		d.Fatal(err)
	}
}

// process is a command. Its output may be read once it has ended.
type process struct {
	*exec.Cmd
	t        *testing.T
	out, err bytes.Buffer
}

// start runs maintd in the background. $DSN in an argument stands for the server's.
func (d *desk) start(args ...string) *process {
	d.Helper()
	args = slices.Clone(args)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "$DSN", d.server.DSN())
	}
	self, err := os.Executable()
	p := &process{Cmd: exec.CommandContext(d.Context(), cmp.Or(d.program, self), args...), t: d.T}
	p.Dir, p.Env, p.Stdout, p.Stderr = d.dir, append(os.Environ(), d.env...), &p.out, &p.err
	if err == nil {
		err = p.Start()
	}
	if err != nil {
		d.Fatal(err)
	}
	return p
}

func (p *process) text() string { return p.out.String() + p.err.String() }

// expect waits for the process, and checks its exit code and that it said each of the texts.
func (p *process) expect(code int, texts ...string) *process {
	p.t.Helper()
	_ = p.Wait() // the exit code says it
	if got := p.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("maintd %s: exit code %d, want %d\n%s", p.Args[1:], got, code, p.text())
	}
	for _, text := range texts {
		if !strings.Contains(p.text(), text) {
			p.t.Errorf("maintd %s does not say %q:\n%s", p.Args[1:], text, p.text())
		}
	}
	if strings.Contains(p.text(), simulator.Password) {
		p.t.Errorf("maintd %s shows the password:\n%s", p.Args[1:], p.text())
	}
	return p
}

// crash is kill -9.
func (p *process) crash() {
	_ = p.Process.Kill() // it may have ended already
	_ = p.Wait()
}

// ask runs a command with --json, and decodes what it prints.
func ask[Result any](d *desk, code int, args ...string) (result Result) {
	d.Helper()
	p := d.start(append(args, "--json")...).expect(code)
	if err := json.Unmarshal(p.out.Bytes(), &result); err != nil {
		d.Fatalf("%v in %s", err, p.text())
	}
	return result
}

// until waits for something that no event announces.
func (d *desk) until(what string, holds func() bool) {
	d.Helper()
	for giveUp := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			d.Fatal("gave up waiting until " + what)
		}
	}
}

// expectIdle checks that no statement runs, and waits for maintd's sessions to have logged out.
func (d *desk) expectIdle() {
	d.Helper()
	for _, s := range d.server.Sessions() {
		if s.Program == "maintd" && s.Statement != "" {
			d.Errorf("still running: %+v", s)
		}
	}
	d.until("maintd has logged out", func() bool {
		return !slices.ContainsFunc(d.server.Sessions(), func(s simulator.Session) bool { return s.Program == "maintd" })
	})
}

// updateStats is the main job without a config.
func updateStats(more ...string) []string {
	return append([]string{"run", "--dsn", "$DSN", "--task", "update-stats", "--set", "sample=full"}, more...)
}

func faulty(e estate.Estate, faults ...estate.Fault) estate.Estate {
	e.Faults = faults
	return e
}
