package engine

import (
	"context"

	"forage/scheduling"
)

// effect is what a request has done to the site, which decides its answer if its step cannot be stored.
type effect int

const (
	// unchanged is for a query, and for a change that was refused or had nothing to do. What the request saw may never
	// be stored, so it fails with its step.
	unchanged effect = iota
	// inCommit is for a change that is part of the step's commit. The request waits for that commit.
	inCommit
	// complete is for a change that needs no commit. The request has succeeded, whatever becomes of its step.
	complete
)

// request is a call whose caller waits for the loop.
type request struct {
	run    func(*Core, scheduling.Time) effect
	effect effect
	// done gets nil if the request has succeeded, or else the reason why it has failed.
	done     chan error
	answered bool
}

// answer gives a request the fate of its step. Only the first answer counts.
func (r *request) answer(err error) {
	if r.effect == complete {
		err = nil
	}
	if !r.answered {
		r.answered = true
		r.done <- err
	}
}

// await sends a request to the loop, and returns its answer. If ctx ends first, a request that is still queued is
// withdrawn. One that the loop has taken is given up only if mayGiveUp is set, because its caller must otherwise learn
// what became of the change.
func (e *Engine) await(ctx context.Context, mayGiveUp bool, run func(*Core, scheduling.Time) effect) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r := &request{run: run, done: make(chan error, 1)}
	if err := e.inbox.addRequest(r); err != nil {
		return err
	}
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		if e.inbox.withdraw(r) || mayGiveUp {
			return context.Cause(ctx)
		}
		return <-r.done
	}
}

// change runs a function that changes the site. The function returns its effect, or else a refusal.
func (e *Engine) change(ctx context.Context, run func(*Core, scheduling.Time) (effect, error)) error {
	var refusal error
	err := e.await(ctx, false, func(c *Core, now scheduling.Time) (done effect) {
		done, refusal = run(c, now)
		if refusal != nil {
			return unchanged
		}
		return done
	})
	if err != nil {
		return err
	}
	return refusal
}

// tryQuery runs a function that stores nothing, and may refuse. The result is read only after a successful answer,
// so a caller who gives up never shares memory with a function that is still running.
func tryQuery[T any](ctx context.Context, e *Engine, run func(*Core, scheduling.Time) (T, error)) (T, error) {
	var none, result T
	var refusal error
	if err := e.await(ctx, true, func(c *Core, now scheduling.Time) effect {
		result, refusal = run(c, now)
		return unchanged
	}); err != nil {
		return none, err
	}
	return result, refusal
}

// query is tryQuery for a function that never refuses.
func query[T any](ctx context.Context, e *Engine, run func(*Core, scheduling.Time) T) (T, error) {
	return tryQuery(ctx, e, func(c *Core, now scheduling.Time) (T, error) { return run(c, now), nil })
}
