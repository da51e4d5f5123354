package httpapi

import (
	"context"
	"net"
	"net/http"
	"time"

	"forage/internal/clock"
	"forage/internal/peer/service"
	"forage/internal/streams"
	"forage/job"
	"forage/scheduling"
)

// Gate is the door for running tasks and for visitors. Their connections come from other sites, and not from a listening socket.
type Gate struct {
	server   *http.Server
	callers  *service.Callers
	listener callListener
}

// call is a connection that a lender has made for one of its tasks.
type call struct {
	net.Conn
	claim service.TaskClaim
}

// visit is a connection that another site has made for one of its users.
type visit struct {
	net.Conn
	origin scheduling.SiteID
	user   string
}

type callKey struct{}

func newGate(ctx context.Context, server *http.Server, useCases *service.Service) *Gate {
	callers := useCases.Callers
	g := &Gate{server: server, callers: callers, listener: callListener{make(chan net.Conn), ctx.Done()}}
	routes := server.Handler
	server.IdleTimeout = time.Minute
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, callKey{}, conn)
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		c, isTask := ctx.Value(callKey{}).(*call)
		if !isTask {
			v := ctx.Value(callKey{}).(*visit)
			who := func() (service.Caller, error) { return useCases.Keeping.Visitor(ctx, v.origin, v.user) }
			routes.ServeHTTP(w, r.WithContext(withCaller(ctx, who)))
			return
		}
		go g.watch(ctx, &c.claim, func() { _ = c.Close() })
		// The claim is checked again for each request, since the attempt may have ended after the last one.
		who := func() (service.Caller, error) { return callers.Task(ctx, &c.claim) }
		routes.ServeHTTP(w, r.WithContext(withCaller(ctx, who)))
	})
	return g
}

// Serve answers tasks until the API's context ends.
func (g *Gate) Serve() {
	_ = g.server.Serve(g.listener) // The listener fails only by closing.
	_ = g.server.Close()
}

// Admit takes a connection that, on a lender's word, comes from one of this site's attempts.
func (g *Gate) Admit(lender scheduling.SiteID, attempt job.AttemptID, conn net.Conn) {
	g.admit(&call{Conn: conn, claim: service.TaskClaim{Lender: lender, Attempt: attempt}})
}

// AdmitVisitor takes a connection that, on another site's word, comes from one of its users.
func (g *Gate) AdmitVisitor(origin scheduling.SiteID, user string, conn net.Conn) {
	g.admit(&visit{conn, origin, user})
}

func (g *Gate) admit(conn net.Conn) {
	select {
	case g.listener.next <- conn:
	case <-g.listener.closed:
		_ = conn.Close()
	}
}

// AdmitPort implements running.Gate.
func (g *Gate) AdmitPort(
	ctx context.Context, lender scheduling.SiteID, attempt job.AttemptID, port uint16, over func(),
) (owner string, err error) {
	claim := &service.TaskClaim{Lender: lender, Attempt: attempt}
	if owner, err = g.callers.MayReach(ctx, claim, port); err == nil {
		go g.watch(ctx, claim, over)
	}
	return owner, err
}

// FindPeer implements running.Gate.
func (g *Gate) FindPeer(
	ctx context.Context, lender scheduling.SiteID, attempt job.AttemptID, port uint16,
) (*streams.Peer, error) {
	return g.callers.FindPeer(ctx, &service.TaskClaim{Lender: lender, Attempt: attempt}, port)
}

// watch hangs up on a request that outlasts its attempt. A lender could otherwise keep a submission half sent, and
// complete it at any later time.
func (g *Gate) watch(request context.Context, claim *service.TaskClaim, hangUp func()) {
	const period = 2 * time.Second
	for clock.Sleep(request, period) {
		if g.callers.IsOver(request, claim) {
			hangUp()
			return
		}
	}
}

// callListener hands an http.Server the connections that Admit is given.
type callListener struct {
	next   chan net.Conn
	closed <-chan struct{}
}

func (l callListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.next:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (callListener) Close() error   { return nil }
func (callListener) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: "tasks"} }
