package mesh

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/transport"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"
	"github.com/multiformats/go-multiaddr"

	"forage/internal/clock"
)

// Every site that listens is a relay, and one that does not takes a reservation at each that it is
// connected to. A site whose direct dial fails tries its own neighbours, so nothing is announced and nothing goes stale.
const (
	// A reservation ends with its connection. One that never expires needs no renewal, and is not
	// refused by a site whose clock is wrong.
	reservationTTL = 100 * 365 * 24 * time.Hour
	// maxReservations is above the limit of connections, so that only that one applies.
	maxReservations = 1024
	maxCircuits     = 256 // for each site
	relayBuffer     = 64 << 10
	maxRelaysTried  = 16
)

// openRelay gives both halves of the protocol the guarded host, which keeps strangers from them.
func (m *Mesh) openRelay(upgrader transport.Upgrader) (err error) {
	if err = client.AddTransport(m.Host(), upgrader); err == nil && m.listens() {
		m.relay, err = relay.New(relayHost{m.Host(), m}, relay.WithResources(relay.Resources{
			Limit:          nil, // neither on time nor on bytes
			ReservationTTL: reservationTTL, MaxCircuits: maxCircuits, BufferSize: relayBuffer,
			MaxReservations: maxReservations, MaxReservationsPerIP: maxReservations, MaxReservationsPerASN: maxReservations,
		}))
	}
	if err != nil {
		return fmt.Errorf("cannot start relaying: %w", err)
	}
	return nil
}

func isRelayed(addr multiaddr.Multiaddr) bool {
	_, err := addr.ValueForProtocol(multiaddr.P_CIRCUIT)
	return err == nil
}

func (l *link) isDirect() bool { return !isRelayed(l.conn.RemoteMultiaddr()) }

// stayReachable asks the other end of an admitted connection to relay for this site, which does not listen.
func (m *Mesh) stayReachable(l *link, addrs []multiaddr.Multiaddr) {
	other := peer.AddrInfo{ID: l.conn.RemotePeer()}
	backoff := clock.Backoff{First: minBackoff, Max: maxLookupGap}
	for len(addrs) > 0 && !l.conn.IsClosed() {
		var err error
		if l.isDirect() {
			_, err = client.Reserve(network.WithNoDial(m.ctx, "reserve"), m.Host(), other)
		} else {
			// The other site listens, but has come through a relay. Dialling it directly takes the load off the relay.
			ctx, cancel := context.WithTimeout(network.WithForceDirectDial(m.ctx, "spare the relay"), dialTimeout)
			err = m.host.Connect(ctx, peer.AddrInfo{ID: other.ID, Addrs: addrs})
			cancel()
		}
		if err == nil || !clock.Sleep(m.ctx, jitter(backoff.Next())) {
			return
		}
	}
}

var errNoRelay = errors.New("this site is connected to no member that could relay")

// dialThroughRelays reaches a site that cannot be dialled. The caller waits for its admission as for
// any other, and the relay sees only ciphertext.
func (m *Mesh) dialThroughRelays(ctx context.Context, id peer.ID) error {
	var circuits []multiaddr.Multiaddr
	m.mu.Lock()
	for via, s := range m.sites {
		if via != id && len(s.addrs) > 0 && slices.ContainsFunc(s.links, (*link).isDirect) {
			circuits = append(circuits, multiaddr.StringCast("/p2p/"+via.String()+"/p2p-circuit"))
		}
	}
	m.mu.Unlock()
	if len(circuits) == 0 {
		return errNoRelay
	}
	rand.Shuffle(len(circuits), func(i, j int) { circuits[i], circuits[j] = circuits[j], circuits[i] })
	circuits = circuits[:min(len(circuits), maxRelaysTried)]
	// If the circuits stayed in the peerstore, they would be taken for the site's own addresses.
	defer m.host.Peerstore().SetAddrs(id, circuits, 0)
	return m.dial(ctx, peer.AddrInfo{ID: id, Addrs: circuits})
}

// needsRelay reports whether a site is wanted for more than gossip, which
// reaches it through its own neighbours.
func (m *Mesh) needsRelay(id peer.ID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sites[id]
	return s != nil && s.protected
}
