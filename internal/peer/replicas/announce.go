package replicas

import (
	"context"
	"sync"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/sync/errgroup"

	"forage/internal/clock"
)

const (
	// announceEvery is far shorter than a record's life in the DHT, because a site forgets its records when it
	// restarts.
	announceEvery   = time.Hour
	announceTimeout = 30 * time.Second
	announceAtOnce  = 8
)

// announcer keeps the DHT's records of this site's replicas alive.
type announcer struct {
	wake clock.Wakeup

	mu  sync.Mutex
	due map[string]time.Time // when each is next announced; the zero time for one that is new
}

func newAnnouncer() *announcer {
	return &announcer{wake: clock.NewWakeup(), due: map[string]time.Time{}}
}

// add starts announcing a file, and reports whether it is new.
func (a *announcer) add(cid string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, known := a.due[cid]; known {
		return false
	}
	a.due[cid] = time.Time{}
	a.wake.Wake()
	return true
}

func (a *announcer) remove(cid string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.due, cid)
}

func (a *announcer) has(cid string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, known := a.due[cid]
	return known
}

// take returns the files that are due again and those that are new, and schedules the next announcement of each.
func (a *announcer) take() (due, fresh []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	for cid, at := range a.due {
		switch {
		case at.IsZero():
			fresh = append(fresh, cid)
		case at.Before(now):
			due = append(due, cid)
		default:
			continue
		}
		a.due[cid] = now.Add(announceEvery)
	}
	return due, fresh
}

func (a *announcer) retry(cid string, after time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, known := a.due[cid]; known {
		a.due[cid] = time.Now().Add(after)
	}
}

// run announces files as they become due, until ctx ends.
func (a *announcer) run(ctx context.Context, dht DHT) {
	var rounds sync.WaitGroup
	var spreading errgroup.Group
	defer func() {
		rounds.Wait()
		_ = spreading.Wait()
	}()
	spreading.SetLimit(announceAtOnce)
	for began := time.Now(); ctx.Err() == nil; {
		// The pause grows with the peer's age. One that has just started knows no other site yet, so it tries again soon.
		pause := min(time.Since(began)/4+250*time.Millisecond, time.Minute)
		due, fresh := a.take()
		for _, text := range fresh {
			// The record is stored here at once. In a small federation every lookup reaches this site, so that is enough.
			_ = dht.Provide(ctx, cid.MustParse(text), false)
		}
		rounds.Go(func() {
			for _, text := range append(fresh, due...) {
				spreading.Go(func() error {
					ctx, cancel := context.WithTimeout(ctx, announceTimeout)
					defer cancel()
					if ctx.Err() == nil && dht.Provide(ctx, cid.MustParse(text), true) != nil {
						a.retry(text, pause)
					}
					return nil
				})
			}
		})
		select {
		case <-ctx.Done():
		case <-a.wake:
		case <-time.After(pause):
		}
	}
}

// Providers implements transfer.Rules.
func (cu *Curator) Providers(ctx context.Context, text string) <-chan peer.AddrInfo {
	content, _ := cid.Decode(text) // a bad text gives an undefined CID, for which the DHT finds nothing
	return cu.DHT.Providers(ctx, content)
}
