// Package unixsock opens Unix sockets at paths of any length, and tells who is at the other end.
//
// A path that is too long for a socket address is reached through a descriptor of its folder, under /proc/self/fd.
// For a confined task that may make no socket at all, ListenPipes imitates one with named pipes (pipes.go). Dial
// finds out which of the two is at a path, so callers need not know.
package unixsock

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// maxPath is what fits in a socket address, less the final NUL.
const maxPath = 107

// Listen makes a socket at path, in place of one that nothing answers. If something does answer,
// the error is syscall.EADDRINUSE. Closing the listener removes the socket.
func Listen(path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := Dial(context.Background(), path); err == nil {
			_ = conn.Close()
		} else if errors.Is(err, unix.ECONNREFUSED) {
			_ = os.Remove(path) // binding reports a failure
		}
	}
	inner, err := withAddress("listen on", path, func(address string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: address})
	})
	if err != nil {
		return nil, err
	}
	// The address may name a descriptor that is closed by now.
	inner.SetUnlinkOnClose(false)
	return &listener{Listener: inner, path: path}, nil
}

type listener struct {
	net.Listener
	path   string
	remove sync.Once
}

func (l *listener) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: l.path} }

func (l *listener) Close() error {
	l.remove.Do(func() { _ = os.Remove(l.path) })
	return l.Listener.Close()
}

// Dial connects to the socket at path. With no listener, the error is fs.ErrNotExist or
// syscall.ECONNREFUSED.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	if isPipe(path) {
		return dialPipes(ctx, path)
	}
	return withAddress("connect to", path, func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
}

// withAddress calls use with a name for path that fits in a socket address.
func withAddress[T any](op, path string, use func(address string) (T, error)) (T, error) {
	address := path
	// A leading @ would mean an abstract socket.
	if len(path) > maxPath || path != "" && path[0] == '@' {
		dir, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			var none T
			return none, &fs.PathError{Op: op, Path: path, Err: err}
		}
		defer func() { _ = unix.Close(dir) }()
		address = "/proc/self/fd/" + strconv.Itoa(dir) + "/" + filepath.Base(path)
	}
	result, err := use(address)
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno
	}
	if err != nil {
		return result, &fs.PathError{Op: op, Path: path, Err: err}
	}
	return result, nil
}

// Credentials returns the process and the user that made the other end of conn, as the kernel
// recorded them. The process is 0 if it lies outside this PID namespace.
func Credentials(conn net.Conn) (pid, uid int, err error) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return 0, 0, fmt.Errorf("a %T carries no credentials; connect through a Unix socket", conn)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, 0, err
	}
	var credentials *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		credentials, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(controlErr, err); err != nil {
		return 0, 0, fmt.Errorf("read the caller's credentials: %w", err)
	}
	return int(credentials.Pid), int(credentials.Uid), nil
}

// HungUp reports whether the other end of a socket has been closed. It is false for a pair of pipes.
func HungUp(conn net.Conn) (hungUp bool) {
	socket, isSocket := conn.(*net.UnixConn)
	if !isSocket {
		return false
	}
	raw, err := socket.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			state := []unix.PollFd{{Fd: int32(fd)}}
			_, _ = unix.Poll(state, 0) // A call that does not wait is interrupted only if it has found nothing.
			hungUp = state[0].Revents&unix.POLLHUP != 0
		})
	}
	return hungUp || err != nil
}
