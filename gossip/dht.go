package gossip

import (
	"context"
	"math/rand/v2"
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
	// secondLooks is how often a new site soon looks up its neighbourhood again.
	secondLooks = 3
	// A site looks up its neighbourhood about restartLook after a restart, and then once in each lookPeriod.
	restartLook, lookPeriod = time.Minute, 10 * time.Minute
)

// newDHT needs no bootstrap peers: it fills its table from the host's connections, and then looks
// up its own neighbourhood, which in a small federation is everyone.
func newDHT(h host.Host, federation peer.ID) (*dht.IpfsDHT, error) {
	// The automatic mode waits for proof of a public address, which a private network never gives.
	options := []dht.Option{
		dht.ProtocolPrefix(protocol.ID("/forage/" + federation.String())), dht.DisableValues(), dht.DisableAutoRefresh(),
	}
	if !slices.ContainsFunc(h.Network().ListenAddresses(), manet.IsThinWaist) {
		return dht.New(unlistedHost{h}, append(options, dht.Mode(dht.ModeClient))...)
	}
	withoutAnyRelay := func(addrs []multiaddr.Multiaddr) []multiaddr.Multiaddr {
		return slices.DeleteFunc(slices.Clone(addrs), anyRelay.Equal)
	}
	return dht.New(h, append(options, dht.Mode(dht.ModeServer), dht.AddressFilter(withoutAnyRelay))...)
}

// keepLooking refreshes the DHT's table, from the first connection on. A refresh takes about a hundred requests.
func (g *Gossip) keepLooking() {
	// A site that knows the others is in no hurry. If all restart at once, their lookups would only delay their connections.
	looks := 0
	if g.isReturning.Load() {
		looks = secondLooks
		clock.Sleep(g.ctx, restartLook/2+rand.N(restartLook))
	}
	g.awaitNeighbour(g.ctx, time.Now())
	// Two sites that reach the same member at the same moment are each missing from its answer to the other, so a new site
	// soon looks again.
	for pauses := (clock.Backoff{First: time.Second, Max: time.Minute}); g.ctx.Err() == nil; looks++ {
		g.dht.RefreshRoutingTable()
		if looks < secondLooks {
			clock.Sleep(g.ctx, pauses.Next())
		} else {
			clock.Sleep(g.ctx, lookPeriod)
		}
	}
}

// awaitNeighbour waits until the DHT knows a site to ask, but only in the first moments after some time.
func (g *Gossip) awaitNeighbour(ctx context.Context, since time.Time) {
	for g.dht.RoutingTable().Size() == 0 && time.Since(since) < firstMoments {
		if !clock.Sleep(ctx, 10*time.Millisecond) {
			return
		}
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
		g.awaitNeighbour(ctx, g.began) // A lookup that knows no site to ask would say that nobody has it.
		for provider := range g.dht.FindProvidersAsync(ctx, content, maxProviders) {
			found <- provider
		}
	}()
	return found
}
