package worker

import (
	"context"
	"os"
	"sync"
	"syscall"
	"time"

	"forage/internal/clock"
)

const (
	briefSignalWait, longSignalWait = 100 * time.Millisecond, time.Second
	// slurmSignalWait applies after a SIGCONT, which Slurm sends to all of a job's processes before its SIGTERM.
	slurmSignalWait = 5 * time.Second
)

// herald remembers the last SIGCONT of a batch job, for all the tasks that ran when it came.
type herald struct {
	signals chan os.Signal // nil outside a batch job
	// isCertain says that the batch system is Slurm, which never sends a SIGTERM without one.
	isCertain bool

	mu   sync.Mutex
	last time.Time
}

func (h *herald) cameAfter(start time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	select {
	case <-h.signals:
		h.last = time.Now()
	default:
	}
	return h.last.After(start)
}

// awaitSharedSignal waits briefly after a task's exit, to see whether the worker is told to exit too. If so, it
// returns that reason, since the task's exit was then not the job's doing. A batch system, or a machine that shuts
// down, signals the task and the worker one after the other, and the task may catch the signal and exit with any code.
func (w *worker) awaitSharedSignal(code int, ran time.Duration) error {
	wait := w.signalWait(code, ran)
	if wait == 0 {
		return nil
	}
	began := time.Now().Add(-ran)
	if clock.Sleep(w.working, wait) && w.herald.cameAfter(began) {
		clock.Sleep(w.working, slurmSignalWait)
	}
	return context.Cause(w.working)
}

// signalWait says how long awaitSharedSignal waits. A success is delayed by only a small part of its run time.
func (w *worker) signalWait(code int, ran time.Duration) time.Duration {
	switch terminated := code == exitSignal+int(syscall.SIGTERM); {
	case terminated && w.inBatchJob():
		return longSignalWait
	case terminated:
		return briefSignalWait
	case !w.inBatchJob():
		return 0
	case code == 0 && w.herald.isCertain: // the SIGCONT is here by now, and only has to be noticed
		return min(ran/20, briefSignalWait)
	case code == 0:
		return min(ran/20, longSignalWait)
	}
	return min(max(ran/20, briefSignalWait), longSignalWait)
}
