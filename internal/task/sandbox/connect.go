package sandbox

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"forage/internal/sockets"
	"forage/internal/task/proc"
)

// A guard makes a task's connections itself, on the task's own socket and from its own copy of the address. If it let the
// call proceed, another thread of the task could change the address or the descriptor first.

// maxConnects bounds the connections that a guard is making at one time. Each may hold a thread.
const maxConnects = 256

// takeDescriptor returns this process's own descriptor for one of another process.
func takeDescriptor(pid, fd int) (int, error) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(process) }()
	return unix.PidfdGetfd(process, fd, 0)
}

func (r *request) connect() answer {
	const longestAddress = 128
	size := r.integer(2)
	if size < 2 || size > longestAddress {
		return outcome(unix.EINVAL)
	}
	address := r.read(1, size)
	if len(address) < size {
		return outcome(unix.EFAULT)
	}
	socket, err := takeDescriptor(proc.Leader(int(r.thread)), r.integer(0))
	if err != nil {
		return outcome(err)
	}
	defer func() { _ = unix.Close(socket) }()
	family, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN)
	switch {
	case err != nil:
	case binary.NativeEndian.Uint16(address) == unix.AF_UNSPEC: // this only disconnects
		err = r.connectTo(socket, address)
	case family == unix.AF_UNIX:
		err = r.connectUnix(socket, string(address[2:]))
	case (family == unix.AF_INET || family == unix.AF_INET6) && r.Network == GuardedNetwork:
		err = r.connectInternet(socket, address)
	default:
		err = r.connectTo(socket, address)
	}
	return outcome(err)
}

func isDatagram(socket int) bool {
	kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE)
	return kind == unix.SOCK_DGRAM
}

// connectTo connects as the task's account, since a server may ask the kernel who its client is.
func (g *guard) connectTo(socket int, address []byte) error {
	return g.account.become(func() error {
		for {
			_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(&address[0])), uintptr(len(address)))
			if errno == 0 {
				return nil
			} else if errno != unix.EINTR {
				return errno
			}
		}
	})
}

// connectUnix allows a socket that lies in the task's own folders, or an abstract one on which the task itself listens.
func (r *request) connectUnix(socket int, name string) error {
	unixAddress := func(name string) []byte { return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), name...) }
	if name == "" {
		return unix.EINVAL
	}
	if name[0] == 0 {
		if isDatagram(socket) { // its other end does not listen, so the guard cannot tell whose that is
			return unix.EACCES
		}
		if err := r.checkListeners(abstractListeners(name)); err != nil {
			return err
		}
		return r.connectTo(socket, unixAddress(name))
	}
	path, _, _ := strings.Cut(name, "\x00")
	var fd int
	err := r.account.Do(func() (err error) {
		fd, err = r.openPath(r.callerFile("cwd"), path, 0)
		return err
	})
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	// Where Landlock judges sockets, it also allows those in the admin's writable paths.
	place, err := os.Readlink(descriptorPath(fd))
	if err != nil || !r.owns(place) && (r.Landlock < socketsABI || !r.mayChange(place)) {
		return unix.EACCES
	}
	return r.connectTo(socket, unixAddress(descriptorPath(fd)))
}

// connectInternet allows what the task's gate does, and the ports of the node on which the task itself listens.
func (r *request) connectInternet(socket int, address []byte) error {
	to, err := parseAddress(address)
	if err != nil {
		return err
	}
	// A datagram socket is mute. Programs connect one to learn their own address, or to sort those of a server.
	if isDatagram(socket) {
		return r.connectTo(socket, address)
	}
	if route, allowed := r.Gate.Route(to); allowed {
		return r.connectTo(socket, redirected(address, route))
	}
	err = unix.EACCES
	if r.Gate.Node().Has(to.Addr()) {
		err = r.checkListeners(portListeners(to.Port()))
	}
	if err == nil {
		return r.connectTo(socket, address)
	} else if errors.Is(err, unix.EACCES) {
		r.Gate.NoteDenied(to.String())
	}
	return err
}

// These are the places of the parts of a sockaddr_in and a sockaddr_in6.
const portAt, ipv4At, ipv6At = 2, 4, 8

func parseAddress(address []byte) (netip.AddrPort, error) {
	var addr netip.Addr
	switch family := binary.NativeEndian.Uint16(address); {
	case family == unix.AF_INET && len(address) >= unix.SizeofSockaddrInet4:
		addr = netip.AddrFrom4([4]byte(address[ipv4At:]))
	case family == unix.AF_INET6 && len(address) >= ipv6At+16:
		addr = netip.AddrFrom16([16]byte(address[ipv6At:]))
	default:
		return netip.AddrPort{}, unix.EINVAL
	}
	return netip.AddrPortFrom(addr.Unmap(), binary.BigEndian.Uint16(address[portAt:])), nil
}

// redirected returns an address of the same family that leads to another place.
func redirected(address []byte, to netip.AddrPort) []byte {
	address = slices.Clone(address)
	binary.BigEndian.PutUint16(address[portAt:], to.Port())
	if binary.NativeEndian.Uint16(address) == unix.AF_INET {
		copy(address[ipv4At:], to.Addr().AsSlice())
	} else {
		*(*[16]byte)(address[ipv6At:]) = to.Addr().As16()
	}
	return address
}

// checkListeners fails unless there are such sockets, and all are the task's own.
func (g *guard) checkListeners(inodes []string) error {
	if len(inodes) == 0 {
		return unix.ECONNREFUSED
	} else if !proc.HoldSockets(g.Processes(), inodes) {
		return unix.EACCES
	}
	return nil
}

// unreadable stands in a list of inodes for sockets that could not be listed. No task holds it.
const unreadable = "unknown"

// portListeners returns the inodes of the TCP sockets that listen on a port, at any address.
func portListeners(port uint16) []string {
	listeners, err := sockets.Listeners(sockets.Self, port)
	if err != nil {
		return []string{unreadable}
	}
	return sockets.Inodes(listeners)
}

// abstractListeners returns the inodes of the Unix sockets that listen under an abstract name.
func abstractListeners(name string) (inodes []string) {
	const flags, inode, path, listening = 3, 6, 7, "00010000"
	// The kernel's table is ambiguous about white space, so a name counts as another that begins with the same word.
	firstWord := strings.Fields(strings.ReplaceAll(name, "\x00", "@"))[0]
	err := sockets.ReadTable("/proc/net/unix", path+1, func(fields []string) (more bool) {
		if fields[flags] == listening && fields[path] == firstWord {
			inodes = append(inodes, fields[inode])
		}
		return true
	})
	if err != nil {
		inodes = append(inodes, unreadable)
	}
	return inodes
}

// muteSocket returns a UDP socket that can never send. A guard could not judge where each datagram goes, but programs
// need such a socket to list the node's interfaces.
func muteSocket(family, flags int) (int, error) {
	socket, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|flags, 0)
	if err == nil {
		_ = unix.Shutdown(socket, unix.SHUT_RDWR) // this complains that the socket is not connected, but takes effect
	}
	return socket, err
}

// makeMuteSocket answers a task that asks for a datagram socket of IPv4 or IPv6.
func (r *request) makeMuteSocket() answer {
	kind, protocol := r.integer(1), r.integer(2)
	if kind&^(unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK) != unix.SOCK_DGRAM || protocol != 0 && protocol != unix.IPPROTO_UDP {
		return outcome(unix.EACCES)
	}
	socket, err := muteSocket(r.integer(0), kind&unix.SOCK_NONBLOCK)
	if err != nil {
		return outcome(err)
	}
	return r.handOver(socket, kind&unix.SOCK_CLOEXEC != 0)
}
