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

// PostSensed posts a Sensed, and never waits. A newer reading replaces one that is still queued.
func (e *Engine) PostSensed(sensed Sensed) { e.inbox.setSensed(sensed) }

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
	core.dates.clock = e.Now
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
			entry.request.effect = entry.request.run(core, now)
		} else {
			core.Apply(now, entry.event)
		}
	}
	err := core.Step(now)
	if stall, stalled := errors.AsType[*StallError](err); stalled {
		e.inbox.refuseRequests(stall)
		for _, entry := range batch {
			if entry.request != nil && entry.request.effect != inCommit {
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
