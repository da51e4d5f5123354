package pool

import (
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"forage/internal/task/proc"
	"forage/internal/task/workerwire"
)

// quotas bounds the connections that workers make for their tasks, which would otherwise take the descriptors that the store
// and the network need. Each kind has a bound of its own, so that inputs which wait for a home never hold up results.
type quotas struct {
	openFiles                          int
	gets, puts, calls, mounts, streams chan struct{}
	complaints                         rate.Sometimes
}

// newQuotas gives the tasks at most about half of the peer's descriptors. A connection for a file takes up to three.
func newQuotas(openFiles int) *quotas {
	quota := func(share int) chan struct{} { return make(chan struct{}, max(openFiles/share, 1)) }
	return &quotas{
		openFiles: openFiles, gets: quota(32), puts: quota(32), calls: quota(8), mounts: quota(8), streams: quota(8),
		complaints: rate.Sometimes{Interval: 10 * time.Minute},
	}
}

// pass calls serve unless there are too many connections like this one. The caller then hangs up with no reply, which makes a
// worker of any version try again.
func (q *quotas) pass(quota chan struct{}, log *slog.Logger, serve func()) {
	select {
	case quota <- struct{}{}:
		defer func() { <-quota }()
		serve()
	default:
		q.complaints.Do(func() {
			log.Warn("tasks wait because the peer has too few descriptors; "+proc.RaiseOpenFiles, "open_files", q.openFiles)
		})
	}
}

// warnIfCramped tells the admin of a worker that cannot hold a task for each of its cores. A pilot has only one task.
func (p *Pool) warnIfCramped(w *worker, self *workerwire.Self) {
	cores, whose := p.opts.LocalCores, "for the peer, "
	if self.Machine != nil {
		cores, whose = self.Machine.Size.Cores, "for that worker, "
	}
	if w.origin != piloted && self.MaxTasks > 0 && self.MaxTasks < cores {
		p.opts.Log.Warn("a worker has descriptors for fewer tasks than it has cores; "+whose+proc.RaiseOpenFiles,
			"worker", w.id, "max_tasks", self.MaxTasks, "cores", cores)
	}
}
