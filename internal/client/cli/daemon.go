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

// boundGarbage adjusts the garbage collector after each collection, unless GOGC is set. A small heap may double between
// collections, as usual, and grow by more while they follow each other closely. A large heap is a long queue of jobs, nearly
// all of it live, so it grows by less.
func boundGarbage() {
	if os.Getenv("GOGC") != "" {
		return
	}
	const garbage, leastPercent, usualPercent, busyPercent = 24 << 20, 15, 100, 400
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var afterCollection func(last time.Time)
	afterCollection = func(last time.Time) {
		mostPercent := uint64(usualPercent)
		if time.Since(last) < time.Second {
			mostPercent = busyPercent
		}
		metrics.Read(live)
		debug.SetGCPercent(int(min(max(100*garbage/(live[0].Value.Uint64()+1), leastPercent), mostPercent)))
		runtime.AddCleanup(new(*byte), afterCollection, time.Now())
	}
	afterCollection(time.Time{})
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
