package mesh

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"forage/internal/clock"
	"forage/internal/wire"
)

const (
	// maxQueued messages may wait for one site. More mean that it has stopped reading.
	maxQueued = 1 << 14
	// repeatPause follows repeats that take half a second of the link, which leaves them a twentieth of it.
	repeatPause = 10 * time.Second
)

// Repeatable describes a message that its sender repeats until the other site acknowledges it.
type Repeatable struct {
	// Key is the same for all copies of the message.
	Key string
	// Bulky lets later messages overtake even the first copy.
	Bulky bool
}

// queue holds the messages for one stream. That stream loses none of them, so a repeat is never urgent.
type queue[T any] struct {
	ready clock.Wakeup

	mu       sync.Mutex
	ordinary []T
	// bulky and repeats have the keys of the messages in held, in order. A key whose message has been forgotten stays.
	bulky, repeats []string
	held           map[string]T
	// seen has the keys of which a copy has been queued.
	seen map[string]bool
}

func newQueue[T any]() *queue[T] {
	return &queue[T]{ready: clock.NewWakeup(), held: map[string]T{}, seen: map[string]bool{}}
}

// put reports false, and drops the message, if the queue is full. An ordinary message has no key.
func (q *queue[T]) put(message T, r Repeatable) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch _, isHeld := q.held[r.Key]; {
	case isHeld:
		q.held[r.Key] = message
	case len(q.ordinary)+len(q.held) >= maxQueued:
		return false
	case q.seen[r.Key]:
		q.held[r.Key], q.repeats = message, append(q.repeats, r.Key)
	case r.Bulky:
		q.held[r.Key], q.bulky = message, append(q.bulky, r.Key)
	default:
		q.ordinary = append(q.ordinary, message)
	}
	if len(q.seen) >= maxQueued {
		clear(q.seen) // the site acknowledges nothing, and forgetting only makes a repeat go sooner
	}
	if r.Key != "" {
		q.seen[r.Key] = true
	}
	q.ready.Wake()
	return true
}

func (q *queue[T]) forget(key string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.held, key)
	delete(q.seen, key)
}

// take returns all ordinary messages and one bulky one. If there are none of either, it may return one repeat.
func (q *queue[T]) take(mayRepeat bool) (batch []T, isRepeat bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	batch, q.ordinary = q.ordinary, nil
	batch = append(batch, q.takeHeld(&q.bulky)...)
	if len(batch) > 0 || !mayRepeat {
		return batch, false
	}
	batch = q.takeHeld(&q.repeats)
	return batch, len(batch) > 0
}

// takeHeld returns the first message of a list, if it has one. The caller must hold mu.
func (q *queue[T]) takeHeld(keys *[]string) []T {
	for len(*keys) > 0 {
		key := (*keys)[0]
		*keys = (*keys)[1:]
		if message, isHeld := q.held[key]; isHeld {
			delete(q.held, key)
			return []T{message}
		}
	}
	return nil
}

// pacedWriter is a pace.Stream.
type pacedWriter interface {
	io.Writer
	Portion() int
}

// drain writes messages until a write fails or ctx ends. One that is too large for a frame is handed to unsendable.
func (q *queue[T]) drain(ctx context.Context, to pacedWriter, unsendable func(T, error)) error {
	buffered := bufio.NewWriter(to)
	var paused <-chan time.Time
	for repeated := 0; ; {
		batch, isRepeat := q.take(paused == nil)
		for _, message := range batch {
			if err := wire.Write(buffered, message); errors.Is(err, wire.ErrTooLarge) {
				unsendable(message, err)
			} else if err != nil {
				return err
			}
		}
		if err := buffered.Flush(); err != nil {
			return err
		}
		if isRepeat {
			repeated += len(wire.Marshal(batch[0]))
			if portion := to.Portion(); repeated >= portion {
				paused, repeated = time.After(repeatPause*time.Duration(repeated)/time.Duration(portion)), 0
			}
		}
		if len(batch) > 0 {
			continue
		}
		select {
		case <-q.ready:
		case <-paused:
			paused = nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
