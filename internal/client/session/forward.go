package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"forage/internal/clock"
	"forage/internal/sockets"
	"forage/internal/streams"
)

// Opener opens a stream to a task's port.
type Opener func(context.Context) (io.ReadWriteCloser, error)

var errStranger = errors.New("a connection was refused, since no program of your account has it open")

// Forward listens on a port of loopback until ctx ends, and returns the address. It gives each connection a stream, and
// tells of any for which it cannot.
func Forward(ctx context.Context, local uint16, open Opener, tell func(error)) (address string, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(local)})
	if err != nil {
		return "", fmt.Errorf("cannot listen on the local port %d: %w", local, errors.Unwrap(err))
	}
	Serve(ctx, listener, open, tell, os.Getuid())
	return listener.Addr().String(), nil
}

// Serve is like Forward, for a listener that is open already. It serves the programs of some accounts, in the background.
func Serve(ctx context.Context, listener *net.TCPListener, open Opener, tell func(error), accounts ...int) {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for ctx.Err() == nil {
			conn, err := listener.AcceptTCP()
			if err != nil {
				clock.Sleep(ctx, 100*time.Millisecond)
				continue
			}
			go func() {
				if err := carry(ctx, conn, open, accounts); err != nil && ctx.Err() == nil {
					tell(err)
				}
			}()
		}
	}()
}

// carry refuses other accounts, since every user of a shared machine can connect to its loopback.
func carry(ctx context.Context, conn *net.TCPConn, open Opener, accounts []int) error {
	var stream io.ReadWriteCloser
	err := errStranger
	if client, isKnown := sockets.Client(conn); isKnown && slices.Contains(accounts, client.UID) {
		stream, err = open(ctx)
	}
	if err != nil {
		_ = conn.SetLinger(0)
		return errors.Join(err, conn.Close())
	}
	streams.NewConn(stream).CarryPort(ctx, conn)
	return nil
}
