package mesh

import (
	"context"
	"net"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/transport"
	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"forage/internal/proxy"
)

// proxied is the TCP transport of a site that has a proxy. libp2p's own would resolve host names here, and would take the proxy's
// address for the other site's.
type proxied struct {
	transport.Transport
	route     *proxy.Route
	upgrader  transport.Upgrader
	resources network.ResourceManager
}

// carried returns an address as HOST:PORT, if it is dialled through the proxy.
func (p *proxied) carried(addr multiaddr.Multiaddr) (string, bool) {
	if len(addr) != 2 || addr[1].Code() != multiaddr.P_TCP {
		return "", false
	}
	address := net.JoinHostPort(addr[0].Value(), addr[1].Value())
	return address, p.route.Carries(address)
}

// SkipResolve implements transport.SkipResolver.
func (p *proxied) SkipResolve(_ context.Context, addr multiaddr.Multiaddr) bool {
	_, carried := p.carried(addr)
	return carried
}

func (p *proxied) CanDial(addr multiaddr.Multiaddr) bool {
	_, carried := p.carried(addr)
	return carried || p.Transport.CanDial(addr)
}

func (p *proxied) Dial(ctx context.Context, addr multiaddr.Multiaddr, id peer.ID) (transport.CapableConn, error) {
	address, carried := p.carried(addr)
	if !carried {
		return p.Transport.Dial(ctx, addr, id)
	}
	scope, err := p.resources.OpenConnection(network.DirOutbound, true, addr)
	if err != nil {
		return nil, err
	}
	conn, err := p.route.Dial(ctx, address)
	if err != nil {
		scope.Done()
		return nil, err
	}
	local, _ := manet.FromNetAddr(conn.LocalAddr()) // it is a TCP address
	return p.upgrader.Upgrade(ctx, p, tunnelled{conn, local, addr}, network.DirOutbound, id, scope)
}

type tunnelled struct {
	net.Conn
	local, remote multiaddr.Multiaddr
}

func (t tunnelled) LocalMultiaddr() multiaddr.Multiaddr  { return t.local }
func (t tunnelled) RemoteMultiaddr() multiaddr.Multiaddr { return t.remote }
