package worker

import (
	"context"
	"syscall"
	"time"

	"forage/internal/clock"
)

const (
	briefDoubt, longDoubt = 100 * time.Millisecond, time.Second
	// heraldedDoubt follows a SIGCONT, which Slurm sends to all of a job before its SIGTERM.
	heraldedDoubt = 5 * time.Second
)

// doubtExit returns the worker's end, if that comes so soon after a task's exit that the exit was not
// the job's doing. A batch system, or a machine that shuts down, signals the two one after the other,
// and a task may catch that and exit with any code.
func (w *worker) doubtExit(code int, ran time.Duration) error {
	doubt := w.doubt(code, ran)
	if doubt == 0 {
		return nil
	}
	if clock.Sleep(w.working, doubt) {
		select {
		case <-w.continued:
			clock.Sleep(w.working, heraldedDoubt)
		default:
		}
	}
	return context.Cause(w.working)
}

// doubt holds up a success for only a small part of its run time.
func (w *worker) doubt(code int, ran time.Duration) time.Duration {
	switch terminated := code == exitSignal+int(syscall.SIGTERM); {
	case terminated && w.inBatchJob():
		return longDoubt
	case terminated:
		return briefDoubt
	case !w.inBatchJob():
		return 0
	case code == 0:
		return min(ran/20, longDoubt)
	}
	return min(max(ran/20, briefDoubt), longDoubt)
}
