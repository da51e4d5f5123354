// Package node runs a site's peer. It only makes the peer's parts, connects them, and starts and stops them in order.
//
// The parts are under internal/peer, in three layers:
//
//	httpapi    decodes a request, and knows who has sent it
//	service    checks that caller's rights, and carries out the use case
//	engine     holds the scheduler, stores its decisions, and then hands them to
//	           network (other sites), workers (tasks) and data (files), which answer with events
//
// parts.go makes them, each after those that it needs.
package node

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/peer/httpapi"
	"forage/internal/peer/network"
	"forage/internal/peer/running"
	"forage/internal/peer/store"
)

// Options say how to run a peer.
type Options struct {
	// Dir is the site's directory, as `forage init` or `forage join` made it.
	Dir string
	// Worker is the command that starts a worker.
	Worker []string
	// Reload, if not nil, makes the peer read its config again with each value.
	Reload <-chan struct{}
	Log    *slog.Logger
}

// Serve runs a site's peer until ctx ends. Running tasks outlive it.
func Serve(ctx context.Context, options Options) error {
	for {
		if err := serveWithKey(ctx, options); !errors.Is(err, errNewKey) {
			return err
		}
		options.Log.Info("starting again with the site's new key; running tasks carry on")
	}
}

var errNewKey = errors.New("the site has a new key")

func serveWithKey(ctx context.Context, options Options) error {
	// The parts outlive the API, so that a request which is in hand at a shutdown still gets its answer.
	partsCtx, stopParts := context.WithCancel(context.WithoutCancel(ctx))
	// apiCtx ends with ctx, or with a fault that the peer cannot outlive. The fault is then its cause.
	apiCtx, fail := context.WithCancelCause(ctx)
	var background sync.WaitGroup
	p := &parts{log: options.Log}
	defer func() {
		fail(nil)
		stopParts()
		background.Wait()
		p.close()
	}()
	if err := p.open(partsCtx, apiCtx, options); err != nil {
		return err
	}

	background.Go(func() { fail(p.engine.Run(partsCtx, p.core)) })
	if !p.workers.AwaitFirst(apiCtx) && apiCtx.Err() == nil {
		// Being slow is no fault. The pool warns of a worker or a query that fails.
		p.log.Info("no core counts as free until a worker or the batch system answers")
	}
	p.engine.Announce(apiCtx)
	p.tasks.Connect(apiCtx, running.Ways{
		Pool: p.workers.Pool, Mesh: p.network.Mesh, Transfer: p.files.Curator.Transfer, Gate: p.api.Gate,
		Settings: p.live, Audit: p.audit,
	})
	p.keepers.Visits.Serve(func(origin peer.ID, user string, conn net.Conn) {
		p.api.Gate.AdmitVisitor(network.SiteID(origin), user, conn)
	})
	p.network.Start()
	p.files.Start()
	background.Go(p.api.Gate.Serve)
	background.Go(func() { p.keepers.Run(apiCtx) })
	background.Go(func() { p.useCases.Keeping.Watch(apiCtx) })
	background.Go(func() { p.workers.WatchSoftware(partsCtx) })
	background.Go(func() { p.notifier.Run(partsCtx) })
	background.Go(func() { p.roster.Watch(partsCtx, p.network.Changed) })
	background.Go(func() { p.settings.Watch(partsCtx) })
	background.Go(func() { p.settings.ReloadOn(partsCtx, options.Reload) })
	background.Go(func() { p.accounts.WarnOfSudo(partsCtx, p.log) })
	background.Go(func() {
		if err := p.store.Check(partsCtx); errors.Is(err, store.ErrDamaged) {
			fail(err)
		}
	})
	if err := p.serveAPI(apiCtx, fail); err != nil {
		return err
	}
	if ctx.Err() == nil {
		return context.Cause(apiCtx)
	}
	p.log.Info("stopping; running tasks carry on")
	return nil
}

// serveAPI opens the site's socket and ports, and serves them until ctx ends. It reports a later fault through fail.
func (p *parts) serveAPI(ctx context.Context, fail context.CancelCauseFunc) error {
	if err := p.api.Dashboard.Start(); err != nil {
		return err
	}
	if err := p.monitor.Listen(ctx, p.log); err != nil {
		return err
	}
	live := p.settings.Live
	listener, err := httpapi.Listen(live.Dir.Socket())
	if err != nil {
		return err
	}
	served := make(chan struct{})
	go func() {
		defer close(served)
		fail(p.api.Socket.Serve(listener))
	}()
	p.log.Info("serving", "site", p.credentials.Name, "id", p.credentials.Site(), "listen", live.Started.Listen, "dir", live.Dir)
	select {
	case <-ctx.Done():
	case <-p.network.Rekeyed:
		fail(errNewKey)
	case err := <-p.network.Mesh.Failed():
		fail(err)
	}
	p.api.Socket.Close()
	<-served
	return nil
}
