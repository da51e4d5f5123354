package mesh

import (
	"bufio"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"

	"forage/identity"
	"forage/internal/wire"
)

// A site cannot tell from inside whether it can be dialled, so it asks others to try. The request
// names no address: they dial only what the site's hello gave them, as they would in any case.
const (
	dialBackProtocol            protocol.ID = "/forage/dialback/1"
	maxDialBackBytes                        = 2 << 10
	maxWitnesses                            = 3
	dialBackRate, dialBackBurst             = 1, 10
)

type dialBack struct {
	// Tried is false if the witness has been asked too often, or has a proxy, whose refusal would prove nothing.
	Tried   bool   `cbor:"1,keyasint,omitempty"`
	Problem string `cbor:"2,keyasint,omitempty"`
}

// Witness is what came of a test with another member.
type Witness struct {
	Name string
	Err  error
}

func (m *Mesh) answerDialBack(stream network.Stream) {
	defer func() { _ = stream.Close() }()
	_ = stream.SetDeadline(time.Now().Add(2 * dialTimeout))
	if _, err := wire.Read[struct{}](bufio.NewReader(stream), maxDialBackBytes); err != nil {
		return
	}
	answer := dialBack{Tried: m.proxy == nil && m.dialBacks.Allow()}
	if answer.Tried {
		if err := m.dialAfresh(stream.Conn().RemotePeer()); err != nil {
			answer.Problem = err.Error()[:min(len(err.Error()), maxDialBackBytes/2)]
		}
	}
	_ = wire.Write(stream, answer)
}

// dialAfresh dials a site from a new host, since this site's own host would reuse the connection that it already has.
func (m *Mesh) dialAfresh(id peer.ID) error {
	m.mu.Lock()
	addrs := m.sites[id].addrs
	m.mu.Unlock()
	if len(addrs) == 0 {
		return errors.New("it has announced no address but loopback")
	}
	key, err := identity.GenerateKey()
	if err != nil {
		return err
	}
	h, err := newHost(key, nil)
	if err != nil {
		return err
	}
	defer func() { _ = h.Close() }()
	ctx, cancel := context.WithTimeout(m.ctx, dialTimeout)
	defer cancel()
	h.Peerstore().AddAddrs(id, addrs, dialTimeout)
	_, err = h.Network().DialPeer(ctx, id)
	if failed, ok := errors.AsType[*swarm.DialError](err); ok && len(failed.DialErrors) > 0 {
		return failed.DialErrors[0].Cause
	}
	return err
}

// DialBacks asks a few connected members to dial this site. Those that did not try are left out.
func (m *Mesh) DialBacks(ctx context.Context) []Witness {
	return m.witnesses(ctx, func(*site) bool { return true }, func(ctx context.Context, l *link) (bool, error) {
		answer, err := exchange[dialBack](ctx, l.conn, dialBackProtocol, struct{}{}, maxDialBackBytes)
		if answer.Problem != "" {
			return true, errors.New(printable(answer.Problem))
		}
		return err == nil && answer.Tried, nil
	})
}

// Relays asks a few members that listen to relay for this site, as it does when it connects to them.
func (m *Mesh) Relays(ctx context.Context) []Witness {
	return m.witnesses(ctx, func(s *site) bool { return len(s.addrs) > 0 }, func(ctx context.Context, l *link) (bool, error) {
		_, err := client.Reserve(network.WithNoDial(ctx, "reserve"), m.Host(), peer.AddrInfo{ID: l.conn.RemotePeer()})
		return true, err
	})
}

// witnesses runs a test with a few random connected members, among those for which fit is true.
func (m *Mesh) witnesses(
	ctx context.Context, fit func(*site) bool, test func(context.Context, *link) (tried bool, err error),
) []Witness {
	var links []*link
	m.mu.Lock()
	for _, s := range m.sites {
		if i := slices.IndexFunc(s.links, func(l *link) bool { return !l.conn.IsClosed() }); i >= 0 && fit(s) {
			links = append(links, s.links[i])
		}
	}
	m.mu.Unlock()
	rand.Shuffle(len(links), func(i, j int) { links[i], links[j] = links[j], links[i] })
	ctx, cancel := context.WithTimeout(ctx, 2*dialTimeout)
	defer cancel()
	var tests sync.WaitGroup
	witnesses := make([]Witness, min(len(links), maxWitnesses))
	for i := range witnesses {
		tests.Go(func() {
			if tried, err := test(ctx, links[i]); tried {
				witnesses[i] = Witness{m.Name(links[i].conn.RemotePeer()), err}
			}
		})
	}
	tests.Wait()
	return slices.DeleteFunc(witnesses, func(w Witness) bool { return w.Name == "" })
}
