package engine

import (
	"slices"
	"sync"

	"forage/internal/clock"
)

const (
	// maxBatch bounds the entries that share one commit, and so how long the first of them waits.
	maxBatch = 512
	// maxWaiting is how far the loop may fall behind before Post makes its callers wait.
	maxWaiting = 2 * maxBatch
)

// entry is an event or a request on its way to the loop.
type entry struct {
	event   Event
	request *request
}

// inbox is the queue in front of the loop. It is no channel, because a request has to be taken out again when
// a stall begins or its caller gives up.
type inbox struct {
	// filled wakes the loop.
	filled clock.Wakeup

	mu      sync.Mutex
	hasRoom sync.Cond
	entries []entry
	// changedFiles stand for FileChanged events. A file is listed once however often it changes, so they need no bound.
	changedFiles map[string]bool
	// sensed is the latest reading of the machine, until the loop takes it.
	sensed *Sensed
	// refusal is the answer to every request: a *StallError, ErrStopped, or nil while requests are taken.
	refusal error
	stopped bool
}

func newInbox() *inbox {
	b := &inbox{filled: clock.NewWakeup(), changedFiles: map[string]bool{}}
	b.hasRoom.L = &b.mu
	return b
}

// addEvent waits while as many entries as the limit are queued.
func (b *inbox) addEvent(event Event, limit int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.entries) >= limit && !b.stopped {
		b.hasRoom.Wait()
	}
	if !b.stopped {
		b.entries = append(b.entries, entry{event: event})
		b.filled.Wake()
	}
}

func (b *inbox) addChangedFile(cid string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changedFiles[cid] = true
	b.filled.Wake()
}

func (b *inbox) setSensed(sensed Sensed) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sensed = &sensed
	b.filled.Wake()
}

// addRequest never waits for room. Each request has a caller that waits for it, which bounds their number.
func (b *inbox) addRequest(r *request) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refusal == nil {
		b.entries = append(b.entries, entry{request: r})
		b.filled.Wake()
	}
	return b.refusal
}

// withdraw takes a request out again. It reports false if the loop has taken or refused the request already.
func (b *inbox) withdraw(r *request) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := len(b.entries)
	b.entries = slices.DeleteFunc(b.entries, func(e entry) bool { return e.request == r })
	b.hasRoom.Broadcast()
	return len(b.entries) < before
}

// take appends the next entries to a batch. Changed files come first, so that a job which is submitted right after
// its upload finds the upload known.
func (b *inbox) take(batch []entry) []entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	for cid := range b.changedFiles {
		batch = append(batch, entry{event: FileChanged{cid}})
	}
	clear(b.changedFiles)
	if b.sensed != nil {
		batch = append(batch, entry{event: *b.sensed})
		b.sensed = nil
	}
	count := min(len(b.entries), maxBatch)
	batch = append(batch, b.entries[:count]...)
	b.entries = slices.Delete(b.entries, 0, count)
	if len(b.entries) > 0 {
		b.filled.Wake()
	}
	b.hasRoom.Broadcast()
	return batch
}

// refuseRequests answers all queued and later requests with a reason. With nil, requests are taken again.
func (b *inbox) refuseRequests(reason error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refusal = reason
	b.entries = slices.DeleteFunc(b.entries, func(e entry) bool {
		if e.request != nil {
			e.request.answer(reason)
		}
		return e.request != nil
	})
	b.hasRoom.Broadcast()
}

// stop refuses requests for good, and drops events from now on.
func (b *inbox) stop() {
	b.refuseRequests(ErrStopped)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopped, b.entries = true, nil
	b.hasRoom.Broadcast()
}
