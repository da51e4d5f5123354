// Package reach reads the list of what a site's confined tasks may connect to, and judges addresses and names by it.
//
// The list is the setting confinement.reach. The package does no I/O and has no state. Package gate adds what only a
// node can know: its own addresses, and what the listed names resolve to.
package reach

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// All is the entry that sets no limit.
	All = "all"
	// Public is the entry for the public internet.
	Public = "public"

	maxEntries = 100
)

// List is a parsed setting. Its zero value allows nothing.
type List struct {
	public   bool
	networks []network
	never    []netip.Prefix
	hosts    []host
}

// anyPort is the port of an entry that names none.
const anyPort = 0

type network struct {
	prefix netip.Prefix
	port   uint16
}

type host struct {
	// name is in small letters, with no final dot. If it begins with a dot, it stands for every name that ends with it.
	name string
	port uint16
}

func (h host) isDomain() bool { return strings.HasPrefix(h.name, ".") }

func (h host) matches(name string) bool {
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	return name == h.name || h.isDomain() && strings.HasSuffix(name, h.name)
}

// Unlimited reports whether the entries set no limit at all.
func Unlimited(entries []string) bool { return slices.Equal(entries, []string{All}) }

// Parse reads entries that are not Unlimited.
func Parse(entries []string) (*List, error) {
	if len(entries) > maxEntries {
		return nil, fmt.Errorf("it has more than %d entries; list networks or domains in place of single hosts", maxEntries)
	}
	list := &List{}
	for _, entry := range entries {
		if err := list.add(entry); err != nil {
			return nil, fmt.Errorf("%.80q %w", entry, err)
		}
	}
	return list, nil
}

func (l *List) add(entry string) error {
	excluded, isExclusion := strings.CutPrefix(entry, "!")
	n, isNetwork := parseNetwork(excluded)
	switch {
	case entry == All:
		return errors.New("must stand alone, since it sets no limit")
	case entry == Public:
		l.public = true
	case isExclusion && (!isNetwork || n.port != anyPort):
		return errors.New(`must exclude an address or a network, like "!192.0.2.0/24"`)
	case isExclusion:
		l.never = append(l.never, n.prefix)
	case isNetwork && n.prefix.Addr().IsLoopback() && n.port == anyPort:
		return errors.New(`is on the node itself, so it needs a port, like "127.0.0.1:3128"`)
	case isNetwork:
		l.networks = append(l.networks, n)
	default:
		h, isHost := parseHost(entry)
		if !isHost {
			return errors.New(`is not "public", a network like "10.1.0.0/16", an address like "10.1.2.3:443", ` +
				`or a full name like "pypi.org" or "*.example.org:443"; to allow nothing, write []`)
		}
		l.hosts = append(l.hosts, h)
	}
	return nil
}

func parseNetwork(entry string) (network, bool) {
	single := func(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(plain(addr), plain(addr).BitLen()) }
	if prefix, err := netip.ParsePrefix(entry); err == nil {
		return network{prefix: prefix.Masked()}, !prefix.Addr().Is4In6()
	}
	if addr, err := netip.ParseAddr(entry); err == nil {
		return network{prefix: single(addr)}, true
	}
	to, err := netip.ParseAddrPort(entry)
	return network{single(to.Addr()), to.Port()}, err == nil && to.Port() != anyPort
}

func parseHost(entry string) (host, bool) {
	// A name needs a dot and a last part that is no number, so that a mistyped word or address is not taken for one.
	form := regexp.MustCompile(`^((?:\*\.)?(?:[a-z0-9_-]{1,63}\.)+[a-z][a-z0-9-]{0,62})(?::([1-9][0-9]*))?$`)
	parts := form.FindStringSubmatch(strings.ToLower(entry))
	if parts == nil {
		return host{}, false
	}
	port, err := strconv.ParseUint("0"+parts[2], 10, 16)
	return host{strings.TrimPrefix(parts[1], "*"), uint16(port)}, err == nil
}

// plain removes the two ways of writing an address that would keep it from matching its network.
func plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// Allows judges a connection to another machine. The names are those that are known to resolve to its address.
func (l *List) Allows(to netip.AddrPort, names []string) bool {
	addr := plain(to.Addr())
	onPort := func(port uint16) bool { return port == anyPort || port == to.Port() }
	if l.excludes(addr) {
		return false
	}
	if l.public && IsPublic(addr) {
		return true
	}
	if slices.ContainsFunc(l.networks, func(n network) bool { return n.prefix.Contains(addr) && onPort(n.port) }) {
		return true
	}
	// Strangers can add names to many domains, and could point one at the site's own network.
	return slices.ContainsFunc(l.hosts, func(h host) bool {
		return onPort(h.port) && slices.ContainsFunc(names, h.matches) && (!h.isDomain() || IsPublic(addr))
	})
}

func (l *List) excludes(addr netip.Addr) bool {
	return slices.ContainsFunc(l.never, func(p netip.Prefix) bool { return p.Contains(addr) || p.Contains(translated(addr)) })
}

// Services returns the entries that give both an address and a port. Only those can lead to the node itself.
func (l *List) Services() (services []netip.AddrPort) {
	for _, n := range l.networks {
		if n.port != anyPort && !l.excludes(n.prefix.Addr()) {
			services = append(services, netip.AddrPortFrom(n.prefix.Addr(), n.port))
		}
	}
	return services
}

// Hosts returns the names that are listed one by one.
func (l *List) Hosts() (names []string) {
	for _, h := range l.hosts {
		if !h.isDomain() {
			names = append(names, h.name)
		}
	}
	return names
}

// Lists reports whether an entry covers a name.
func (l *List) Lists(name string) bool {
	return slices.ContainsFunc(l.hosts, func(h host) bool { return h.matches(name) })
}

// MayLookUp reports whether a task may ask for a name. A question travels to the name's owner, so it could carry data out.
func (l *List) MayLookUp(name string) bool { return l.public || l.Lists(name) }
