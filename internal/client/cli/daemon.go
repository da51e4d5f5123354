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

// tuneRuntime fits Go's runtime to a process that runs for long, and in bursts: a peer or a worker.
func tuneRuntime(ctx context.Context) {
	clock.RelaxTimers()
	boundGarbage()
	go returnIdleMemory(ctx)
}

// boundGarbage adjusts the garbage collector after each collection, unless GOGC is set. The heap may grow by about
// the same amount between two collections, whatever its size. Collecting a small heap whenever it doubles would waste
// time. A large heap is a long queue of jobs, nearly all of it live, so letting it double would waste memory.
func boundGarbage() {
	if os.Getenv("GOGC") != "" {
		return
	}
	const garbage, leastPercent, mostPercent = 24 << 20, 35, 400
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var afterCollection func(struct{})
	afterCollection = func(struct{}) {
		metrics.Read(live)
		debug.SetGCPercent(int(min(max(100*garbage/(live[0].Value.Uint64()+1), leastPercent), mostPercent)))
		runtime.AddCleanup(new(*byte), afterCollection, struct{}{})
	}
	afterCollection(struct{}{})
}

// returnIdleMemory gives memory back to the system while a peer or a worker is quiet. Left alone, the runtime would keep twice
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
