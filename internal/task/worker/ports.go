package worker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/sockets"
	"forage/internal/streams"
	"forage/internal/task/jail"
	"forage/internal/task/proc"
)

// dialPatience bounds the wait for a task's server to have room in its backlog.
const dialPatience = 20 * time.Second

// dialOwnPort connects to a port on which the task itself listens, and never to another program's.
func (a *attempt) dialOwnPort(ctx context.Context, port uint16) (*net.TCPConn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialPatience)
	defer cancel()
	at, err := a.ownListener(port)
	if err != nil {
		return nil, err
	}
	var conn net.Conn
	if task, inJail := a.tree.(*jail.Task); inJail && a.walls.OwnNetwork {
		conn, err = dialInJail(ctx, task, at)
	} else {
		err = a.account.Do(func() (err error) { // a server may ask the kernel who its client is
			conn, err = new(net.Dialer).DialContext(ctx, "tcp", at.String())
			return err
		})
	}
	if errors.Is(err, proc.ErrEnded) {
		return nil, streams.NotRunning
	} else if err != nil {
		return nil, streams.Refuse("cannot connect to the task's port %d: %v", port, err)
	}
	// On a shared network, another program may have taken the port meanwhile.
	if _, err := a.ownListener(port); err != nil && !a.walls.OwnNetwork {
		return nil, errors.Join(err, conn.Close())
	}
	return conn.(*net.TCPConn), nil
}

// ownListener returns an address at which the task listens on a port.
func (a *attempt) ownListener(port uint16) (netip.AddrPort, error) {
	network := sockets.Self
	if task, inJail := a.tree.(*jail.Task); inJail {
		network = strconv.Itoa(task.WardenPID())
	}
	listeners, _ := sockets.Listeners(network, port) // a table that cannot be read has none of the task's
	if a.walls.OwnNetwork {                          // the others there are those that the worker itself serves
		listeners = slices.DeleteFunc(listeners, func(s sockets.TCP) bool { return a.lodging.Serves(s.Local) })
	} else if len(listeners) > 0 && !a.holds(sockets.Inodes(listeners)) {
		listeners = nil
	}
	if len(listeners) == 0 {
		return netip.AddrPort{}, &streams.Verdict{Problem: fmt.Sprintf("the task does not listen on port %d", port), NotListening: true}
	}
	switch addr := listeners[0].Local.Addr(); addr {
	case netip.IPv4Unspecified():
		return netip.AddrPortFrom(loopback, port), nil
	case netip.IPv6Unspecified():
		return netip.AddrPortFrom(netip.IPv6Loopback(), port), nil
	}
	return listeners[0].Local, nil
}

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// holds reports whether the task's processes have some sockets open.
func (a *attempt) holds(inodes []string) (holds bool) {
	processes := a.tree.Processes()
	holds = proc.HoldSockets(processes, inodes)
	if !holds && a.account.Credential() != nil { // root may lack the privilege to look into another account's processes
		_ = a.account.Do(func() error {
			holds = proc.HoldSockets(processes, inodes)
			return nil
		})
	}
	return holds
}

// dialInJail connects a socket that was made in a task's own network.
func dialInJail(ctx context.Context, task *jail.Task, to netip.AddrPort) (net.Conn, error) {
	family, address := jail.SocketAddress(to)
	socket, err := task.Socket(family)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.SetWriteDeadline(time.Now()) })()
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	waitErr := raw.Write(func(fd uintptr) (done bool) {
		err = unix.Connect(int(fd), address)
		return !errors.Is(err, unix.EINPROGRESS) && !errors.Is(err, unix.EALREADY) && !errors.Is(err, unix.EINTR)
	})
	if waitErr != nil {
		return nil, waitErr
	} else if err != nil && !errors.Is(err, unix.EISCONN) {
		return nil, os.NewSyscallError("connect", err)
	}
	return net.FileConn(socket)
}
