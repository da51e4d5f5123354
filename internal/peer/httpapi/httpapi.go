// Package httpapi serves a peer's API over HTTP. It decodes requests, calls package service, and encodes the answers.
// It decides nothing itself.
//
// routes.go has the one table of all routes, with the level of access that each needs. A request reaches that table
// by one of three doors, and the door alone determines who the caller is:
//
//   - the site's Unix socket, where the kernel names the calling account (socket.go);
//   - the gate, where a lender vouches for a task that it runs, or a site for a user whose jobs this one keeps (gate.go);
//   - the dashboard, where a session stands for the user who asked for the link (dashboard.go).
package httpapi

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"forage/api"
	"forage/internal/apiwire"
	"forage/internal/peer/service"
	"forage/internal/peer/settings"
)

// Options connect an API to the rest of the peer.
type Options struct {
	Service  *service.Service
	Settings *settings.Live
	// Metrics answers in Prometheus's format.
	Metrics http.Handler
	Log     *slog.Logger
}

// API is a peer's HTTP API, with its three doors.
type API struct {
	Socket    *Socket
	Gate      *Gate
	Dashboard *Dashboard
}

// New returns an API that serves nobody until its doors are opened. All its requests end with ctx.
func New(ctx context.Context, options Options) *API {
	mux := http.NewServeMux()
	dashboard := &Dashboard{ctx: ctx, routes: mux, callers: options.Service.Callers, settings: options.Settings, log: options.Log}
	h := &handlers{Service: options.Service, metrics: options.Metrics, dashboard: dashboard, log: options.Log}
	for _, route := range h.routes() {
		mux.Handle(route.pattern, h.serve(route))
	}
	return &API{
		Socket:    newSocket(newServer(ctx, mux, options.Log), options.Service.Callers),
		Gate:      newGate(ctx, newServer(ctx, mux, options.Log), options.Service),
		Dashboard: dashboard,
	}
}

func newServer(ctx context.Context, handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler: handler, BaseContext: func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes: 64 << 10, ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
}

// identify finds out who has made a request. A door puts one into the context of each request that it lets in.
type identify func() (service.Caller, error)

type identifyKey struct{}

func withCaller(ctx context.Context, who identify) context.Context {
	return context.WithValue(ctx, identifyKey{}, who)
}

// handlers has a method for each route.
type handlers struct {
	*service.Service
	metrics   http.Handler
	dashboard *Dashboard
	log       *slog.Logger
}

// serve runs a route's handler, but only for a known caller with enough access whose parameters are well-formed.
func (h *handlers) serve(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, err := r.Context().Value(identifyKey{}).(identify)()
		if err == nil {
			err = caller.Require(route.access)
		} else {
			w.Header().Set("Connection", "close")
		}
		var checked *request
		if err == nil {
			checked, err = newRequest(r, caller, route.parameters)
		}
		if err == nil {
			err = h.handle(route, w, checked)
		}
		if err != nil {
			refusal := h.Explain(r.Context(), err)
			if refusal.Code == api.CodeInternal {
				h.log.Error("a request failed", "path", r.URL.Path, "error", err)
			}
			apiwire.Answer(w, statusOf(refusal.Code), api.Error{Code: refusal.Code, Message: refusal.Message, Earliest: refusal.Earliest})
		}
	}
}
