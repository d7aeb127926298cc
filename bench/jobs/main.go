// Command jobs measures the maintd binary against simulated servers, and prints
// Markdown for docs/performance.md. Run it inside the repository.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"
)

var allSections = []string{"cases", "seeds", "scale", "commands"}

type options struct {
	sections []string
	// size scales the estates and histories of scale and commands.
	size    float64
	seed    uint64
	estates int
}

func (o options) wants(section string) bool { return slices.Contains(o.sections, section) }

func main() {
	log.SetFlags(log.Ltime)
	var o options
	sections := flag.String("sections", strings.Join(allSections, ","), "what to measure")
	flag.Float64Var(&o.size, "size", 1, "share of the full size for scale and commands, for a quick look")
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e6), "the first seed, to repeat a measurement")
	flag.IntVar(&o.estates, "estates", 10, "how many estates to generate for seeds")
	flag.Parse()
	if o.size < 0.01 || o.estates < 1 {
		log.Fatal("-size must be at least 0.01, and -estates at least 1")
	}
	o.sections = strings.Split(*sections, ",")
	for _, section := range o.sections {
		if !slices.Contains(allSections, section) {
			log.Fatalf("there is no section %q; choose from %s", section, strings.Join(allSections, ", "))
		}
	}
	// The simulators share the processors with what is measured.
	debug.SetGCPercent(400)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := measure(ctx, o)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func measure(ctx context.Context, o options) error {
	began := time.Now()
	dir, err := os.MkdirTemp("", "jobs")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	m, err := build(ctx, dir)
	if err != nil {
		return err
	}
	// A section that fails does not cost the others.
	err = schedules(ctx, m, o)
	if o.wants("scale") && ctx.Err() == nil {
		err = errors.Join(err, scale(ctx, m, o.size))
	}
	if o.wants("commands") && ctx.Err() == nil {
		err = errors.Join(err, commands(ctx, m, o.size))
	}
	fmt.Printf("Measured in %s on %d processors, %s/%s, %s.\n",
		time.Since(began).Round(time.Second), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
	return err
}

// schedules measures the sections that go by simulated time, side by side.
func schedules(ctx context.Context, m maintd, o options) (err error) {
	var contests []contest
	var trials, draws []*trial
	if o.wants("cases") {
		if contests, trials, err = newContests(m); err != nil {
			return err
		}
	}
	if o.wants("seeds") {
		draws = newDraws(m, o.seed, o.estates)
	}
	if err := runAll(ctx, append(trials, draws...)); err != nil {
		return err
	}
	if o.wants("cases") {
		printContests(contests)
	}
	if o.wants("seeds") {
		printDraws(draws)
	}
	return nil
}
