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
	"forage/internal/task/workerwire"
	"forage/internal/wire"
)

// maxCalls bounds the connections that one task holds to its home. More wait their turn.
const maxCalls = 32

func (a *attempt) doorPath() string { return a.tmp + "/.forage" }

// openDoor gives the task a socket, which lies in a folder that only it can reach.
func (a *attempt) openDoor() (err error) {
	var door net.Listener
	if a.Confined && a.Task.Image == "" && !a.worker.sandbox.AllowsSockets() {
		door, err = unixsock.ListenPipes(a.doorPath())
	} else {
		door, err = unixsock.Listen(a.doorPath())
	}
	if err != nil {
		return fmt.Errorf("make the task's socket: %w", err)
	}
	if a.door = door; a.account.Credential() != nil {
		err = os.Lchown(a.doorPath(), a.account.UID, a.account.GID)
	}
	go a.takeCalls(door)
	return err
}

func (a *attempt) takeCalls(door net.Listener) {
	ctx, hangUp := context.WithCancel(a.held)
	defer hangUp()
	for calls := make(chan struct{}, maxCalls); ; {
		conn, err := door.Accept()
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

// connectHome waits for a peer or a home that is away, as the task's result would, until the task hangs up.
func (a *attempt) connectHome(ctx context.Context, task net.Conn) {
	defer task.Close()
	said := bufio.NewReaderSize(task, 64<<10)
	for delay := a.worker.redialPeriod(); !a.tryHome(ctx, wire.Rest(task, said)); delay = min(2*delay, 5*time.Second) {
		_ = task.SetReadDeadline(time.Now().Add(time.Millisecond))
		_, err := said.Peek(said.Size())
		_ = task.SetReadDeadline(time.Time{})
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) || !clock.Sleep(ctx, delay) {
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
