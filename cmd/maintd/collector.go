package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// headroom is how much garbage may gather between two collections. Go's default
// lets the heap double, and a large run's tables stay in it until they are done.
const headroom = 32 << 20

// paceCollector holds the garbage near headroom, though at no more than the
// live heap and no less than a quarter of it. It runs again after each collection.
func paceCollector() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(max(100*headroom/max(live[0].Value.Uint64(), headroom), 25)))
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}
