// Package gate decides, on a node, which connections a confined task may make. It adds to the admin's list (package
// reach) what only the node knows: its own addresses, its name servers, and what the listed names resolve to.
//
// A gate only decides, and answers the task's questions to name servers (names.go). Two packages enforce what it
// decides: package tunnel for a task with a network of its own, and the guard of package sandbox for any other.
//
// A Gate is safe for concurrent use. Its mu is never held across a look-up.
package gate

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/miekg/dns"

	"forage/internal/reach"
)

// freshFor is how long a reading of the node's addresses, or a look-up of the listed hosts, is trusted.
const freshFor = 10 * time.Second

// Gate judges the connections of one task at a time.
type Gate struct {
	list *reach.List
	// Redirects has the port of loopback that Route gives in place of another there. It is set before the gate is used.
	Redirects map[uint16]uint16

	// lookUps is held while the listed hosts are looked up, and guards hostsLookedUp.
	lookUps       sync.Mutex
	hostsLookedUp time.Time

	mu       sync.Mutex
	node     Node
	nodeRead time.Time
	// names has the listed names that have resolved to each address.
	names  map[netip.Addr][]string
	denied string // the first address or name since TakeDenied
	// standIns answer in place of the name servers, for a task that shares the node's network.
	standIns map[netip.AddrPort]net.Listener
	closed   bool
}

// New returns a gate for the entries of confinement.reach.
func New(entries []string) (*Gate, error) {
	list, err := reach.Parse(entries)
	if err != nil {
		return nil, err
	}
	return &Gate{list: list, names: map[netip.Addr][]string{}, standIns: map[netip.AddrPort]net.Listener{}}, nil
}

// Close ends what Route has started.
func (g *Gate) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	for _, listener := range g.standIns {
		_ = listener.Close()
	}
}

// Node is the node's place in the network.
type Node struct {
	// Addresses are its own, without those of loopback, and those of IPv6 that hold for one link only.
	Addresses   []netip.Addr
	NameServers []netip.AddrPort
	// unknown says that the addresses could not be read, so that any address may be the node's.
	unknown bool
}

// ReadNode asks the kernel, and reads /etc/resolv.conf.
func ReadNode() Node {
	found, err := net.InterfaceAddrs()
	node := Node{unknown: err != nil}
	for _, address := range found {
		prefix, _ := netip.ParsePrefix(address.String())
		if addr := prefix.Addr(); addr.IsGlobalUnicast() || addr.Is4() && addr.IsLinkLocalUnicast() {
			node.Addresses = append(node.Addresses, addr)
		}
	}
	const maxServers, port = 3, 53 // as in the C library
	servers := []string{"127.0.0.1"}
	if config, err := dns.ClientConfigFromFile("/etc/resolv.conf"); err == nil && len(config.Servers) > 0 {
		servers = config.Servers[:min(len(config.Servers), maxServers)]
	}
	for _, server := range servers {
		if addr, err := netip.ParseAddr(server); err == nil {
			node.NameServers = append(node.NameServers, netip.AddrPortFrom(addr, port))
		}
	}
	return node
}

// Has reports whether an address leads to the node itself.
func (n Node) Has(addr netip.Addr) bool {
	return addr.IsLoopback() || addr.IsUnspecified() || slices.Contains(n.Addresses, addr) || n.unknown
}

// Node returns a recent reading.
func (g *Gate) Node() Node {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.nodeRead) > freshFor {
		g.node, g.nodeRead = ReadNode(), time.Now()
	}
	return g.node
}

// IsNameServer reports whether the gate should answer in place of an address.
func (g *Gate) IsNameServer(to netip.AddrPort) bool {
	return slices.Contains(g.Node().NameServers, to)
}

// Services returns the ports of the node itself that the task may reach, its name servers included.
func (g *Gate) Services() []netip.AddrPort {
	node := g.Node()
	services := slices.Concat(g.list.Services(), node.NameServers)
	slices.SortFunc(services, netip.AddrPort.Compare)
	return slices.DeleteFunc(slices.Compact(services), func(to netip.AddrPort) bool { return !node.Has(to.Addr()) })
}

// Allows judges a connection. The address must not be an IPv4 address in IPv6's form.
func (g *Gate) Allows(to netip.AddrPort) bool {
	if g.Node().Has(to.Addr()) {
		return slices.Contains(g.list.Services(), to)
	}
	if g.list.Allows(to, g.namesOf(to.Addr())) {
		return true
	}
	g.lookUpHosts() // the task may have found the address in /etc/hosts, unseen by the gate
	return g.list.Allows(to, g.namesOf(to.Addr()))
}

// Route returns where to connect for a task that shares the node's network. It reports false if the task may not.
func (g *Gate) Route(to netip.AddrPort) (netip.AddrPort, bool) {
	if g.IsNameServer(to) {
		return g.standIn(to)
	}
	if port := g.Redirects[to.Port()]; port != 0 && to.Addr() == netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
		return netip.AddrPortFrom(to.Addr(), port), true
	}
	return to, g.Allows(to)
}

// NoteDenied records an address or a name that the task was kept from, so that its owner can be told.
func (g *Gate) NoteDenied(destination string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.denied == "" {
		g.denied = destination
	}
}

// TakeDenied returns the first address or name that was denied since the last call, or "". A nil gate denies nothing.
func (g *Gate) TakeDenied() (denied string) {
	if g != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		denied, g.denied = g.denied, ""
	}
	return denied
}
