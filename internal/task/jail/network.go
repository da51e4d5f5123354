package jail

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"forage/internal/task/tunnel"
)

// These are the task's addresses on its link. No other machine ever sees them.
var taskIPv4, taskIPv6 = netip.MustParseAddr("192.0.0.2"), netip.MustParseAddr("fd66:6f72:6167::2")

// buildNetwork sets up the jail's own network, and opens the sockets through which the worker's tunnel serves it.
func (w *warden) buildNetwork() error {
	loopback, err := netlink.LinkByName("lo")
	if err == nil {
		err = netlink.LinkSetUp(loopback)
	}
	// The node's addresses lead to the task itself, so that it can listen under the node's name.
	for _, addr := range w.Network.Node.Addresses {
		err = cmp.Or(err, unlessIPv6(addr, addAddress(loopback, addr)))
	}
	if err != nil {
		return fmt.Errorf("set up loopback: %w", err)
	}
	for _, service := range w.Network.Services {
		err := w.listen(service, rolePort, unix.SOCK_STREAM)
		if err == nil && slices.Contains(w.Network.Node.NameServers, service) {
			err = w.listen(service, roleNames, unix.SOCK_DGRAM)
		}
		if unlessIPv6(service.Addr(), err) != nil {
			return fmt.Errorf("listen at %s: %w", service, err)
		}
	}
	for _, at := range w.Network.HomePorts {
		if err := w.listen(at, roleHomePort, unix.SOCK_STREAM); err != nil {
			return fmt.Errorf("listen at %s: %w", at, err)
		}
	}
	if !w.Walls.Link {
		return nil
	}
	if err := w.buildLink(); err != nil {
		return fmt.Errorf("make a link out of it, which takes the kernel's modules veth and af_packet: %w", err)
	}
	return nil
}

// unlessIPv6 drops an error about an address of IPv6, since a machine may have that turned off.
func unlessIPv6(addr netip.Addr, err error) error {
	if addr.Is6() {
		return nil
	}
	return err
}

func addAddress(to netlink.Link, addr netip.Addr) error {
	alone := &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(addr.BitLen(), addr.BitLen())}
	return netlink.AddrReplace(to, &netlink.Addr{IPNet: alone, Flags: unix.IFA_F_NODAD})
}

// SocketAddress returns an address as the kernel takes it.
func SocketAddress(at netip.AddrPort) (family int, address unix.Sockaddr) {
	if at.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Port: int(at.Port()), Addr: at.Addr().As4()}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Port: int(at.Port()), Addr: at.Addr().As16()}
}

func (w *warden) listen(at netip.AddrPort, r role, kind int) error {
	family, address := SocketAddress(at)
	socket, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = unix.Bind(socket, address)
	}
	if err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(socket, unix.SOMAXCONN)
	}
	if err == nil {
		w.hand(r, socket)
	}
	return err
}

// buildLink routes all else to one end of a pair of interfaces, and opens a packet socket at the other.
// A tun device would do the same, but /dev/net/tun is often closed or absent.
func (w *warden) buildLink() error {
	// One segment for each frame keeps the kernel from joining datagrams.
	near := &netlink.Veth{PeerName: "tunnel", PeerMTU: tunnel.MTU}
	near.LinkAttrs = netlink.LinkAttrs{Name: "eth0", MTU: tunnel.MTU, HardwareAddr: tunnel.TaskMAC, TxQLen: -1, GSOMaxSegs: 1}
	if err := netlink.LinkAdd(near); err != nil {
		return err
	}
	far, err := netlink.LinkByName(near.PeerName)
	if err != nil {
		return err
	}
	if err := cmp.Or(netlink.LinkSetARPOff(near), netlink.LinkSetUp(far), netlink.LinkSetUp(near)); err != nil {
		return err
	}
	for _, addr := range [...]netip.Addr{taskIPv4, taskIPv6} {
		everywhere := &net.IPNet{IP: make(net.IP, addr.BitLen()/8), Mask: net.CIDRMask(0, addr.BitLen())}
		err := cmp.Or(addAddress(near, addr), netlink.RouteAdd(&netlink.Route{LinkIndex: near.Index, Dst: everywhere}))
		if unlessIPv6(addr, err) != nil {
			return err
		}
	}
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	w.hand(roleLink, socket)
	_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUF, 4<<20) // the kernel gives as much of that as it may
	allProtocols := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	return unix.Bind(socket, &unix.SockaddrLinklayer{Protocol: allProtocols, Ifindex: far.Attrs().Index})
}
