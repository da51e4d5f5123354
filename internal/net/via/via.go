// Package via reaches a peer's socket on another machine, through ssh.
//
// A Tunnel runs one ssh, which starts `forage proxy` (Proxy) on the other machine. Every connection of a command is
// then one yamux stream over that ssh's standard input and output, so a password is asked for only once. The proxy
// connects each stream to the peer's socket, and the peer sees the account that ssh logged in to.
package via

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"forage/internal/wire"
)

const (
	// greeting ends whatever the login shell prints before the proxy starts.
	greeting   = "forage proxy 1\n"
	maxChatter = 1 << 20
	maxFrame   = 16 << 10
	// redialGap keeps a command that waits out a broken network from flooding the host with logins.
	redialGap = 2 * time.Second
)

// request opens a stream. Unless it names a Folder, the stream goes on as a connection to the peer.
type request struct {
	Folder string `cbor:"1,keyasint,omitempty"`
}

type reply struct {
	Problem string   `cbor:"1,keyasint,omitempty"`
	Folder  identity `cbor:"2,keyasint,omitzero"`
}

// identity tells a folder that two machines share from two that have one path.
type identity struct {
	Inode   uint64 `cbor:"1,keyasint"`
	Changed int64  `cbor:"2,keyasint"`
}

func identify(path string) identity {
	info, err := os.Stat(path)
	if err != nil {
		return identity{}
	}
	return identity{info.Sys().(*syscall.Stat_t).Ino, info.ModTime().Unix()}
}

// Tunnel is safe for concurrent use. It logs in again if the connection breaks.
type Tunnel struct {
	// SSH is a shell command, Host its destination, and Command the proxy's command line there.
	SSH, Host, Command string

	mu      sync.Mutex
	session *yamux.Session
	stop    func()
	triedAt time.Time
}

// Open logs in, unless that has been done.
func (t *Tunnel) Open(ctx context.Context) error {
	_, err := t.connected(ctx)
	return err
}

func (t *Tunnel) connected(ctx context.Context) (*yamux.Session, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.session != nil && !t.session.IsClosed() {
		return t.session, nil
	}
	t.hangUp()
	select {
	case <-time.After(time.Until(t.triedAt.Add(redialGap))):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { t.triedAt = time.Now() }()
	err := t.logIn(ctx)
	return t.session, err
}

func (t *Tunnel) logIn(ctx context.Context) error {
	// Ctrl-C must leave ssh alone, since `forage run` then cancels its job through it.
	ssh := exec.Command("/bin/sh", "-c", `trap '' INT HUP; exec `+t.SSH+` "$@"`, "ssh", "-T", "--", t.Host, t.Command)
	near, far := net.Pipe()
	input, err := ssh.StdinPipe()
	if err != nil {
		return err
	}
	var complaints strings.Builder
	ssh.Stdout, ssh.Stderr, ssh.WaitDelay = far, &complaints, time.Second
	if err := ssh.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() { _, _ = io.Copy(input, far) }()
	go func() {
		_ = ssh.Wait()
		_ = far.Close()
		close(exited)
	}()
	stop := func() {
		_ = near.Close()
		_ = ssh.Process.Signal(syscall.SIGTERM)
		<-exited
	}
	defer context.AfterFunc(ctx, stop)()
	if err := awaitGreeting(near); err != nil {
		stop()
		return cmp.Or(ctx.Err(), t.explain(ssh.ProcessState.ExitCode(), complaints.String()))
	}
	if t.session, err = yamux.Client(near, muxing(), nil); err != nil {
		stop()
		return err
	}
	t.stop = stop
	return nil
}

// awaitGreeting reads byte by byte, so as to take nothing of what follows.
func awaitGreeting(r io.Reader) error {
	var heard []byte
	for next := make([]byte, 1); len(heard) < maxChatter; {
		if _, err := io.ReadFull(r, next); err != nil {
			return err
		}
		heard = append(heard, next[0])
		if string(heard[max(len(heard)-len(greeting), 0):]) == greeting {
			return nil
		}
	}
	return errors.New("no greeting")
}

func (t *Tunnel) explain(status int, complaints string) error {
	const notFound, sshFailed = 127, 255
	lines := strings.Split(strings.TrimSpace(complaints), "\n")
	last := cmp.Or(strings.TrimSpace(lines[len(lines)-1]), "no message")
	switch status {
	case sshFailed:
		return fmt.Errorf("cannot log in to %s: %s; make `ssh %[1]s` work first", t.Host, strings.TrimSuffix(last, "."))
	case notFound:
		return fmt.Errorf("cannot run forage at %s: %s; "+
			"set FORAGE_VIA_PROGRAM to its path there, or FORAGE_SSH to the ssh here", t.Host, last)
	}
	return fmt.Errorf("at %s: %s", t.Host, strings.TrimPrefix(last, "forage: "))
}

func muxing() *yamux.Config {
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	return config
}

func (t *Tunnel) ask(ctx context.Context, question request) (net.Conn, reply, error) {
	session, err := t.connected(ctx)
	if err != nil {
		return nil, reply{}, err
	}
	stream, err := session.Open(ctx)
	if err != nil {
		return nil, reply{}, err
	}
	defer context.AfterFunc(ctx, func() { _ = stream.SetDeadline(time.Now()) })()
	var answer reply
	if err = wire.Write(stream, question); err == nil {
		// The peer says nothing unasked, so the buffer takes no more than the reply.
		answer, err = wire.Read[reply](bufio.NewReader(stream), maxFrame)
	}
	if err == nil && answer.Problem != "" {
		err = fmt.Errorf("at %s: %s", t.Host, answer.Problem)
	}
	if err != nil {
		_ = stream.Close()
		return nil, answer, err
	}
	return stream, answer, nil
}

// Dial connects to the peer.
func (t *Tunnel) Dial(ctx context.Context) (net.Conn, error) {
	conn, _, err := t.ask(ctx, request{})
	return conn, err
}

// Shares reports whether an absolute path is the same folder here and at the host.
func (t *Tunnel) Shares(ctx context.Context, folder string) bool {
	conn, answer, err := t.ask(ctx, request{Folder: folder})
	if err != nil {
		return false
	}
	_ = conn.Close()
	return answer.Folder != identity{} && answer.Folder == identify(folder)
}

// Close logs out.
func (t *Tunnel) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hangUp()
}

func (t *Tunnel) hangUp() {
	if t.session != nil {
		_ = t.session.Close()
		t.stop()
		t.session = nil
	}
}
