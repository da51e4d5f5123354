package mesh

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
)

const (
	dialTimeout   = 8 * time.Second
	lookupTimeout = 5 * time.Second
	// A lookup costs some twenty requests, so those for one site are this far apart at least.
	lookupGap = time.Second
)

// errUndialled reaches users in place of libp2p's line for each address.
var errUndialled = errors.New("it cannot be reached")

// NewStream opens a stream to a member, and looks it up if its remembered addresses fail.
func (m *Mesh) NewStream(ctx context.Context, id peer.ID, protocols ...protocol.ID) (network.Stream, error) {
	m.use(id)
	id = m.KeyOf(id)
	err := m.connect(ctx, id, lookupGap)
	if _, undialled := errors.AsType[*swarm.DialError](err); undialled {
		return nil, errUndialled
	} else if err != nil {
		return nil, err
	}
	return m.Host().NewStream(ctx, id, protocols...)
}

// connect dials a site, directly or through a relay. If that fails, it looks the site up and dials again, unless the
// last look-up was less than gap ago.
func (m *Mesh) connect(ctx context.Context, id peer.ID, gap time.Duration) error {
	select {
	case <-m.started:
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := m.revokedAs(id); err != nil {
		return err
	}
	err := m.dial(ctx, peer.AddrInfo{ID: id})
	if err != nil && m.needsRelay(id) && m.dialThroughRelays(ctx, id) == nil {
		return nil
	}
	if err == nil || ctx.Err() != nil || m.find == nil || !m.mayLookUp(id, gap) {
		return err
	}
	tried := m.host.Peerstore().Addrs(id)
	lookup, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, lookupErr := m.find(lookup, id)
	// The lookup may have connected by itself. Otherwise only a new address is worth another wait.
	if m.host.Network().Connectedness(id) != network.Connected && (lookupErr != nil || !hasNew(found.Addrs, tried)) {
		return err
	}
	return m.dial(ctx, peer.AddrInfo{ID: id, Addrs: found.Addrs})
}

func (m *Mesh) mayLookUp(id peer.ID, gap time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sites[id]
	if s == nil {
		return true
	}
	if time.Since(s.lookedUp) < gap {
		return false
	}
	s.lookedUp = time.Now()
	return true
}

// dial returns once target has an admitted connection. It adds the remembered addresses, which
// libp2p forgets a quarter of an hour after a disconnect.
func (m *Mesh) dial(ctx context.Context, target peer.AddrInfo) error {
	m.mu.Lock()
	s := m.sites[target.ID]
	connected := s != nil && s.reachable()
	if s != nil && !connected {
		target.Addrs = slices.Concat(target.Addrs, s.addrs)
	}
	m.mu.Unlock()
	if connected {
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	// libp2p's back-off grows to five minutes, and would hide a site that has come back.
	swarmOf(m.host).Backoff().Clear(target.ID)
	if err := m.host.Connect(ctx, target); err != nil {
		return err
	}
	err := ErrNotAdmitted
	for _, conn := range slices.Backward(m.host.Network().ConnsToPeer(target.ID)) {
		if err = m.awaitAdmission(ctx, conn); err == nil {
			break
		}
	}
	return err
}
