package wire

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"

	"forage/internal/clock"
)

// Outbox queues frames for one connection, so that a sender never waits on the network, and
// writes all that has gathered in one go.
type Outbox[T any] struct {
	limit int
	ready clock.Wakeup

	mu    sync.Mutex
	queue []T
}

// NewOutbox returns an outbox that holds up to limit frames.
func NewOutbox[T any](limit int) *Outbox[T] {
	return &Outbox[T]{limit: limit, ready: clock.NewWakeup()}
}

// Put queues v. It reports false, and drops v, if the outbox is full.
func (o *Outbox[T]) Put(v T) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.queue) >= o.limit {
		return false
	}
	o.queue = append(o.queue, v)
	o.ready.Wake()
	return true
}

// Drain writes queued frames to w until a write fails or ctx ends. A value that is too large for a frame is
// handed to unsendable, which may call Put, and the values after it are still sent.
func (o *Outbox[T]) Drain(ctx context.Context, w io.Writer, unsendable func(T, error)) error {
	buffered := bufio.NewWriter(w)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-o.ready:
		}
		o.mu.Lock()
		batch := o.queue
		o.queue = nil
		o.mu.Unlock()
		for _, v := range batch {
			err := Write(buffered, v)
			if errors.Is(err, ErrTooLarge) {
				unsendable(v, err)
			} else if err != nil {
				return err
			}
		}
		if err := buffered.Flush(); err != nil {
			return err
		}
	}
}
