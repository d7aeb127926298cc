package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
)

// maintd is the built binary, with a state directory.
type maintd struct{ binary, dir, state string }

func build(ctx context.Context, dir string) (maintd, error) {
	m := maintd{binary: filepath.Join(dir, "maintd.exe"), dir: dir}
	output, err := exec.CommandContext(ctx, "go", "build", "-o", m.binary, "github.com/maintd/maintd/cmd/maintd").CombinedOutput()
	if err != nil {
		return m, fmt.Errorf("build maintd: %w\n%s", err, output)
	}
	return m, nil
}

// fresh returns the binary with an empty state directory of its own.
func (m maintd) fresh() (_ maintd, err error) {
	m.state, err = os.MkdirTemp(m.dir, "state")
	return m, err
}

// ending is what a command came to.
type ending struct {
	output       []byte
	elapsed, cpu time.Duration
	// peakMB is the most resident memory, or 0 where there is no /proc.
	peakMB float64
	code   int
	err    error
}

// run waits for a command. Its progress lines are written, as to a log.
func (m maintd) run(ctx context.Context, args ...string) (e ending) {
	var output, progress bytes.Buffer
	cmd := exec.CommandContext(ctx, m.binary, append(args, "--state", m.state)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = m.dir, &output, &progress
	cmd.Env = append(os.Environ(), "MAINTD_PASSWORD="+simulator.Password)
	began := time.Now()
	if e.err = cmd.Start(); e.err != nil {
		return e
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case <-time.After(25 * time.Millisecond):
			e.peakMB = max(e.peakMB, peakMB(cmd.Process.Pid))
		case err := <-ended:
			state := cmd.ProcessState
			e.output, e.elapsed, e.cpu, e.code = output.Bytes(), time.Since(began), state.UserTime()+state.SystemTime(), state.ExitCode()
			if err != nil {
				e.err = fmt.Errorf("maintd %s: %w\n%s%s", args[:min(len(args), 2)], err, tail(progress.Bytes()), tail(e.output))
			}
			return e
		}
	}
}

func tail(text []byte) []byte { return text[max(len(text)-2000, 0):] }

// peakMB reads the kernel's high-water mark. The one that wait reports would
// include this process's memory, which the child had until its exec.
func peakMB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes float64
	_, _ = fmt.Sscan(line, &kilobytes)
	return kilobytes * 1024 / 1e6
}

// serve starts a simulator on loopback, which the caller closes.
func serve(e estate.Estate, options simulator.Options) (*simulator.Server, error) {
	options.Record = true
	server, err := simulator.New(e, options)
	if err != nil {
		return nil, err
	}
	return server, server.Listen("127.0.0.1:0")
}

// worked returns the maintenance statements' events of one sort: start or end.
func worked(server *simulator.Server, event string) (events []simulator.Event) {
	for _, e := range server.Events() {
		if e.Maintenance() && e.Event == event {
			events = append(events, e)
		}
	}
	return events
}
