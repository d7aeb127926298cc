package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

func build(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "maintd")
	cmd := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/maintd/maintd/cmd/maintd")
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return binary, cmd.Run()
}

// daemon is a running `maintd daemon`.
type daemon struct{ cmd *exec.Cmd }

func startDaemon(binary, dir, config string) (*daemon, error) {
	if err := os.WriteFile(filepath.Join(dir, "maintd.yaml"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	cmd := exec.Command(binary, "daemon")
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	return &daemon{cmd}, cmd.Start()
}

func (d *daemon) stop() error {
	return errors.Join(d.cmd.Process.Signal(syscall.SIGTERM), d.cmd.Wait())
}

type usage struct {
	cpu                time.Duration
	residentMB, peakMB float64
	// mappedMB is the part of residentMB that is the binary's own pages.
	mappedMB float64
}

// usageAt waits for a time, and reads what the process has used.
func (d *daemon) usageAt(ctx context.Context, at time.Time) (u usage, err error) {
	select {
	case <-ctx.Done():
		return u, ctx.Err()
	case <-time.After(time.Until(at)):
	}
	proc := fmt.Sprint("/proc/", d.cmd.Process.Pid)
	// The threads' own figures are in nanoseconds, where the process's are in hundredths of a second.
	threads, _ := filepath.Glob(proc + "/task/*/schedstat")
	for _, thread := range threads {
		var cpu int64
		err = errors.Join(err, scan(thread, "", &cpu))
		u.cpu += time.Duration(cpu)
	}
	var resident, peak, mapped int64
	err = errors.Join(err, scan(proc+"/status", "VmRSS:", &resident), scan(proc+"/status", "VmHWM:", &peak), scan(proc+"/status", "RssFile:", &mapped))
	u.residentMB, u.peakMB, u.mappedMB = float64(resident)/1024, float64(peak)/1024, float64(mapped)/1024
	return u, err
}

// scan reads the number that follows a label in a file.
func scan(path, label string, number *int64) error {
	text, err := os.ReadFile(path)
	if err == nil {
		_, rest, _ := strings.Cut(string(text), label)
		_, err = fmt.Sscan(rest, number)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", path, label, err)
	}
	return nil
}
