// Package keepers is a site's end of the jobs that other sites keep for its users.
//
// Such a job's home is its keeper. This site has only a record of where it was sent and of what its owner asked for. It
// reaches the
// keeper's API as that user (this file), and writes the results into the user's folder as they come (collect.go). What is
// written where follows from this site's own record alone, so a keeper can do no more to a user's files than any lender can.
package keepers

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"forage/api"
	"forage/internal/clock"
	"forage/internal/net/tasklink"
	"forage/internal/peer/delivery"
	"forage/internal/peer/engine"
	"forage/internal/peer/network"
	"forage/internal/peer/store"
	"forage/scheduling"
)

// Options connect Keepers to a peer.
type Options struct {
	Visits     *tasklink.Visits
	Store      *store.Store
	Deliveries *delivery.Queues
	Post       func(engine.Event)
	Log        *slog.Logger
}

// Keepers reaches the sites that keep this one's jobs. It is safe for concurrent use.
type Keepers struct {
	Options
	due clock.Wakeup

	mu       sync.Mutex
	visitors map[visitorKey]*Visitor
}

type visitorKey struct {
	keeper scheduling.SiteID
	user   string
}

// Visitor is one user's way to one keeper.
type Visitor struct {
	*api.Client
	// Transport is for requests that are passed on as they are.
	Transport http.RoundTripper

	// collecting has a value while the user's results are being written, so that none is written twice.
	collecting chan struct{}
	// collectedAt has what each job was like when its results were last written. It is for whoever is collecting.
	collectedAt map[int64]api.TaskCounts
}

// New returns Keepers that collect nothing until Run.
func New(options Options) *Keepers {
	return &Keepers{Options: options, due: clock.NewWakeup(), visitors: map[visitorKey]*Visitor{}}
}

// Visit returns a user's way to a keeper.
func (k *Keepers) Visit(keeper scheduling.SiteID, user string) *Visitor {
	k.mu.Lock()
	defer k.mu.Unlock()
	key := visitorKey{keeper, user}
	if k.visitors[key] == nil {
		dial := func(ctx context.Context) (net.Conn, error) { return k.Visits.Dial(ctx, network.PeerID(keeper), user) }
		transport := &http.Transport{
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }, IdleConnTimeout: 30 * time.Second,
		}
		k.visitors[key] = &Visitor{
			Client: api.NewClientThrough(dial), Transport: transport,
			collecting: make(chan struct{}, 1), collectedAt: map[int64]api.TaskCounts{},
		}
	}
	return k.visitors[key]
}

// Wake says that a job has been sent, or retried.
func (k *Keepers) Wake() { k.due.Wake() }

// Run collects results until ctx ends. It asks less often while nothing happens, and not at all while no job is open.
func (k *Keepers) Run(ctx context.Context) {
	pauses := clock.Backoff{First: 500 * time.Millisecond, Max: 20 * time.Second}
	for idle := 1; ; idle++ {
		began := time.Now()
		var next <-chan time.Time
		open, hasNews, err := k.collectAll(ctx)
		if hasNews {
			idle = 1
		}
		if open > 0 || err != nil {
			next = time.After(max(pauses.After(idle), min(time.Since(began), pauses.Max)))
		}
		select {
		case <-ctx.Done():
			return
		case <-k.due:
			idle = 0
		case <-next:
		}
	}
}
