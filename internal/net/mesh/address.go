package mesh

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"syscall"

	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
)

const (
	maxAddrs      = 16
	maxAddrLength = 320 // a host name has up to 253 characters
	listenAdvice  = "set another with --listen HOST:PORT, or as the listen address in config.toml"
)

// endpoint is a parsed listen address.
type endpoint struct {
	name string // if the address gave one
	ip   netip.Addr
	port uint16
}

func parseEndpoint(listen string) (endpoint, error) {
	name, portText, err := net.SplitHostPort(listen)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return endpoint{}, fmt.Errorf("the listen address %q is not HOST:PORT with a port up to 65535; %s", listen, listenAdvice)
	}
	if ip, err := netip.ParseAddr(cmp.Or(name, "0.0.0.0")); err == nil {
		return endpoint{ip: ip.Unmap(), port: uint16(port)}, nil
	}
	resolved, err := net.ResolveTCPAddr("tcp", listen)
	if err != nil {
		return endpoint{}, fmt.Errorf("cannot find the host of the listen address %q: %w; %s", listen, err, listenAdvice)
	}
	return endpoint{name: name, ip: resolved.AddrPort().Addr().Unmap(), port: uint16(port)}, nil
}

func (e endpoint) at(ip netip.Addr) (multiaddr.Multiaddr, error) {
	return manet.FromNetAddr(net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, e.port)))
}

func (e endpoint) dialable() ([]multiaddr.Multiaddr, error) {
	ips := []netip.Addr{e.ip}
	if e.ip.IsUnspecified() {
		var err error
		if ips, err = interfaceIPs(e.ip.Is4()); err != nil {
			return nil, fmt.Errorf("cannot list this machine's addresses: %w; name one with --listen HOST:PORT", err)
		}
	}
	var addrs []multiaddr.Multiaddr
	if e.name != "" {
		named, err := multiaddr.NewMultiaddr(fmt.Sprintf("/dns/%s/tcp/%d", e.name, e.port))
		if err != nil {
			return nil, fmt.Errorf("cannot use the host name %q: %w; %s", e.name, err, listenAdvice)
		}
		addrs = append(addrs, named)
	}
	for _, ip := range ips {
		addr, err := e.at(ip)
		if err != nil {
			return nil, fmt.Errorf("cannot use the address %s: %w; %s", ip, err, listenAdvice)
		}
		addrs = append(addrs, addr)
	}
	return addrs, nil
}

// interfaceIPs lists this machine's addresses of one family: public, then private, then loopback.
func interfaceIPs(v4 bool) ([]netip.Addr, error) {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	var public, private, loopback []netip.Addr
	for _, addr := range addrs {
		prefix, err := netip.ParsePrefix(addr.String())
		switch ip := prefix.Addr(); {
		case err != nil || ip.Is4() != v4:
		case ip.IsLoopback():
			loopback = append(loopback, ip)
		case ip.IsPrivate():
			private = append(private, ip)
		case ip.IsGlobalUnicast():
			public = append(public, ip)
		}
	}
	ips := slices.Concat(public, private, loopback)
	return ips[:min(len(ips), maxAddrs)], nil
}

// Addrs returns where others can dial a site that listens on HOST:PORT, or nothing if listen is
// empty. It needs no running peer. 0.0.0.0 stands for each of this machine's addresses.
func Addrs(listen string) ([]multiaddr.Multiaddr, error) {
	if listen == "" {
		return nil, nil
	}
	e, err := parseEndpoint(listen)
	if err != nil {
		return nil, err
	}
	if e.port == 0 {
		return nil, fmt.Errorf("the listen address %q has no fixed port that other sites could dial; %s", listen, listenAdvice)
	}
	return e.dialable()
}

// Announced returns the address for a HOST:PORT that an admin announces. A host name is resolved by those who dial it,
// and not here, since on this side of a firewall it may mean nothing or another machine.
func Announced(announce string) ([]multiaddr.Multiaddr, error) {
	name, port, _ := net.SplitHostPort(announce)
	kind := "dns"
	if ip, err := netip.ParseAddr(name); err == nil && ip.Is4() {
		kind = "ip4"
	} else if err == nil {
		kind = "ip6"
	}
	addr, err := multiaddr.NewMultiaddr("/" + kind + "/" + name + "/tcp/" + port)
	if err != nil {
		return nil, fmt.Errorf("cannot announce %q: %w; "+
			"set announce in config.toml to a HOST:PORT that other sites can dial", announce, err)
	}
	return []multiaddr.Multiaddr{addr}, nil
}

func (m *Mesh) listens() bool { return m.endpoint.ip.IsValid() }

// Addrs returns the addresses that this site announces. Unless set, they follow the machine's interfaces.
func (m *Mesh) Addrs() []multiaddr.Multiaddr { return m.announced(m.host.Network().ListenAddresses()) }

func (m *Mesh) announced(listening []multiaddr.Multiaddr) []multiaddr.Multiaddr {
	listening = slices.DeleteFunc(slices.Clone(listening), isRelayed)
	if len(listening) == 0 {
		return nil
	}
	if m.announce != nil {
		return slices.Clone(m.announce)
	}
	addrs, err := m.endpoint.bound(listening).dialable()
	if err != nil {
		m.log.Warn("announcing no address", "error", err)
	}
	return addrs
}

func (m *Mesh) listen(listen string) error {
	addr, err := m.endpoint.at(m.endpoint.ip)
	if err == nil {
		err = swarmOf(m.host).AddListenAddr(addr)
	}
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("cannot listen on %s: the port is in use; stop the program that has it, or %s", listen, listenAdvice)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("cannot listen on %s: this machine has no such address; %s", listen, listenAdvice)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("cannot listen on %s: ports below 1024 need root or the packaged service; %s", listen, listenAdvice)
	case err != nil:
		return fmt.Errorf("cannot listen on %s: %w; %s", listen, err, listenAdvice)
	}
	return nil
}

// bound returns the endpoint with the port that the kernel chose, if it was left to the kernel.
func (e endpoint) bound(listening []multiaddr.Multiaddr) endpoint {
	for _, addr := range listening {
		text, _ := addr.ValueForProtocol(multiaddr.P_TCP)
		if port, err := strconv.ParseUint(text, 10, 16); err == nil {
			e.port = uint16(port)
		}
	}
	return e
}

// parseAddrs keeps what is usable of a list that another site sent. Kinds of address that only a
// later version knows are skipped.
func parseAddrs(texts []string) []multiaddr.Multiaddr {
	var addrs []multiaddr.Multiaddr
	for _, text := range texts[:min(len(texts), maxAddrs)] {
		if len(text) > maxAddrLength {
			continue
		}
		if addr, err := multiaddr.NewMultiaddr(text); err == nil && !isRelayed(addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

func formatAddrs(addrs []multiaddr.Multiaddr) []string {
	texts := make([]string, len(addrs))
	for i, addr := range addrs {
		texts[i] = addr.String()
	}
	return texts
}

// seenFrom drops loopback addresses that came from another machine, where they mean something else.
func seenFrom(local, remote multiaddr.Multiaddr, addrs []multiaddr.Multiaddr) []multiaddr.Multiaddr {
	localIP, _ := manet.ToIP(local)
	remoteIP, err := manet.ToIP(remote)
	if err == nil && (remoteIP.IsLoopback() || remoteIP.Equal(localIP)) {
		return addrs
	}
	return slices.DeleteFunc(addrs, manet.IsIPLoopback)
}

func hasNew(found, tried []multiaddr.Multiaddr) bool {
	return slices.ContainsFunc(found, func(addr multiaddr.Multiaddr) bool { return !multiaddr.Contains(tried, addr) })
}
