// Package server answers the local API. It reads from the store, and changes things only through
// the peer's loop.
package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"forage/identity"
	"forage/internal/files"
	"forage/internal/net/mesh"
	"forage/internal/net/transfer"
	"forage/internal/peer/replicas"
	"forage/internal/peer/store"
	"forage/internal/site/config"
	"forage/internal/task/questions"
	"forage/scheduling"
)

// Options are the parts of the peer that the API needs.
type Options struct {
	Credentials *identity.Credentials
	Store       *store.Store
	Cache       *files.Cache
	Keeper      *replicas.Keeper
	Watchers    *Watchers
	Log         *slog.Logger

	// Decide runs a function on the peer's loop, and returns once its effects are stored.
	Decide func(context.Context, func(*scheduling.Site, scheduling.Time)) error
	// Settings returns the config as last read, and Reload reads it again.
	Settings func() *config.Config
	Reload   func(context.Context) (warnings []string, err error)
	Drain    func(context.Context, scheduling.Drain) error
	// Revoke ends a membership, and Standing says why this site's own has ended, if it has.
	Revoke   func(context.Context, mesh.Order) (mesh.Outcome, error)
	Standing func() error
	Members  func() []identity.Member
	// IsGuest reports whether an account is kept for other sites' tasks.
	IsGuest func(user string) bool
	// CheckRoom returns files.ErrFull while the site takes no new jobs.
	CheckRoom func() error
	// Settled waits, briefly, for a peer that has just started to hear of the other sites.
	Settled func(context.Context)
	// ReadLog reads a running attempt's output at its lender.
	ReadLog  func(context.Context, scheduling.SiteID, transfer.LogRequest) (transfer.LogChunk, error)
	SiteName func(scheduling.SiteID) string
	// AccountWarning says why a user's jobs cannot run here as that user, if they cannot.
	AccountWarning func(ctx context.Context, user string) string
	// DeliveryWarning says why results cannot be written to a user's folders, if they cannot.
	DeliveryWarning func(ctx context.Context, user string) string
	// Ask puts a question to a running attempt's worker, at its lender.
	Ask func(context.Context, scheduling.SiteID, *questions.Question) (questions.Answer, error)
	// InTask reports whether a process belongs to a task that runs here.
	InTask func(pid int) bool

	Monitor MonitorOptions
}

type server struct {
	Options
	connections connections
	retrying    sync.Mutex
}

// New returns the API's server. Requests end with ctx.
func New(ctx context.Context, options Options) *http.Server {
	s, mux := &server{Options: options}, http.NewServeMux()
	for pattern, handler := range s.routes() {
		mux.Handle(pattern, s.serve(handler))
	}
	return &http.Server{
		Handler:           mux,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnState:         s.connections.changed,
		MaxHeaderBytes:    64 << 10,
		ConnContext:       s.identify,
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          slog.NewLogLogger(options.Log.Handler(), slog.LevelDebug),
	}
}

func (s *server) self() scheduling.SiteID { return scheduling.SiteID(s.Credentials.ID.String()) }
