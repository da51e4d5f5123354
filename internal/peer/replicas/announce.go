package replicas

import (
	"context"
	"sync"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/sync/errgroup"
)

const (
	// announceEvery is far shorter than a record's life, since the sites that hold one forget it when they restart.
	announceEvery    = time.Hour
	announcePatience = 30 * time.Second
	announceAtOnce   = 8
)

// announcer keeps the DHT's records of this site's replicas alive.
type announcer struct {
	wake chan struct{}

	mu  sync.Mutex
	due map[string]time.Time // when each is next announced; the zero time for one that is new
}

func (a *announcer) open() { a.wake, a.due = make(chan struct{}, 1), map[string]time.Time{} }

// add reports whether the file is new.
func (a *announcer) add(cid string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, known := a.due[cid]; known {
		return false
	}
	a.due[cid] = time.Time{}
	select {
	case a.wake <- struct{}{}:
	default:
	}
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

// take returns the files that are due, and apart from them those that are new.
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

func (a *announcer) run(ctx context.Context, dht DHT) {
	var rounds sync.WaitGroup
	var spreading errgroup.Group
	defer func() {
		rounds.Wait()
		_ = spreading.Wait()
	}()
	spreading.SetLimit(announceAtOnce)
	for began := time.Now(); ctx.Err() == nil; {
		// A peer that has just started knows no other site yet, and soon will.
		pause := min(time.Since(began)/4+250*time.Millisecond, time.Minute)
		due, fresh := a.take()
		for _, text := range fresh {
			// In a small federation every lookup reaches this site, so its own record is enough.
			_ = dht.Provide(ctx, cid.MustParse(text), false)
		}
		rounds.Go(func() {
			for _, text := range append(fresh, due...) {
				spreading.Go(func() error {
					ctx, cancel := context.WithTimeout(ctx, announcePatience)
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
func (k *Keeper) Providers(ctx context.Context, text string) <-chan peer.AddrInfo {
	content, _ := cid.Decode(text) // for one that is undefined, the DHT finds nothing
	return k.DHT.Providers(ctx, content)
}
