package clock

import (
	"context"
	"sync"
)

// Turns are locks, one for each key, that a waiting caller can give up. The zero value is ready for use.
type Turns[Key comparable] struct {
	mu sync.Mutex
	// taken has a channel for each key that is locked. It is closed on the unlock.
	taken map[Key]chan struct{}
}

// Take waits for a key's turn. The function that ends the turn may be called more than once.
func (t *Turns[Key]) Take(ctx context.Context, key Key) (end func(), err error) {
	for {
		t.mu.Lock()
		other := t.taken[key]
		if other == nil {
			break
		}
		t.mu.Unlock()
		select {
		case <-other:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	defer t.mu.Unlock()
	if t.taken == nil {
		t.taken = map[Key]chan struct{}{}
	}
	t.taken[key] = make(chan struct{})
	return sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		close(t.taken[key])
		delete(t.taken, key)
	}), nil
}
