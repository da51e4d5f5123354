package unixsock

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A process that may make no Unix socket connects through named pipes. It makes a pair of pipes beside the listener's
// pipe, one for each direction. It writes their name to the listener's pipe, and waits for one byte in reply.

const (
	nameBytes        = 26
	nameLetters      = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
	toward, backward = ".up", ".down"
)

type pipeListener struct {
	folder   *os.Root
	requests *os.File
	path     string
}

// ListenPipes is like Listen, but makes a named pipe, which Dial takes for a socket.
func ListenPipes(path string) (net.Listener, error) {
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, &fs.PathError{Op: "listen on", Path: path, Err: err}
	}
	folder, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	requests, err := openPipe(folder, filepath.Base(path), os.O_RDWR) // so that it never reads an end
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return &pipeListener{folder, requests, path}, nil
}

func openPipe(folder *os.Root, name string, flag int) (*os.File, error) {
	f, err := folder.OpenFile(name, flag|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || info.Mode().Type() != fs.ModeNamedPipe {
		return nil, errors.Join(unix.ENOTSOCK, f.Close())
	}
	return f, nil
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: l.path} }

func (l *pipeListener) Close() error {
	_ = l.folder.Remove(filepath.Base(l.path))
	return errors.Join(l.requests.Close(), l.folder.Close())
}

func (l *pipeListener) Accept() (net.Conn, error) {
	name := make([]byte, nameBytes)
	if _, err := io.ReadFull(l.requests, name); err != nil {
		return nil, net.ErrClosed
	} else if strings.Trim(string(name), nameLetters) != "" {
		return nil, unix.EINVAL
	}
	c, err := openPair(l.folder, "."+string(name)+toward, "."+string(name)+backward, l.Addr())
	if err != nil {
		return nil, err
	}
	_ = c.SetDeadline(time.Now().Add(time.Second))
	if _, err := c.Write([]byte{0}); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, c.SetDeadline(time.Time{})
}

func openPair(folder *os.Root, in, out string, address net.Addr) (c *pipeConn, err error) {
	c = &pipeConn{address: address}
	if c.in, err = openPipe(folder, in, os.O_RDONLY); err != nil {
		return nil, err
	}
	if c.out, err = openPipe(folder, out, os.O_WRONLY); err != nil {
		return nil, errors.Join(err, c.in.Close())
	}
	return c, nil
}

func isPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Type() == fs.ModeNamedPipe
}

func dialPipes(ctx context.Context, path string) (net.Conn, error) {
	folder, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	name := rand.Text()[:nameBytes]
	for _, pipe := range [...]string{"." + name + toward, "." + name + backward} {
		if err := unix.Mkfifo(filepath.Join(folder.Name(), pipe), 0o600); err != nil {
			return nil, &fs.PathError{Op: "connect to", Path: path, Err: err}
		}
		defer func() { _ = folder.Remove(pipe) }()
		// This stands in for the other end until the listener has opened that.
		both, err := openPipe(folder, pipe, os.O_RDWR)
		if err != nil {
			return nil, err
		}
		defer both.Close()
	}
	requests, err := openPipe(folder, filepath.Base(path), os.O_WRONLY)
	if err != nil {
		return nil, &fs.PathError{Op: "connect to", Path: path, Err: unix.ECONNREFUSED}
	}
	defer requests.Close()
	c, err := openPair(folder, "."+name+backward, "."+name+toward, &net.UnixAddr{Net: "unix", Name: path})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	if _, err = requests.WriteString(name); err == nil {
		_, err = c.Read(make([]byte, 1))
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

type pipeConn struct {
	in, out *os.File
	address net.Addr
}

func (c *pipeConn) Read(p []byte) (int, error)         { return c.in.Read(p) }
func (c *pipeConn) Write(p []byte) (int, error)        { return c.out.Write(p) }
func (c *pipeConn) Close() error                       { return errors.Join(c.in.Close(), c.out.Close()) }
func (c *pipeConn) LocalAddr() net.Addr                { return c.address }
func (c *pipeConn) RemoteAddr() net.Addr               { return c.address }
func (c *pipeConn) SetReadDeadline(t time.Time) error  { return c.in.SetReadDeadline(t) }
func (c *pipeConn) SetWriteDeadline(t time.Time) error { return c.out.SetWriteDeadline(t) }

func (c *pipeConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
