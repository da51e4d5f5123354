package transfer

import (
	"context"
	"math/bits"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/sync/semaphore"
)

const (
	// tinyBytes is the largest file that comes in answer to the first request for it, when its size is not known yet.
	tinyBytes = 8 << 10
	// Each class of files is 16 times as large as the one before. The last has no upper bound.
	classBits, sizeClasses = 4, 8

	// A class starts with leastTurns. It gains one for each download within quickDownload, and loses half for one over
	// slowDownload. More streams hide a link's round trips, but on a slow link they only make every file late.
	leastTurns, mostTurns       = 2, 16
	quickDownload, slowDownload = 2 * time.Second, 8 * time.Second

	// peeksPerSite bounds the requests to one site that no file follows.
	peeksPerSite = 32
)

// siteTurns bound the streams to one site, so that enough remain for its other business. A download waits only for others of
// its own class of size, so neither small nor large files can hold up the others.
type siteTurns struct {
	peeks   *semaphore.Weighted
	classes [sizeClasses]*turns
	logs    *logTurns
}

func (t *Transfer) turnsAt(site peer.ID) *siteTurns {
	stored, known := t.turns.Load(site)
	if !known {
		made := &siteTurns{peeks: semaphore.NewWeighted(peeksPerSite), logs: newLogTurns()}
		for class := range made.classes {
			made.classes[class] = newTurns()
		}
		stored, _ = t.turns.LoadOrStore(site, made)
	}
	return stored.(*siteTurns)
}

// take waits until a request may be sent, which so many bytes will follow at most.
func (s *siteTurns) take(ctx context.Context, bytes int64) (end func(), err error) {
	if bytes <= 0 {
		return func() { s.peeks.Release(1) }, s.peeks.Acquire(ctx, 1)
	}
	class := (bits.Len64(uint64(bytes-1)/tinyBytes) + classBits - 1) / classBits
	return s.classes[min(class, sizeClasses-1)].take(ctx)
}

// turns let between leastTurns and mostTurns downloads run at once, in order of arrival.
type turns struct {
	free *semaphore.Weighted

	mu sync.Mutex
	// open turns are free or taken, and their number moves towards wanted as downloads end.
	open, wanted int64
}

func newTurns() *turns {
	t := &turns{free: semaphore.NewWeighted(mostTurns), open: leastTurns, wanted: leastTurns}
	t.free.TryAcquire(mostTurns - leastTurns)
	return t
}

func (t *turns) take(ctx context.Context) (end func(), err error) {
	if err := t.free.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	began := time.Now()
	return func() {
		if ctx.Err() != nil {
			t.free.Release(1) // a download that was called off says nothing about the link
		} else {
			t.ended(time.Since(began))
		}
	}, nil
}

func (t *turns) ended(took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if took < quickDownload {
		t.wanted = min(t.wanted+1, mostTurns)
	} else if took > slowDownload {
		t.wanted = max(t.wanted/2, leastTurns)
	}
	change := max(t.wanted-t.open, -1)
	t.open += change
	t.free.Release(1 + change)
}
