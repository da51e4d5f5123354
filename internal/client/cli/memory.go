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

// boundGarbage adjusts the garbage collector after each collection, unless GOGC is set. A small heap may double
// between collections, as usual, but a large one grows by less. A large heap is a long queue of jobs, nearly all of
// it live, so doubling it would waste memory.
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

// returnIdleMemory gives memory back to the system while the peer is quiet. Left alone, the runtime would keep twice
// the live heap, and after a burst of work it needs many minutes to come down even to that.
func returnIdleMemory(ctx context.Context) {
	const period, quietBytes, smallHeap = 20 * time.Second, 8 << 20, 64 << 20
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/scan/total:bytes"}}
	for before := uint64(0); clock.Sleep(ctx, period); before = samples[0].Value.Uint64() {
		// A large heap is left alone, because collecting it this often would cost more than it frees.
		metrics.Read(samples)
		if samples[0].Value.Uint64()-before < quietBytes && samples[1].Value.Uint64() < smallHeap {
			debug.FreeOSMemory()
		}
	}
}
