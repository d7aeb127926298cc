package main

import (
	"cmp"
	"log"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

func nothing() {}

func median[T cmp.Ordered](values []T) T { return percentile(values, 50) }

func percentile[T cmp.Ordered](values []T, percent int) T {
	return slices.Sorted(slices.Values(values))[len(values)*percent/100]
}

func (b *bench) newDir() string {
	dir, err := os.MkdirTemp(b.root, "")
	check(err)
	return dir
}

// sendFor sends from several goroutines for a while, and returns how many went.
func sendFor(q queue, senders int, duration time.Duration) int64 {
	var sent atomic.Int64
	var all sync.WaitGroup
	start := time.Now()
	for range senders {
		all.Go(func() {
			for time.Since(start) < duration {
				q.send()
				sent.Add(1)
			}
		})
	}
	all.Wait()
	return sent.Load()
}

// rate returns messages a second, from the first send until the last message
// is acknowledged, with as many senders as readers.
func (b *bench) rate(c contender, readers int) float64 {
	var acknowledged atomic.Int64
	q := c.start(b.newDir(), readers, events{started: nothing, acknowledged: func() { acknowledged.Add(1) }})
	defer q.close()
	start := time.Now()
	sent := sendFor(q, readers, b.sending)
	for acknowledged.Load() < sent {
		time.Sleep(time.Millisecond)
	}
	return float64(sent) / time.Since(start).Seconds()
}

// latencies returns the times from calling send to the start of the handler, on
// a queue with nothing else to do, and then its queries in one idle second.
func (b *bench) latencies(c contender) (latencies []time.Duration, idleQueries int64) {
	defer traceQueries()()
	queries.Store(0)
	started := make(chan time.Time, 1)
	q := c.start(b.newDir(), 1, events{started: func() { started <- time.Now() }, acknowledged: nothing})
	defer q.close()
	for range 200 {
		time.Sleep(5 * time.Millisecond)
		start := time.Now()
		q.send()
		latencies = append(latencies, (<-started).Sub(start))
	}
	time.Sleep(time.Second) // for the last acknowledgement
	if queries.Swap(0) == 0 {
		log.Panicf("none of %s's queries was traced", c.name)
	}
	time.Sleep(time.Second)
	return latencies, queries.Load()
}

// backlog is a maintd queue that always has the same number of messages waiting.
type backlog struct {
	queue *maintdQueue
	slots chan struct{} // one for each message that may be sent
}

const backlogReaders = 8

func (b *bench) newBacklog(waiting int) *backlog {
	l := &backlog{slots: make(chan struct{}, 1<<20)}
	l.queue = startMaintd(b.newDir(), backlogReaders, events{started: nothing, acknowledged: func() { l.slots <- struct{}{} }})
	l.queue.fill(waiting)
	return l
}

// send replaces a message that has been acknowledged.
func (l *backlog) send() {
	<-l.slots
	l.queue.send()
}

func (l *backlog) close() { l.queue.close() }

func (l *backlog) rate(duration time.Duration) float64 {
	start := time.Now()
	check(l.queue.broker.Enable("bench"))
	rate := float64(sendFor(l, 2*backlogReaders, duration)) / time.Since(start).Seconds()
	check(l.queue.broker.Disable("bench", "resting"))
	for len(l.slots) > 0 {
		l.send()
	}
	return rate
}

// syncTime is what the disk takes to make one page durable.
func (b *bench) syncTime() time.Duration {
	f, err := os.CreateTemp(b.root, "")
	check(err)
	defer f.Close()
	var times []time.Duration
	for range 200 {
		start := time.Now()
		_, err := f.WriteAt(make([]byte, 4096), 0)
		check(cmp.Or(err, f.Sync()))
		times = append(times, time.Since(start))
	}
	return median(times)
}
