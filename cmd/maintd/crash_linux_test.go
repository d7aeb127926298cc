package main

import (
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/maintd/maintd/simulator/simtest"
)

// This gives a maintd made of the test binary a bug, which SIGUSR1 sets off, and lets it dump core.
func init() {
	bug := os.Getenv("TEST_BUG")
	if bug == "" {
		return
	}
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_CORE, &limit)
	limit.Cur = min(limit.Max, 1<<20)
	_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &limit)
	setOff := make(chan os.Signal, 1)
	signal.Notify(setOff, syscall.SIGUSR1)
	go func() {
		<-setOff
		if bug == "fatal error" {
			new(sync.Mutex).Unlock()
		}
		panic("a bug")
	}()
}

func TestACrashIsNoWrongConfigAndDumpsNoCore(t *testing.T) {
	for _, bug := range []string{"panic", "fatal error"} {
		t.Run(bug, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t, simtest.Shop(), fast).withEnv("TEST_BUG=" + bug)
			d.write("maintd.yaml", daemonConfig)
			daemon := d.start("daemon")
			d.logged("config in force", 1)
			status := daemon.signal(syscall.SIGUSR1).expect(-1, bug+": ").ProcessState.Sys().(syscall.WaitStatus)
			if status.Signal() != syscall.SIGABRT || status.CoreDump() {
				t.Errorf("the daemon ended with %s", daemon.ProcessState)
			}

			d.write("maintd.yaml", daemonConfig+"jobs: wrong")
			d.start("daemon").expect(2, "maintd.yaml:6")
		})
	}
}

// The config is a pipe, so that the signal comes while the daemon reads it.
func TestSIGHUPDoesNotEndADaemonThatIsStarting(t *testing.T) {
	t.Parallel()
	d := newDesk(t, simtest.Shop(), fast)
	path := d.dir + "/maintd.yaml"
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	daemon := d.start("daemon")
	pipe, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	os.Remove(path)
	daemon.signal(syscall.SIGHUP)
	_, _ = pipe.WriteString(strings.ReplaceAll(daemonConfig, "$DSN", d.server.DSN())) // the log shows what came of it
	pipe.Close()
	d.logged("config refused", 1) // the reload finds no file
	daemon.signal(syscall.SIGTERM).expect(0)
}
