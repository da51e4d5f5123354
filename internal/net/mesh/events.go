package mesh

import (
	"context"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/clock"
)

const (
	// resyncGap spaces the calls of OnConnect for broken streams. The usual answer to one is a
	// message, so a stream that always breaks would otherwise spin.
	resyncGap = time.Second
	// A peer that stops resets its streams just before it closes the connection.
	resyncDelay = 50 * time.Millisecond
)

// events calls the owner back in order, without making the network wait for it.
type events struct {
	onConnect, onDisconnect func(peer.ID)
	onChange                func()
	ready                   clock.Wakeup

	mu    sync.Mutex
	queue []event
}

type event struct {
	site      peer.ID
	connected bool
	changed   bool            // the event is about the membership, and not about one site
	delivered chan<- struct{} // closed afterwards, if set
}

func newEvents(onConnect, onDisconnect func(peer.ID), onChange func()) *events {
	return &events{onConnect: onConnect, onDisconnect: onDisconnect, onChange: onChange, ready: clock.NewWakeup()}
}

// put queues an event. The caller must hold Mesh.mu, so that events are in the order of the changes that they report.
func (e *events) put(next event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.queue = append(e.queue, next)
	e.ready.Wake()
}

func (e *events) deliver(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.ready:
		}
		e.mu.Lock()
		batch := e.queue
		e.queue = nil
		e.mu.Unlock()
		for _, next := range batch {
			if ctx.Err() == nil {
				e.call(next)
			}
			if next.delivered != nil {
				close(next.delivered)
			}
		}
	}
}

func (e *events) call(next event) {
	switch {
	case next.changed && e.onChange != nil:
		e.onChange()
	case next.connected && e.onConnect != nil:
		e.onConnect(next.site)
	case !next.changed && !next.connected && e.onDisconnect != nil:
		e.onDisconnect(next.site)
	}
}

// resync reports that messages to or from a site were lost, if it is still connected. If it is not,
// its next connection says the same.
func (m *Mesh) resync(id peer.ID) {
	m.mu.Lock()
	s := m.present(id)
	if s == nil || s.resyncing {
		m.mu.Unlock()
		return
	}
	s.resyncing = true
	wait := max(resyncDelay, resyncGap-time.Since(s.resynced))
	m.mu.Unlock()

	m.spawn(func() {
		clock.Sleep(m.ctx, wait)
		m.mu.Lock()
		defer m.mu.Unlock()
		s.resyncing = false
		if s.reachable() {
			s.resynced = time.Now()
			m.events.put(event{site: id, connected: true})
		}
	})
}

// undelivered reports that no stream could be opened for queued messages.
func (m *Mesh) undelivered(id peer.ID) {
	m.mu.Lock()
	s := m.present(id)
	connected := s != nil && s.reachable()
	if !connected {
		m.events.put(event{site: id})
	}
	m.mu.Unlock()
	if connected {
		m.resync(id)
	}
}
