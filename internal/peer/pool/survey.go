package pool

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"forage/internal/clock"
	"forage/job"
	"forage/lrms"
)

const (
	// quietFactor stretches the interval while the site has nothing in the batch system.
	quietFactor = 3
	// pilotStartPatience is how long a pilot may run without connecting. It covers a node's prolog.
	pilotStartPatience = 5 * time.Minute
)

// watchBatch is the goroutine that asks the batch system: one status query and one for capacity in
// each interval, however many workers there are.
func (p *Pool) watchBatch() {
	interval := p.opts.Batch.Interval
	for {
		// In this order, the nodes of a pilot that is seen to run are never counted as idle.
		busy := p.surveyPilots()
		p.surveyCapacity()
		if !clock.Sleep(p.ctx, interval) {
			return
		}
		if !busy {
			select {
			case <-p.ctx.Done():
				return
			case <-p.batch.survey:
			case <-time.After((quietFactor - 1) * interval):
			}
		}
	}
}

func (p *Pool) surveyCapacity() {
	ctx, cancel := context.WithTimeout(p.ctx, driverPatience)
	defer cancel()
	kinds, err := p.opts.Batch.Driver.Capacity(ctx)
	if p.ctx.Err() != nil {
		return
	} else if err != nil {
		p.opts.Log.Warn("cannot tell which nodes are idle", "error", err)
		kinds = nil
	}
	p.opts.Batch.Capacity(kinds)
}

// surveyPilots reports whether the site has anything in the batch system.
func (p *Pool) surveyPilots() (busy bool) {
	ctx, cancel := context.WithTimeout(p.ctx, driverPatience)
	defer cancel()
	began := time.Now()
	list, err := p.opts.Batch.Driver.List(ctx)
	if p.ctx.Err() != nil {
		return false
	} else if err != nil {
		p.opts.Log.Warn("cannot tell which workers the batch system has", "error", err)
	}
	listed := make(map[string]*lrms.Worker, len(list))
	for i := range list {
		listed[list[i].Tag] = &list[i]
		p.opts.Batch.Sighted(&list[i])
	}
	p.mu.Lock()
	for _, w := range p.workers {
		if w.origin != piloted {
			continue
		}
		busy = true
		// A query that began before the submit returned proves nothing.
		if !w.pilot.sent.IsZero() && w.pilot.sent.Before(began) {
			p.judge(w, listed[w.id], err == nil)
		}
		delete(listed, w.id)
	}
	p.mu.Unlock()
	if err == nil {
		p.removeStrays(ctx, listed)
	}
	p.batch.work.Wake()
	return busy || len(p.batch.strays) > 0
}

// judge ends a pilot whose batch job has ended, or that has been in one state for too long. The entry is nil if the
// batch system did not list the pilot, or did not answer at all. The caller must hold mu.
func (p *Pool) judge(w *worker, entry *lrms.Worker, answered bool) {
	pilot := w.pilot
	if entry != nil {
		pilot.submitError = ""
		if entry.State == lrms.Running && pilot.running.IsZero() {
			pilot.running = time.Now()
		}
	}
	switch {
	case entry != nil && entry.State == lrms.Ended:
		cause, reason := describeEnd(entry)
		p.endPilot(w, w.blame(cause), reason, 0)
	case w.link != nil:
	case pilot.submitError != "" && !w.cameUp:
		// If the pilot turns up later, it is cancelled, and refused if it connects.
		var refusal lrms.Refusal
		if answered && !pilot.unanswered { // the batch system is up, so the fault lay in the request
			refusal = lrms.RefusedRequest
		}
		p.endUnsubmitted(w, pilot.submitError, refusal)
	case entry == nil && answered:
		p.endPilot(w, w.blame(job.CauseEvicted), "the batch system no longer has the worker", 0)
	case w.cameUp && time.Since(w.changed) > p.opts.LostAfter:
		p.endPilot(w, job.CauseSite, "the worker has been out of reach for "+job.FormatDuration(p.opts.LostAfter), 0)
	case !w.cameUp && !pilot.running.IsZero() && time.Since(pilot.running) > pilotStartPatience:
		p.endPilot(w, job.CauseSite, fmt.Sprintf("the worker started but never connected to its peer at %s",
			p.opts.Endpoint.Address), 0)
	}
}

// blame counts any end of a pilot that never connected as the site's failure. A pilot that dies without a trace looks
// evicted, and would otherwise be replaced without a pause. A pilot from before a restart keeps its cause, since it
// may have connected to the earlier peer.
func (w *worker) blame(cause job.Cause) job.Cause {
	if restored := w.pilot.ID == ""; w.cameUp || restored {
		return cause
	}
	return job.CauseSite
}

// describeEnd counts even a clean exit as a failure, since a worker that leaves in good order says so first.
func describeEnd(entry *lrms.Worker) (job.Cause, string) {
	reason := cmp.Or(entry.Reason, "the worker has ended")
	if entry.ID != "" {
		reason += " (batch job " + entry.ID + ")"
	}
	if entry.Output != "" {
		reason += ": " + entry.Output
	}
	if entry.Cause == lrms.Evicted {
		return job.CauseEvicted, reason
	}
	return job.CauseSite, reason
}

// removeStrays cancels the batch jobs that match no worker. Each first gets one interval to end by itself, as the job
// of a worker that has just left will do.
func (p *Pool) removeStrays(ctx context.Context, listed map[string]*lrms.Worker) {
	strays := p.batch.strays
	maps.DeleteFunc(strays, func(tag string, _ struct{}) bool { return listed[tag] == nil })
	for tag, entry := range listed {
		if _, seen := strays[tag]; !seen && entry.State != lrms.Ended {
			strays[tag] = struct{}{}
		} else if err := p.opts.Batch.Driver.Cancel(ctx, tag); err != nil && ctx.Err() == nil {
			p.opts.Log.Warn("cannot cancel a batch job; will try again", "worker", tag, "error", err)
		}
	}
}
