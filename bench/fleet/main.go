// Command fleet measures the real daemon over a fleet of simulated servers, idle
// and when one job starts on all of them, and prints a Markdown table. It reads
// /proc, so it needs Linux. Run it from the repository: go run ./bench/fleet
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"time"
)

func main() {
	servers := flag.Int("servers", 200, "servers in the config")
	dead := flag.Int("dead", 10, "how many of them are dead: half stay mute, half hang up")
	idle := flag.Duration("idle", 150*time.Second, "how long to watch the idle daemon, before the job and after it")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, *servers, *dead, *idle); err != nil {
		fmt.Fprintln(os.Stderr, "fleet:", err)
		os.Exit(1)
	}
}

const (
	// timeLimit ends the runs on the dead servers.
	timeLimit = time.Minute
	// settling is left to the daemon to start, and to end its runs.
	settling = 3 * time.Second
)

func run(ctx context.Context, servers, dead int, idle time.Duration) (err error) {
	if dead < 0 || dead >= servers {
		return errors.New("-dead must be below -servers")
	}
	dir, err := os.MkdirTemp("", "fleet")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary, err := build(ctx, dir)
	if err != nil {
		return err
	}
	f, err := startFleet(servers-dead, dead)
	defer f.close()
	if err != nil {
		return err
	}
	due := time.Now().Add(settling + idle + time.Second).Truncate(time.Second)
	d, err := startDaemon(binary, dir, f.config(due))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.stop()) }()

	before, err := watch(ctx, d, f, due.Add(-idle-time.Second/10), idle)
	if err != nil {
		return err
	}
	after, err := watch(ctx, d, f, due.Add(timeLimit+settling), idle)
	if err != nil {
		return err
	}
	logins, statements, err := f.delays(due)
	if err != nil {
		return err
	}

	fmt.Printf("%d simulated servers, %d of them dead, on %d cores that also run the simulators.\n\n", servers, dead, runtime.NumCPU())
	fmt.Print("| measure | result | target |\n|---|---|---|\n")
	before.print("before the job")
	after.print("after it")
	fmt.Printf("| From the job's time to its login on a live server: median, worst | %s | 2 s |\n", spread(logins))
	fmt.Printf("| The same, to its first statement | %s | |\n", spread(statements))
	fmt.Printf("| The daemon's processor time for the whole job | %.1f s | |\n", (after.cpu - before.cpu).Seconds())
	fmt.Printf("| Peak memory | %.0f MB | 300 MB |\n", after.peakMB)
	return nil
}

// idling is what the daemon did in a stretch of time with nothing due.
type idling struct {
	usage
	percent           float64
	contacts, holding int
}

func watch(ctx context.Context, d *daemon, f *fleet, from time.Time, length time.Duration) (idling, error) {
	first, err := d.usageAt(ctx, from)
	if err != nil {
		return idling{}, err
	}
	contacts := f.contacts()
	last, err := d.usageAt(ctx, from.Add(length))
	return idling{last, 100 * float64(last.cpu-first.cpu) / float64(length), f.contacts() - contacts, f.connections()}, err
}

func (i idling) print(when string) {
	fmt.Printf("| Idle %s: share of a core | %.3f%% | 0.1%% |\n", when, i.percent)
	fmt.Printf("| Idle %s: resident memory | %.0f MB, of which %.0f are the binary | 64 MB |\n", when, i.residentMB, i.mappedMB)
	fmt.Printf("| Idle %s: logins and statements, connections held | %d, %d | 0, 0 |\n", when, i.contacts, i.holding)
}

func spread(delays []time.Duration) string {
	slices.Sort(delays)
	return fmt.Sprintf("%.2f s, %.2f s", delays[len(delays)/2].Seconds(), delays[len(delays)-1].Seconds())
}
