// Package pool is the peer's side of its workers. It carries out the peer's decisions, makes none, and reports what
// the workers do through Events. Start, Stop, Evict, Release, Launch and Retire never block.
//
// A worker has one of three origins, and each origin has its own goroutines that learn when a worker has ended:
//
//   - A standing worker runs on the peer's machine. supervise starts it, and replaces it (supervise.go).
//   - A pilot is a batch job. command submits and cancels pilots (batch.go), and watchBatch polls them (survey.go).
//   - A joined worker is started by hand on another machine. watchMachines gives up a silent one (machines.go).
//     Many can enrol with one token (fleets.go), and those that are alike form one kind (kinds.go).
//
// Every connection comes from a worker, and has a goroutine of its own (link.go). A worker has one control connection,
// its link, for orders and reports. Other connections carry one file each (transfer.go), or a task's call to its home.
// The peer's descriptors bound their number (descriptors.go).
// Orders can be lost with a link, so the pool keeps a record of each attempt and repeats them on the next link.
//
// Pool.mu guards all records of workers, attempts and fetches, and is never locked across a call of Events or of a
// driver. Each worker's eventsMu keeps its events in order, and is locked before mu. Start reading at converse in link.go.
package pool

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"forage/internal/clock"
	"forage/internal/net/unixsock"
	"forage/internal/task/proc"
	"forage/internal/task/workerwire"
	"forage/internal/wire"
	"forage/job"
	"forage/lrms"
)

// Assignment is an attempt for a worker to run.
type Assignment = workerwire.Assignment

// Pool is a site's workers.
type Pool struct {
	opts         Options
	listener     net.Listener
	ctx          context.Context // ends on Close
	cancel       context.CancelFunc
	routines     sync.WaitGroup
	superviseNow clock.Wakeup
	quotas       *quotas
	// enrolling lets one machine enrol at a time, so that a token's uses hold. It is locked before mu.
	enrolling sync.Mutex

	mu       sync.Mutex
	workers  map[string]*worker
	gone     map[string]string // why each worker was given up, so that it cannot come back
	attempts map[job.AttemptID]*attempt
	fetches  map[input]*fetch
	lastRead uint64                   // the number of the latest Read or Ask
	streams  map[uint64]awaitedStream // by the number of their Open
	batch    batch
}

// attempt is the pool's record of an attempt. It lasts from Start, or from the worker's first word of it, until Release.
type attempt struct {
	worker     *worker
	assignment *Assignment       // nil if it was started before a restart
	stop       *workerwire.Order // nil unless it was stopped
	unsent     *job.Outcome      // nil unless its assignment was too large to send
}

// New listens for workers, and looks for those that were started before.
func New(opts Options) (*Pool, error) {
	if err := opts.complete(); err != nil {
		return nil, err
	}
	listener, err := unixsock.Listen(opts.socket())
	if err != nil {
		return nil, fmt.Errorf("open the workers' socket: %w", err)
	}
	p := newPool(opts)
	p.listener = listener
	p.routines.Go(func() { p.accept(listener, false) })
	if opts.Remote != nil {
		p.routines.Go(func() { p.accept(opts.Remote, true) })
	}
	p.routines.Go(p.supervise)
	return p, nil
}

// newPool starts all that needs no socket.
func newPool(opts Options) *Pool {
	p := &Pool{
		opts: opts, superviseNow: clock.NewWakeup(), quotas: newQuotas(cmp.Or(opts.OpenFiles, proc.OpenFileLimit())),
		workers: map[string]*worker{}, gone: map[string]string{},
		streams: map[uint64]awaitedStream{}, attempts: map[job.AttemptID]*attempt{}, fetches: map[input]*fetch{},
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.restorePilots()
	for _, id := range opts.Known {
		p.worker(id)
	}
	if opts.Batch.Driver != nil {
		p.routines.Go(p.command)
		p.routines.Go(p.watchBatch)
	}
	p.routines.Go(p.watchMachines)
	return p
}

// setup returns what every worker is told.
func (p *Pool) setup(id string) workerwire.Setup {
	return workerwire.Setup{Worker: id, Token: p.token(id), Site: p.opts.Site, Hidden: p.opts.Hidden}
}

func (p *Pool) submit(driver lrms.Driver, setup workerwire.Setup, request lrms.Request) error {
	ctx, cancel := context.WithTimeout(p.ctx, driverPatience)
	defer cancel()
	var input bytes.Buffer
	if err := wire.Write(&input, setup); err != nil {
		return err
	}
	request.Tag, request.Input = setup.Worker, input.Bytes()
	return driver.Submit(ctx, request)
}

// Start gives an attempt to a worker, now or when its link returns. It does nothing if the attempt
// has been started or stopped and is not yet released, or if the worker is gone.
func (p *Pool) Start(worker string, assignment Assignment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.workers[worker]; w != nil && p.attempts[assignment.Attempt] == nil {
		p.attempts[assignment.Attempt] = &attempt{worker: w, assignment: &assignment}
		w.link.send(workerwire.Order{Start: &assignment})
	}
}

// Stop ends an attempt with SIGTERM, and SIGKILL a few seconds later. Finished follows with
// job.CauseRecalled, also if the worker never had the attempt, unless the result came first.
func (p *Pool) Stop(worker string, id job.AttemptID) { p.stop(worker, workerwire.Order{Stop: &id}) }

// Salvage is like Stop, but the task returns the files that it has written.
func (p *Pool) Salvage(worker string, id job.AttemptID) {
	p.stop(worker, workerwire.Order{Stop: &id, Salvage: true})
}

// Evict is like Stop, but a task that keeps checkpoints is warned, and ends with job.CauseEvicted and
// its last one. A Stop cuts that short.
func (p *Pool) Evict(worker string, id job.AttemptID) {
	p.stop(worker, workerwire.Order{Stop: &id, Save: true})
}

func (p *Pool) stop(worker string, order workerwire.Order) {
	id := *order.Stop
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.workers[worker]
	if w != nil && p.attempts[id] == nil {
		p.attempts[id] = &attempt{worker: w}
	}
	if a := p.attempts[id]; a != nil && a.worker == w {
		order.Save = order.Save && (a.stop == nil || a.stop.Save)
		a.stop = &order
		w.link.send(*a.stop)
	}
}

// Release lets the worker forget an attempt, and stop it if it still runs. If the worker misses
// this, its next WorkerUp lists the attempt again.
func (p *Pool) Release(worker string, id job.AttemptID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.workers[worker]; w != nil {
		if a := p.attempts[id]; a != nil && a.worker == w {
			delete(p.attempts, id)
		}
		w.link.send(workerwire.Order{Release: &id})
		p.dismiss(w)
	}
}

// Cue passes the word of a gang's home on to a task. It is not repeated, since the home sends the next one soon.
func (p *Pool) Cue(worker string, id job.AttemptID, run bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.workers[worker]; w != nil {
		w.link.send(workerwire.Order{Cue: &workerwire.Cue{Attempt: id, Run: run}})
	}
}

// attemptOf returns a copy of an attempt's record, if the attempt is that worker's.
func (p *Pool) attemptOf(worker string, id job.AttemptID) (attempt, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a := p.attempts[id]; a != nil && a.worker.id == worker {
		return *a, true
	}
	return attempt{}, false
}

// Close ends the standing workers that have no attempt, and leaves all others for the next pool to find.
// No event comes after it returns.
func (p *Pool) Close() error {
	p.cancel()
	err := p.listener.Close()
	if p.opts.Remote != nil {
		_ = p.opts.Remote.Close()
	}
	p.routines.Wait()

	p.mu.Lock()
	idle := map[string]bool{}
	for id, w := range p.workers {
		idle[id] = w.origin == standing && (w.cameUp || !w.submitted.IsZero()) // otherwise its attempts are unknown
	}
	for _, a := range p.attempts {
		idle[a.worker.id] = false
	}
	p.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), driverPatience)
	defer cancel()
	for id := range idle {
		if idle[id] {
			err = errors.Join(err, p.opts.Driver.Cancel(ctx, id))
		}
	}
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}
