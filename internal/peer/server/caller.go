package server

import (
	"context"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"forage/internal/net/unixsock"
	"forage/internal/task/account"
)

// caller is who the kernel says is at the other end of the socket. Nothing in a request can change it.
type caller struct {
	user string
	// admin is root, or the account that runs the peer.
	admin bool
	// task is set if the request came through a task's socket, in gate.go.
	task *taskCaller
}

type callerKey struct{}

// identify runs as a connection is accepted. The user's name is looked up later, off that path.
func (s *server) identify(ctx context.Context, conn net.Conn) context.Context {
	pid, uid, err := unixsock.Credentials(conn)
	// A task under the peer's own account would otherwise pass for the admin.
	inTask := err == nil && s.InTask(pid)
	if err == nil && !s.connections.admit(conn, uid) {
		err = refuse(http.StatusTooManyRequests, "you have %d connections to the peer, which is the limit; one `forage wait` can take many IDs", maxConnections)
		time.AfterFunc(time.Second, func() { _ = conn.Close() })
	}
	return context.WithValue(ctx, callerKey{}, sync.OnceValues(func() (caller, error) {
		if err != nil {
			return caller{}, err
		}
		if inTask {
			return caller{}, refuse(http.StatusForbidden, "a running task may not use the peer's socket; leave out --dir, and forage uses the task's own")
		}
		user := account.UserName(uid)
		// Another site's task of several nodes can start processes that no worker knows.
		if s.IsGuest(user) {
			return caller{}, refuse(http.StatusForbidden, "%s runs other sites' tasks and may not use the peer; use your own account", user)
		}
		return caller{user: user, admin: uid == 0 || uid == os.Getuid()}, nil
	}))
}

// withCaller is for requests that come by another way than the socket.
func withCaller(ctx context.Context, who caller) context.Context {
	return context.WithValue(ctx, callerKey{}, func() (caller, error) { return who, nil })
}

func callerOf(ctx context.Context) (caller, error) {
	return ctx.Value(callerKey{}).(func() (caller, error))()
}

func (r *request) needAdmin(what string) error {
	if r.admin {
		return nil
	}
	return refuse(http.StatusForbidden, "only this site's admin may %s; run it as root, or as the account that runs the peer", what)
}
