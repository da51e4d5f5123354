package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"forage/internal/clock"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

// Gate lets running tasks use the API.
type Gate struct {
	ctx    context.Context
	store  *store.Store
	self   scheduling.SiteID
	server http.Server
	calls  callListener
}

// call is a connection that a site has made for one of its tasks.
type call struct {
	net.Conn
	lender  scheduling.SiteID
	attempt job.AttemptID
	spec    *job.Spec // once the first request has been let in
}

type callKey struct{}

// NewGate returns a gate to the API, at the site self. It closes when ctx ends.
func NewGate(ctx context.Context, handler http.Handler, records *store.Store, self scheduling.SiteID, log *slog.Logger) *Gate {
	g := &Gate{ctx: ctx, store: records, self: self, calls: callListener{make(chan net.Conn), ctx.Done()}}
	g.server = http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			c := r.Context().Value(callKey{}).(*call)
			who, err := g.identify(r, c)
			go g.watch(r.Context(), c)
			handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, func() (caller, error) { return who, err })))
		}),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, callKey{}, conn)
		},
		MaxHeaderBytes: 64 << 10, ReadHeaderTimeout: time.Minute, IdleTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	return g
}

// Serve returns when the gate has closed.
func (g *Gate) Serve() {
	_ = g.server.Serve(g.calls) // it fails only by closing
	_ = g.server.Close()
}

// Admit takes a connection that a lender says is from a task. Each request is checked against that.
func (g *Gate) Admit(lender scheduling.SiteID, attempt job.AttemptID, conn net.Conn) {
	select {
	case g.calls.next <- &call{Conn: conn, lender: lender, attempt: attempt}:
	case <-g.ctx.Done():
		_ = conn.Close()
	}
}

var errAttemptOver = refuse(http.StatusForbidden, "this attempt has been cancelled or given up at its home, and can ask for nothing more")

// liveJob returns the job of a call whose attempt is still its lender's.
func (g *Gate) liveJob(ctx context.Context, c *call) (store.Job, error) {
	j, err := g.store.Job(ctx, c.attempt.Job)
	var attempts []store.Attempt
	if err == nil {
		attempts, err = g.store.Attempts(ctx, &j, c.attempt.Task, c.attempt.Task, maxPage)
	}
	if err != nil && !errors.Is(err, store.ErrNoJob) {
		return j, err
	}
	if !slices.ContainsFunc(attempts, func(a store.Attempt) bool {
		return a.ID == c.attempt && a.Lender == c.lender && a.Phase != job.PhaseEnded && !a.TaskEnded
	}) {
		return j, errAttemptOver
	}
	return j, nil
}

// watch hangs up on a request that outlasts its attempt. A lender could otherwise hold a submission
// half sent, and complete it at any later time.
func (g *Gate) watch(request context.Context, c *call) {
	const period = 2 * time.Second
	for clock.Sleep(request, period) {
		if _, err := g.liveJob(request, c); errors.Is(err, errAttemptOver) {
			_ = c.Close()
			return
		}
	}
}

func (g *Gate) identify(r *http.Request, c *call) (caller, error) {
	j, err := g.liveJob(r.Context(), c)
	if err != nil {
		return caller{}, err
	}
	if c.spec == nil {
		spec, err := g.store.Spec(r.Context(), &j)
		if err != nil {
			return caller{}, err
		}
		c.spec = &spec
	}
	who := caller{user: j.Owner, task: &taskCaller{job: j.Job, spec: c.spec, foreign: c.lender != g.self || c.spec.Confined}}
	if !limitedRoutes(r) && (who.limited() || !ownersRoutes(r)) {
		return caller{}, refuse(http.StatusForbidden, "a task may get and put data, submit jobs, and follow those by their IDs; run this command outside the job")
	}
	return who, nil
}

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
