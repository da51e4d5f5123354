package cli

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"forage/internal/clock"
)

// boundGarbage lets a small heap double between collections, as usual, and a large one grow by less.
// A long queue is nearly all live, so doubling it would only hold memory for nothing.
func boundGarbage() {
	if os.Getenv("GOGC") != "" {
		return
	}
	const garbage, leastPercent = 32 << 20, 35
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var afterCollection func(struct{})
	afterCollection = func(struct{}) {
		metrics.Read(live)
		debug.SetGCPercent(int(min(max(100*garbage/(live[0].Value.Uint64()+1), leastPercent), 100)))
		runtime.AddCleanup(new(*byte), afterCollection, struct{}{})
	}
	afterCollection(struct{}{})
}

// returnIdleMemory gives the system back what a quiet peer no longer uses. The runtime would keep twice
// the live heap, and after a burst of work needs many minutes to come down to that.
func returnIdleMemory(ctx context.Context) {
	const period, quietBytes, smallHeap = 20 * time.Second, 8 << 20, 64 << 20
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/scan/total:bytes"}}
	for before := uint64(0); clock.Sleep(ctx, period); before = samples[0].Value.Uint64() {
		// Going through a long queue so often would cost more than it gives.
		if metrics.Read(samples); samples[0].Value.Uint64()-before < quietBytes && samples[1].Value.Uint64() < smallHeap {
			debug.FreeOSMemory()
		}
	}
}
