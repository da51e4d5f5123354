package worker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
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

func (a *attempt) apiSocketPath() string { return a.tmp + apiSocketName }

// openAPISocket makes the socket through which the task reaches the API at its home. The socket lies in the task's
// TMPDIR, which no other task can reach. A task that may make no Unix socket gets a named pipe in its place.
func (a *attempt) openAPISocket() (err error) {
	var apiSocket net.Listener
	if a.walls.Sockets == sandbox.DeniedSockets {
		apiSocket, err = unixsock.ListenPipes(a.apiSocketPath())
	} else {
		apiSocket, err = unixsock.Listen(a.apiSocketPath())
	}
	if err != nil {
		return fmt.Errorf("make the task's socket: %w", err)
	}
	a.apiSocket = apiSocket
	if a.account.Credential() != nil {
		err = os.Lchown(a.apiSocketPath(), a.account.UID, a.account.GID)
	}
	go a.takeCalls(apiSocket)
	return err
}

func (a *attempt) takeCalls(apiSocket net.Listener) {
	ctx, hangUp := context.WithCancel(a.logCtx)
	defer hangUp()
	for calls := make(chan struct{}, maxCalls); ; {
		conn, err := apiSocket.Accept()
		if errors.Is(err, net.ErrClosed) || err != nil && !clock.Sleep(ctx, 100*time.Millisecond) {
			return
		} else if err != nil {
			continue
		}
		select {
		case calls <- struct{}{}:
		case <-ctx.Done():
			_ = conn.Close()
			return
		}
		go func() {
			a.connectHome(ctx, conn)
			<-calls
		}()
	}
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
		wire.Splice(task, wire.Rest(peer, r))
	}
	return err == nil
}
