package gossip

import (
	"context"
	"slices"
	"time"

	"github.com/ipfs/go-cid"
	dht "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"forage/internal/clock"
)

const (
	// maxProviders bounds the sites that one lookup returns.
	maxProviders = 20
	// firstMoments is how long a peer that has just started is given to meet another.
	firstMoments = 3 * time.Second
	// secondLooks is how often a peer looks up its neighbourhood again, after its first connection.
	secondLooks = 3
)

// newDHT needs no bootstrap peers: it fills its table from the host's connections, and then looks
// up its own neighbourhood, which in a small federation is everyone.
func newDHT(h host.Host, federation peer.ID) (*dht.IpfsDHT, error) {
	// The automatic mode waits for proof of a public address, which a private network never gives.
	options := []dht.Option{dht.ProtocolPrefix(protocol.ID("/forage/" + federation.String())), dht.DisableValues()}
	if !slices.ContainsFunc(h.Network().ListenAddresses(), manet.IsThinWaist) {
		return dht.New(unlistedHost{h}, append(options, dht.Mode(dht.ModeClient))...)
	}
	withoutAnyRelay := func(addrs []multiaddr.Multiaddr) []multiaddr.Multiaddr {
		return slices.DeleteFunc(slices.Clone(addrs), anyRelay.Equal)
	}
	return dht.New(h, append(options, dht.Mode(dht.ModeServer), dht.AddressFilter(withoutAnyRelay))...)
}

// lookAgain repeats the DHT's first lookup, after pauses that double. Two sites that reach the same member at the same
// moment are each missing from its answer to the other, and the DHT would not ask again for ten minutes.
func (g *Gossip) lookAgain() {
	pauses := clock.Backoff{First: time.Second, Max: time.Minute}
	for range secondLooks {
		if !clock.Sleep(g.ctx, pauses.Next()) {
			return
		}
		g.dht.RefreshRoutingTable()
	}
}

// anyRelay is the address in the provider records of a site that does not listen, since a record
// must have one. The site that takes the record drops it.
var anyRelay = multiaddr.StringCast("/p2p-circuit")

// unlistedHost is the host that the DHT sees at a site that does not listen.
type unlistedHost struct{ host.Host }

func (unlistedHost) Addrs() []multiaddr.Multiaddr { return []multiaddr.Multiaddr{anyRelay} }

// FindPeer asks the DHT where a member listens.
func (g *Gossip) FindPeer(ctx context.Context, id peer.ID) (peer.AddrInfo, error) {
	return g.dht.FindPeer(ctx, id)
}

// Provide records that this site has some content. The record is stored here at once, even if Provide fails. With
// spread it is sent to other sites too. It cannot be withdrawn, and lasts two days unless it is repeated.
func (g *Gossip) Provide(ctx context.Context, content cid.Cid, spread bool) error {
	return g.dht.Provide(ctx, content, spread)
}

// Providers returns the sites that have said they hold some content, as they are found. The channel
// is closed when the lookup or ctx ends.
func (g *Gossip) Providers(ctx context.Context, content cid.Cid) <-chan peer.AddrInfo {
	found := make(chan peer.AddrInfo, maxProviders)
	go func() {
		defer close(found)
		// A lookup that knows no site to ask would say that nobody has it.
		for g.dht.RoutingTable().Size() == 0 && time.Since(g.began) < firstMoments {
			if !clock.Sleep(ctx, 20*time.Millisecond) {
				return
			}
		}
		for provider := range g.dht.FindProvidersAsync(ctx, content, maxProviders) {
			found <- provider
		}
	}()
	return found
}
