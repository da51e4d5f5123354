package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"forage/api"
	"forage/internal/net/unixsock"
	"forage/internal/peer/service"
)

// Socket is the door for the site's own users.
type Socket struct {
	server      *http.Server
	callers     *service.Callers
	connections connections
}

func newSocket(server *http.Server, callers *service.Callers) *Socket {
	s := &Socket{server: server, callers: callers}
	server.ConnContext, server.ConnState = s.identify, s.connections.changed
	return s
}

// Listen makes the socket at a path. Who may connect is decided by the mode of the site's directory, and what they may
// do by their account, so the socket itself is open to all.
func Listen(path string) (net.Listener, error) {
	listener, err := unixsock.Listen(path)
	if err != nil {
		return nil, fmt.Errorf("cannot make the socket %s: %w", path, err)
	}
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Serve answers requests until Close, and returns an error only if the listener fails.
func (s *Socket) Serve(listener net.Listener) error {
	if err := s.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close gives the requests in hand a second to be answered, and then hangs up on them.
func (s *Socket) Close() {
	grace, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s.server.Shutdown(grace) != nil {
		_ = s.server.Close()
	}
}

// identify runs as a connection is accepted, which holds up all later ones. So it leaves the slow part, which is to
// look up the user's name, to the connection's first request.
func (s *Socket) identify(ctx context.Context, conn net.Conn) context.Context {
	pid, uid, err := unixsock.Credentials(conn)
	if err == nil {
		err = s.callers.CheckProcess(pid)
		if !s.connections.admit(conn, uid) {
			err = service.Refuse(api.CodeTooManyConnections,
				"you have %d connections to the peer, which is the limit; one `forage wait` can take many IDs", maxConnections)
			time.AfterFunc(time.Second, func() { _ = conn.Close() })
		}
	}
	return withCaller(ctx, sync.OnceValues(func() (service.Caller, error) {
		if err != nil {
			return service.Caller{}, err
		}
		return s.callers.Local(uid)
	}))
}
