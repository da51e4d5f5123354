package mesh

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/connmgr"
	"github.com/libp2p/go-libp2p/core/control"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/sec"
	"github.com/libp2p/go-libp2p/core/transport"
	basichost "github.com/libp2p/go-libp2p/p2p/host/basic"
	"github.com/libp2p/go-libp2p/p2p/host/eventbus"
	"github.com/libp2p/go-libp2p/p2p/host/peerstore/pstoremem"
	rcmgr "github.com/libp2p/go-libp2p/p2p/host/resource-manager"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	trimming "github.com/libp2p/go-libp2p/p2p/net/connmgr"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/net/upgrader"
	"github.com/libp2p/go-libp2p/p2p/security/noise"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	"github.com/libp2p/go-libp2p/x/rate"
	"github.com/multiformats/go-multiaddr"
	madns "github.com/multiformats/go-multiaddr-dns"

	"forage/internal/net/pace"
	"forage/internal/proxy"
)

const (
	// Above trimAbove connections, those not in use are closed until trimTo remain. Both exceed
	// what the redial loop asks for, so the two never undo each other's work.
	trimAbove = 128
	trimTo    = 96

	// connectionsPerAddress allows for many sites behind one NAT or on one login node.
	connectionsPerAddress = 256
	// negotiationTimeout allows for a stream's first bytes being queued behind the files of an earlier version.
	negotiationTimeout = time.Minute
	// roundTripEvery spaces the pings by which yamux sizes its windows. Each wakes both peers.
	roundTripEvery = 5 * time.Minute
)

// newHost returns a host that does not listen yet, and lets anyone in.
func newHost(key crypto.PrivKey, route *proxy.Route) (host.Host, error) {
	h, _, err := buildHost(key, route, nil, nil)
	return h, err
}

// buildHost puts together only what Forage uses. libp2p.New would link QUIC and WebRTC into every
// command, and start services that nobody asked for. All but the key may be nil.
func buildHost(
	key crypto.PrivKey, route *proxy.Route, gater connmgr.ConnectionGater, announced basichost.AddrsFactory,
) (_ host.Host, _ transport.Upgrader, err error) {
	var opened []io.Closer
	defer func() {
		if err != nil {
			for _, part := range slices.Backward(opened) {
				_ = part.Close()
			}
			err = fmt.Errorf("cannot start the network: %w", err)
		}
	}()
	id, err := peer.IDFromPrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	peers, err := pstoremem.NewPeerstore()
	if err != nil {
		return nil, nil, err
	}
	opened = append(opened, peers)
	resources, err := newResourceManager()
	if err != nil {
		return nil, nil, err
	}
	opened = append(opened, resources)
	trimmer, err := trimming.NewConnManager(trimTo, trimAbove, trimming.WithGracePeriod(30*time.Second))
	if err != nil {
		return nil, nil, err
	}
	opened = append(opened, trimmer)
	events := eventbus.NewBus()
	// Redialling a few dead sites would look like a network without IPv6.
	links, err := swarm.NewSwarm(id, peers, events, swarm.WithConnectionGater(gater), swarm.WithResourceManager(resources),
		swarm.WithIPv6BlackHoleSuccessCounter(nil),
		swarm.WithMultiaddrResolver(swarm.ResolverFromMaDNS{Resolver: madns.DefaultResolver}))
	if err != nil {
		return nil, nil, err
	}
	opened = append(opened, links)
	secure, err := addTCP(links, key, route, gater)
	if err = cmp.Or(err, peers.AddPrivKey(id, key), peers.AddPubKey(id, key.GetPublic())); err != nil {
		return nil, nil, err
	}
	options := &basichost.HostOpts{
		EventBus: events, ConnManager: trimmer, AddrsFactory: announced, UserAgent: "forage", NegotiationTimeout: negotiationTimeout,
	}
	h, err := basichost.NewHost(links, options)
	if err != nil {
		return nil, nil, err
	}
	h.Start()
	return h, secure, nil
}

func addTCP(to *swarm.Swarm, key crypto.PrivKey, route *proxy.Route, gater connmgr.ConnectionGater) (transport.Upgrader, error) {
	muxer := pace.Muxer{Yamux: *yamux.DefaultTransport}
	muxer.Yamux.MeasureRTTInterval = roundTripEvery
	// By default a full frame is a few bytes too long for one Noise message, and takes two writes.
	muxer.Yamux.MaxMessageSize = noise.MaxPlaintextLength
	muxers := []upgrader.StreamMuxer{{ID: yamux.ID, Muxer: muxer}}
	// Noise has no certificates with dates, so sites connect however wrong their clocks are.
	security, err := noise.New(noise.ID, key, muxers)
	if err != nil {
		return nil, err
	}
	secure, err := upgrader.New([]sec.SecureTransport{security}, muxers, nil, to.ResourceManager(), gater)
	if err != nil {
		return nil, err
	}
	// With SO_REUSEPORT, a second peer on the same port would silently take half the connections.
	plain, err := tcp.NewTCPTransport(secure, to.ResourceManager(), nil, tcp.DisableReuseport())
	if err != nil {
		return nil, err
	}
	if route != nil {
		return secure, to.AddTransport(&proxied{plain, route, secure, to.ResourceManager()})
	}
	return secure, to.AddTransport(plain)
}

// newResourceManager sets the same limits on every machine; libp2p's own follow its memory.
// Memory counts the windows promised to streams, 256 KiB each at least, and not bytes in use.
// One site's streams have room for the limits of all protocols together, so that none can shut out another.
func newResourceManager() (network.ResourceManager, error) {
	limits := rcmgr.PartialLimitConfig{
		System:      rcmgr.ResourceLimits{Conns: 1024, ConnsInbound: 768, Streams: 8192, Memory: 4 << 30},
		Transient:   rcmgr.ResourceLimits{Conns: 384, ConnsInbound: 256, Streams: 2048},
		PeerDefault: rcmgr.ResourceLimits{Conns: 8, Streams: 2048, StreamsInbound: 1024, Memory: 1 << 30},
	}.Build(rcmgr.InfiniteLimits)
	arrivals := rate.Limit{RPS: 20, Burst: connectionsPerAddress}
	return rcmgr.NewResourceManager(rcmgr.NewFixedLimiter(limits),
		rcmgr.WithMetricsDisabled(),
		rcmgr.WithLimitPerSubnet(
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 32, ConnCount: connectionsPerAddress}},
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 56, ConnCount: connectionsPerAddress}}),
		rcmgr.WithConnRateLimiters(&rate.Limiter{
			NetworkPrefixLimits: []rate.PrefixLimit{
				{Prefix: rcmgr.DefaultNetworkPrefixLimitV4[0].Network}, // loopback has no limit
				{Prefix: rcmgr.DefaultNetworkPrefixLimitV6[0].Network},
			},
			SubnetRateLimiter: rate.SubnetLimiter{
				IPv4SubnetLimits: []rate.SubnetLimit{{PrefixLength: 32, Limit: arrivals}},
				IPv6SubnetLimits: []rate.SubnetLimit{{PrefixLength: 56, Limit: arrivals}},
				GracePeriod:      time.Minute,
			},
		}))
}

func (m *Mesh) openHost(listen, announce string) (err error) {
	if listen != "" {
		if m.endpoint, err = parseEndpoint(listen); err != nil {
			return err
		}
	}
	if announce != "" {
		if m.announce, err = Announced(announce); err != nil {
			return err
		}
	}
	var secure transport.Upgrader
	if m.host, secure, err = buildHost(m.self.Key, m.proxy, gate{m}, m.announced); err != nil {
		return err
	}
	if m.listens() {
		err = m.listen(listen)
	}
	if err == nil {
		err = m.openRelay(secure)
	}
	if err != nil {
		return errors.Join(err, m.host.Close())
	}
	return nil
}

// swarmOf reaches what the Network interface hides: dial back-off, and the cause of a failed listen.
func swarmOf(h host.Host) *swarm.Swarm {
	s, ok := h.Network().(*swarm.Swarm)
	if !ok {
		panic("libp2p's network is not a swarm")
	}
	return s
}

// gate holds connections back until Start, so that no site meets a peer with handlers missing.
type gate struct{ mesh *Mesh }

func (g gate) open() bool {
	select {
	case <-g.mesh.started:
		return true
	default:
		return false
	}
}

func (g gate) InterceptAccept(network.ConnMultiaddrs) bool {
	select {
	case <-g.mesh.started:
		return true
	case <-g.mesh.ctx.Done():
		return false
	}
}

func (g gate) InterceptPeerDial(peer.ID) bool                      { return g.open() }
func (g gate) InterceptAddrDial(peer.ID, multiaddr.Multiaddr) bool { return true }

func (g gate) InterceptSecured(network.Direction, peer.ID, network.ConnMultiaddrs) bool { return true }

func (g gate) InterceptUpgraded(network.Conn) (bool, control.DisconnectReason) { return true, 0 }
