package pool

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"forage/internal/clock"
	"forage/job"
	"forage/lrms"
)

const (
	// driverPatience only backs up the time-outs of a driver's own commands.
	driverPatience = 5 * time.Minute
	// startPatience is how long a new worker may take to connect.
	startPatience = time.Minute
	// The driver is polled only while a worker is down, and less often the longer that lasts.
	firstLook, slowestLook = 10 * time.Millisecond, time.Second
	// If standing workers keep ending within steadyAfter, the pause before each replacement grows.
	steadyAfter               = 10 * time.Second
	firstBackoff, lastBackoff = 100 * time.Millisecond, 30 * time.Second
)

// supervise is the only goroutine that calls the local driver.
func (p *Pool) supervise() {
	var submitted time.Time
	var restartPause time.Duration // the least time between the last submit and the next
	restarts := clock.Backoff{First: firstBackoff, Max: lastBackoff}
	polls := clock.Backoff{First: firstLook, Max: slowestLook}
	for {
		err := p.survey()
		if err != nil && p.ctx.Err() == nil {
			p.opts.Log.Warn("cannot tell which workers live", "error", err)
		}
		up, down := p.count()
		wanted := p.opts.KeepLocal && up+down == 0
		if since := time.Since(submitted); wanted && err == nil && since >= restartPause && p.ctx.Err() == nil {
			if since > restartPause+steadyAfter {
				restarts.Reset()
			}
			submitted, restartPause = time.Now(), restarts.Next()
			polls.Reset()
			p.startStanding()
		}
		var again <-chan time.Time
		if err != nil || down > 0 || wanted {
			again = time.After(polls.Next())
		}
		select {
		case <-p.ctx.Done():
			return
		case <-p.superviseNow:
			polls.Reset()
		case <-again:
		}
	}
}

// count counts the standing workers with and without a link.
func (p *Pool) count() (up, down int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.workers {
		if w.origin == standing && w.link != nil {
			up++
		} else if w.origin == standing {
			down++
		}
	}
	return up, down
}

func (p *Pool) startStanding() {
	id := "w-" + string(job.NewID())
	p.mu.Lock()
	w := p.worker(id)
	w.submitted = time.Now()
	p.mu.Unlock()
	setup := p.setup(id)
	setup.Socket, setup.StateDir, setup.Scratch = p.opts.socket(), filepath.Join(p.opts.Dir, id), p.opts.Scratch
	if err := p.submit(p.opts.Driver, setup, lrms.Request{Command: p.opts.Command}); err != nil {
		p.cleanUpAfter(w, err.Error())
	}
}

// survey adopts the workers that the driver knows, and cleans up after those that have ended.
func (p *Pool) survey() error {
	ctx, cancel := context.WithTimeout(p.ctx, driverPatience)
	defer cancel()
	list, err := p.opts.Driver.List(ctx)
	if err != nil {
		return err
	}
	listed := make(map[string]lrms.Worker, len(list))
	dead := map[*worker]string{}
	p.mu.Lock()
	for _, entry := range list {
		listed[entry.Tag] = entry
		p.worker(entry.Tag)
	}
	for id, w := range p.workers {
		switch entry, found := listed[id]; {
		case w.origin != standing:
		case w.link != nil: // its last reports come first
		case !found || entry.State == lrms.Ended:
			dead[w] = cmp.Or(entry.Reason, "the worker no longer exists")
		case entry.State == lrms.Running && !w.cameUp && !w.submitted.IsZero() && time.Since(w.submitted) > startPatience:
			dead[w] = "the worker started but never connected to its peer"
		case p.opts.LostAfter > 0 && (w.cameUp || w.submitted.IsZero()) && time.Since(w.changed) > p.opts.LostAfter:
			dead[w] = "the worker has not answered for " + job.FormatDuration(p.opts.LostAfter)
		}
	}
	p.mu.Unlock()
	for w, reason := range dead {
		p.cleanUpAfter(w, reason)
	}
	return nil
}

// cleanUpAfter removes what remains of a standing worker, and then reports it gone. After a failure, the next survey
// tries again.
func (p *Pool) cleanUpAfter(w *worker, reason string) {
	ctx, cancel := context.WithTimeout(p.ctx, driverPatience)
	defer cancel()
	if err := p.opts.Driver.Cancel(ctx, w.id); err != nil {
		p.opts.Log.Warn("cannot clean up after a worker", "worker", w.id, "error", err)
		return
	}
	p.mu.Lock()
	cause := job.CauseSite
	if w.outdated && w.leaving {
		cause, reason = job.CauseEvicted, "the worker was replaced after an upgrade"
	}
	p.mu.Unlock()
	p.giveUp(w, cause, reason)
}
