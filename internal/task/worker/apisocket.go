package worker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"forage/internal/clock"
	"forage/internal/net/unixsock"
	"forage/internal/task/sandbox"
	"forage/internal/task/workerwire"
	"forage/internal/wire"
)

// maxCalls bounds the connections that one task holds to its home. More wait their turn.
const maxCalls = 32

// apiSocketName is the socket's name in the task's TMPDIR.
const apiSocketName = "/.forage"

// apiSocket is the socket through which a task reaches the API at its home. It lies in the task's TMPDIR, which no other task
// can reach. A lodging passes its socket on to the next task, since making one costs a third as much as forking a command.
type apiSocket struct {
	listener net.Listener
	path     string
	made     os.FileInfo
	// callers is nil between tasks.
	callers atomic.Pointer[callers]
	called  atomic.Bool
}

// callers is one task's use of an apiSocket.
type callers struct {
	attempt *attempt
	ctx     context.Context
	hangUp  context.CancelFunc
	// open has a value for each connection.
	open chan struct{}
}

// openAPISocket lets the task call its home.
func (a *attempt) openAPISocket() (err error) {
	if a.lodging != nil && a.lodging.apiSocket != nil {
		a.apiSocket = a.lodging.apiSocket
	} else if a.apiSocket, err = a.newAPISocket(); err != nil {
		return fmt.Errorf("make the task's socket: %w", err)
	} else if a.lodging != nil {
		a.lodging.apiSocket = a.apiSocket
	}
	c := &callers{attempt: a, open: make(chan struct{}, maxCalls)}
	c.ctx, c.hangUp = context.WithCancel(a.logCtx)
	a.apiSocket.callers.Store(c)
	return nil
}

// closeAPISocket ends the task's calls.
func (a *attempt) closeAPISocket() {
	if a.apiSocket == nil {
		return
	}
	a.apiSocket.callers.Swap(nil).hangUp()
	if a.lodging == nil {
		a.apiSocket.close()
	}
}

// newAPISocket gives a task that may make no Unix socket a named pipe in its place.
func (a *attempt) newAPISocket() (*apiSocket, error) {
	listen := unixsock.Listen
	if a.walls.Sockets == sandbox.DeniedSockets {
		listen = unixsock.ListenPipes
	}
	path := a.tmp + apiSocketName
	listener, err := listen(path)
	if err != nil {
		return nil, err
	}
	s := &apiSocket{listener: listener, path: path}
	if a.account.Credential() != nil {
		err = os.Lchown(path, a.account.UID, a.account.GID)
	}
	if err == nil {
		s.made, err = os.Lstat(path)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	go s.takeCalls()
	return s, nil
}

func (s *apiSocket) close() { _ = s.listener.Close() }

// isLikeNew reports whether no task has called the socket, or has changed its file.
func (s *apiSocket) isLikeNew() bool {
	now, err := os.Lstat(s.path)
	return err == nil && os.SameFile(now, s.made) && now.Mode() == s.made.Mode() && now.ModTime().Equal(s.made.ModTime()) &&
		now.Sys().(*syscall.Stat_t).Ctim == s.made.Sys().(*syscall.Stat_t).Ctim && !s.called.Load()
}

func (s *apiSocket) takeCalls() {
	for {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond)
			continue
		}
		s.called.Store(true)
		// A call that the last task made as it ended must not pass for the next one's. Its caller is gone by now.
		if c := s.callers.Load(); c == nil || unixsock.HungUp(conn) || !c.take(conn) {
			_ = conn.Close()
		}
	}
}

// take waits for a connection's turn, and reports false if the task ends first.
func (c *callers) take(conn net.Conn) bool {
	select {
	case c.open <- struct{}{}:
	case <-c.ctx.Done():
		return false
	}
	go func() {
		c.attempt.connectHome(c.ctx, conn)
		<-c.open
	}()
	return true
}

// connectHome joins one of the task's connections to its home. If the peer or the home is away, it keeps trying
// until the task hangs up.
func (a *attempt) connectHome(ctx context.Context, task net.Conn) {
	defer task.Close()
	buffered := bufio.NewReaderSize(task, 64<<10)
	backoff := clock.Backoff{First: a.worker.redialPeriod(), Max: 5 * time.Second}
	for !a.tryHome(ctx, wire.Rest(task, buffered)) {
		// Reading ahead is the only way to learn that the task has hung up.
		_ = task.SetReadDeadline(time.Now().Add(time.Millisecond))
		_, err := buffered.Peek(buffered.Size())
		_ = task.SetReadDeadline(time.Time{})
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) || !backoff.Sleep(ctx) {
			return
		}
	}
}

func (a *attempt) tryHome(ctx context.Context, task net.Conn) (reached bool) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	peer, err := a.worker.dial(ctx, workerwire.Hello{Call: &workerwire.Call{Attempt: a.Attempt, Home: a.Home}})
	if err != nil {
		return false
	}
	r := bufio.NewReader(peer)
	if _, err = readReply(r); err == nil {
		wire.SpliceCalls(task, wire.Rest(peer, r))
	}
	return err == nil
}
