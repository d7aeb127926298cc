// Command broker measures maintd's broker beside two other queues on SQLite,
// and prints Markdown tables. README.md describes the method.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"time"
)

type bench struct {
	root    string
	rounds  int
	sending time.Duration
}

func main() {
	var b bench
	parent := flag.String("dir", "", "a directory on the disk to measure (default: the temporary one)")
	flag.IntVar(&b.rounds, "rounds", 3, "rounds of each measurement, of which the median is printed")
	flag.DurationVar(&b.sending, "sending", 700*time.Millisecond, "how long a round sends messages")
	flag.Parse()

	var err error
	b.root, err = os.MkdirTemp(*parent, "broker-bench")
	check(err)
	defer os.RemoveAll(b.root)

	fmt.Printf("%s, %s/%s, %d processors; one sync takes %s.\n", runtime.Version(), runtime.GOOS, runtime.GOARCH,
		runtime.NumCPU(), milliseconds(b.syncTime()))
	b.printRates()
	b.printLatencies()
	b.printBacklogs()
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1000) }

func (b *bench) printRates() {
	fmt.Print("\n| readers | maintd, messages/s | goqite | River | over the better peer | target |\n|--:|--:|--:|--:|--:|--:|\n")
	for _, row := range []struct {
		readers int
		target  float64
	}{{1, 1.5}, {8, 5}, {64, 10}} {
		rates := make([][]float64, len(contenders))
		for round := range b.rounds {
			for turn := range contenders {
				i := (round + turn) % len(contenders)
				rates[i] = append(rates[i], b.rate(contenders[i], row.readers))
			}
		}
		maintd, goqite, river := median(rates[0]), median(rates[1]), median(rates[2])
		fmt.Printf("| %d | %.0f | %.0f | %.0f | %.1fx | %gx |\n", row.readers, maintd, goqite, river, maintd/max(goqite, river), row.target)
	}
}

func (b *bench) printLatencies() {
	fmt.Print("\n| queue | send to handler, median | 95th percentile | queries in an idle second |\n|---|--:|--:|--:|\n")
	for _, c := range contenders {
		latencies, idleQueries := b.latencies(c)
		fmt.Printf("| %s | %s | %s | %d |\n", c.name, milliseconds(median(latencies)), milliseconds(percentile(latencies, 95)), idleQueries)
	}
}

func (b *bench) printBacklogs() {
	small, large := b.newBacklog(10_000), b.newBacklog(1_000_000)
	defer small.close()
	defer large.close()
	var smallRates, largeRates []float64
	for range b.rounds {
		smallRates = append(smallRates, small.rate(b.sending))
		largeRates = append(largeRates, large.rate(b.sending))
	}
	fmt.Printf("\n| maintd, messages/s with 10,000 waiting | with 1,000,000 | ratio | target |\n|--:|--:|--:|--:|\n| %.0f | %.0f | %.2f | 0.5 |\n",
		median(smallRates), median(largeRates), median(largeRates)/median(smallRates))
}
