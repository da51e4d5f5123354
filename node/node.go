// Package node is the peer: it wires the scheduler to the store, the network, the workers and the
// local API, and makes no decision itself. One job's life reads in loop.go and act.go.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"forage/identity"
	"forage/internal/files"
	"forage/internal/net/unixsock"
	"forage/internal/peer/delivery"
	"forage/internal/peer/server"
	"forage/internal/peer/store"
	"forage/internal/site/config"
	"forage/internal/site/setup"
	"forage/internal/site/sitedir"
	"forage/job"
	"forage/scheduling"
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

type node struct {
	dir         sitedir.Dir
	config      *config.Config
	credentials *identity.Credentials
	self        scheduling.SiteID
	accounts    accounts
	log         *slog.Logger

	store    *store.Store
	cache    *files.Cache
	data     data
	tasks    tasks
	monitor  monitor
	watchers server.Watchers
	loop     loop
	network  network
	workers  workers
	policy   policy
	audit    audit

	deliveries *delivery.Queues
	notifier   notifier

	ctx        context.Context // ends when the peer stops
	background sync.WaitGroup
	closers    []func() error
}

// Serve runs a site's peer until ctx ends. Running tasks outlive it.
func Serve(ctx context.Context, options Options) error {
	// The loop outlives the API, so that a request in flight gets its answer.
	inner, stop := context.WithCancel(context.WithoutCancel(ctx))
	n := &node{dir: sitedir.Dir(options.Dir), log: options.Log, ctx: inner}
	defer func() {
		stop()
		n.background.Wait()
		for _, closer := range slices.Backward(n.closers) {
			if err := closer(); err != nil {
				n.log.Warn("could not stop cleanly", "error", err)
			}
		}
	}()
	if err := n.open(); err != nil {
		return err
	}
	if err := n.assemble(options.Worker); err != nil {
		return err
	}
	failed := make(chan error, 3)
	n.background.Go(func() { failed <- n.loop.run(inner, n.commit, n.act); stop() })
	if !n.workers.awaitFirst(ctx) && ctx.Err() == nil {
		// Being slow is no fault. The pool warns of a worker or a query that fails.
		n.log.Info("no core counts as free until a worker or the batch system answers")
	}
	if err := n.loop.decide(inner, func(s *scheduling.Site, _ scheduling.Time) { s.Announce() }); err != nil {
		return <-failed
	}
	n.network.start()
	n.data.start()
	n.background.Go(n.tidy)
	n.background.Go(n.notifier.run)
	n.background.Go(n.watchConditions)
	n.background.Go(func() { n.reloadOn(options.Reload) })
	n.background.Go(func() {
		if err := n.store.Check(inner); errors.Is(err, store.ErrDamaged) {
			failed <- err
		}
	})
	n.background.Go(n.checkSudo)
	return n.serveAPI(ctx, failed)
}

func (n *node) onClose(closer func() error) { n.closers = append(n.closers, closer) }

// open takes the site's directory and reads what is in it.
func (n *node) open() (err error) {
	if n.credentials, n.config, err = setup.Load(n.dir); err != nil {
		return err
	}
	unlock, err := sitedir.Lock(n.dir)
	if err != nil {
		return err
	}
	n.onClose(unlock)
	n.policy.settings.Store(n.config)
	n.openAccounts()
	n.self, n.monitor.node, n.tasks.node = siteID(n.credentials.ID), n, n
	if err := n.audit.open(n); err != nil {
		return err
	}
	if n.store, err = store.Open(n.dir.Store()); err != nil {
		return err
	}
	n.onClose(n.store.Close)
	return n.data.open(n)
}

// assemble restores the scheduler and connects its parts. None of them is heard until the loop runs.
func (n *node) assemble(workerCommand []string) error {
	saved, err := n.store.Load(n.ctx)
	if err != nil {
		return err
	}
	firstSeq, err := n.store.FirstSummarySeq(time.Now())
	if err != nil {
		return err
	}
	n.loop = loop{start: time.Now(), events: make(chan event, 2*maxBatch), ended: n.ctx.Done()}
	n.deliveries = delivery.New(n.ctx, delivery.Options{
		Program: workerCommand[0], Accounts: n.accounts.Accounts, Store: n.store, Cache: n.cache, Done: n.delivered,
	})
	n.notifier = notifier{node: n, due: make(chan struct{}, 1), hooked: map[job.ID]bool{}, failedAt: map[job.ID]time.Time{}}
	if err := n.network.open(n); err != nil {
		return err
	}
	if err := n.workers.open(n, workerCommand, saved); err != nil {
		return err
	}
	settings, err := n.adopt(n.config)
	if err != nil {
		return err
	}
	if n.policy.conditions.Drain, err = n.store.Drain(n.ctx); err != nil {
		return n.store.Explain(err)
	}
	settings.Site, settings.Name, settings.Kinds, settings.FirstSeq = n.self, n.credentials.Name, n.workers.kinds, firstSeq
	settings.Pilots = n.pilotPolicy()
	n.loop.site = scheduling.New(settings, &n.loop.view, rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())))
	n.sense()
	n.loop.site.Observe(n.loop.now(), n.policy.conditions)
	n.loop.site.Restore(n.loop.now(), saved)
	return nil
}

func (n *node) serveAPI(ctx context.Context, failed chan error) error {
	listener, err := unixsock.Listen(n.dir.Socket())
	if err != nil {
		return fmt.Errorf("cannot make the socket %s: %w", n.dir.Socket(), err)
	}
	// Who may connect is decided by the directory's mode, and what they may do by their identity.
	if err := os.Chmod(n.dir.Socket(), 0o666); err != nil {
		return errors.Join(err, listener.Close())
	}
	requests, endRequests := context.WithCancel(ctx)
	api := server.New(requests, server.Options{
		Credentials: n.credentials, IsGuest: n.isGuest, AccountWarning: n.accountWarning, Settings: n.settings,
		Reload: n.reload, Drain: n.drain, DeliveryWarning: n.deliveries.Warning,
		Store: n.store, Cache: n.cache, Watchers: &n.watchers, Log: n.log,
		Decide: n.loop.decide, CheckRoom: n.checkRoom, Settled: n.network.settled, ReadLog: n.readLog,
		SiteName: n.network.siteName, InTask: n.workers.pool.InTask,
		Revoke: n.network.mesh.Revoke, Standing: n.network.mesh.Standing,
		Keeper: n.data.keeper, Members: n.network.mesh.Members, Ask: n.tasks.ask, Monitor: n.monitor.serverOptions(),
	})
	n.tasks.serve(requests, n, api.Handler)
	if err := n.monitor.serve(requests, n, api.Handler); err != nil {
		endRequests()
		return errors.Join(err, listener.Close())
	}
	go func() { failed <- api.Serve(listener) }()
	n.log.Info("serving", "site", n.credentials.Name, "id", n.credentials.ID, "listen", n.config.Listen, "dir", n.dir)
	select {
	case <-ctx.Done():
		n.log.Info("stopping; running tasks carry on")
	case err = <-failed:
	case err = <-n.network.mesh.Failed():
	}
	endRequests()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if api.Shutdown(grace) != nil {
		_ = api.Close()
	}
	return err
}
