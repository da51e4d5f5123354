package engine

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"time"

	"forage/internal/clock"
	"forage/scheduling"
)

// ErrStopped is the answer to a request when the peer is stopping.
var ErrStopped = errors.New("the peer is stopping")

// Engine runs a Core for a peer. It is safe for concurrent use. The package's comment has its rule for stalls and shutdown.
type Engine struct {
	inbox   *inbox
	started time.Time
	log     *slog.Logger
	// stallPause is the time between two tries of a stalled commit.
	stallPause time.Duration
}

// New returns an engine that queues what it is given until Run. So the parts of a peer can be made first, each with
// the engine to report to, and then become the effects of its Core.
func New(log *slog.Logger) *Engine {
	return &Engine{inbox: newInbox(), started: time.Now(), log: log, stallPause: time.Second}
}

// Now reads the scheduler's clock, which began when the engine was made.
func (e *Engine) Now() scheduling.Time { return time.Since(e.started) }

// Post hands the loop an event. It waits only while the loop is far behind, which slows a sender that is too fast.
func (e *Engine) Post(event Event) { e.inbox.addEvent(event, maxWaiting) }

// PostFileChanged posts a FileChanged, and never waits. Eviction reports through it, and eviction may be the only
// thing that can end a stall.
func (e *Engine) PostFileChanged(cid string) { e.inbox.addChangedFile(cid) }

// Announce has the site publish its summary from now on. It returns when the first one is out, or else when the
// engine stalls or ctx ends. The summary then follows as soon as it can, so there is no error to handle.
func (e *Engine) Announce(ctx context.Context) {
	e.inbox.addEvent(announce{}, math.MaxInt)
	_, _ = query(ctx, e, func(*Core, scheduling.Time) bool { return true })
}

// Run is the loop. It returns nil when ctx ends. It returns an error when a commit fails for good: the scheduler
// is then ahead of the store, and only a restart brings the two together.
func (e *Engine) Run(ctx context.Context, core *Core) error {
	defer e.Stop()
	due := time.NewTimer(0)
	defer due.Stop()
	var batch []entry
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-due.C:
		case <-e.inbox.filled:
		}
		batch = e.inbox.take(batch[:0])
		if err := e.process(ctx, core, batch); errors.Is(err, ErrStopped) {
			return nil
		} else if err != nil {
			return err
		}
		clear(batch)
		if next, ok := core.NextStep(); ok {
			due.Reset(next - e.Now())
		}
	}
}

// Stop refuses all requests and drops all events from now on. Run calls it as it returns, so it is needed only for
// an engine that will never run.
func (e *Engine) Stop() { e.inbox.stop() }

// process applies a batch, takes one step, and answers the batch's requests.
func (e *Engine) process(ctx context.Context, core *Core, batch []entry) error {
	now := e.Now()
	for _, entry := range batch {
		if entry.request != nil {
			entry.request.run(core, now)
		} else {
			core.Apply(now, entry.event)
		}
	}
	err := core.Step(now)
	if stall, stalled := errors.AsType[*StallError](err); stalled {
		e.inbox.refuseRequests(stall)
		for _, entry := range batch {
			if entry.request != nil && !entry.request.changes {
				entry.request.answer(stall)
			}
		}
		err = e.outlast(ctx, core, stall)
	}
	var answer error
	if err != nil {
		answer = ErrStopped
	}
	for _, entry := range batch {
		if entry.request != nil {
			entry.request.answer(answer)
		}
	}
	return err
}

// outlast tries a stalled commit again, until it succeeds or fails for good, or ctx ends.
func (e *Engine) outlast(ctx context.Context, core *Core, stall *StallError) error {
	e.log.Warn("waiting until the store can be written", "error", stall)
	for clock.Sleep(ctx, e.stallPause) {
		err := core.Step(e.Now())
		if err == nil {
			e.inbox.refuseRequests(nil)
			e.log.Info("the store can be written again")
		}
		if _, stalled := errors.AsType[*StallError](err); !stalled {
			return err
		}
	}
	return ErrStopped
}

// request is a call whose caller waits for the loop.
type request struct {
	run func(*Core, scheduling.Time)
	// changes is false for a query, which only looks, and so can be given up at any moment.
	changes bool
	// done gets nil once the request's step is stored, or else the reason why it failed.
	done chan error
}

// answer keeps only the first answer that a request is given.
func (r *request) answer(err error) {
	if r.run != nil {
		r.run = nil
		r.done <- err
	}
}

// call runs a function on the loop, and returns its result once the step is stored. The caller sees the result only
// after a successful answer, so it never shares memory with a function that is still running.
func call[T any](ctx context.Context, e *Engine, changes bool, run func(*Core, scheduling.Time) (T, error)) (T, error) {
	var none, result T
	var refusal error
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	r := &request{changes: changes, done: make(chan error, 1)}
	r.run = func(c *Core, now scheduling.Time) { result, refusal = run(c, now) }
	err := e.inbox.addRequest(r)
	if err != nil {
		return none, err
	}
	select {
	case err = <-r.done:
	case <-ctx.Done():
		if e.inbox.withdraw(r) || !changes {
			return none, context.Cause(ctx)
		}
		err = <-r.done // The change cannot be taken back, so its caller must learn what became of it.
	}
	if err != nil {
		return none, err
	}
	return result, refusal
}

// change is call for a request that changes the site, and has no result.
func change(ctx context.Context, e *Engine, run func(*Core, scheduling.Time) error) error {
	_, err := call(ctx, e, true, func(c *Core, now scheduling.Time) (struct{}, error) { return struct{}{}, run(c, now) })
	return err
}

// query is call for a request that only looks, and cannot be refused.
func query[T any](ctx context.Context, e *Engine, run func(*Core, scheduling.Time) T) (T, error) {
	return call(ctx, e, false, func(c *Core, now scheduling.Time) (T, error) { return run(c, now), nil })
}
