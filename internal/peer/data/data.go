// Package data connects a peer's engine to the site's files. It is the real [engine.Files].
//
// The engine asks for inputs to be fetched (inputs.go), for results to be brought home (results.go), and for the outputs
// of one job to become the inputs of another (gather.go). Each such order runs on a goroutine of its own, and ends with
// an event. The package also looks after the cache: it holds it to its limit, and removes what is old (upkeep.go).
//
// Who may read a file, and which files may be evicted, is decided in package replicas.
package data

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/identity"
	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/net/transfer"
	"forage/internal/peer/delivery"
	"forage/internal/peer/engine"
	"forage/internal/peer/network"
	"forage/internal/peer/replicas"
	"forage/internal/peer/runas"
	"forage/internal/peer/secrets"
	"forage/internal/peer/settings"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

// Logs reads the output of the tasks that run at this site, which travels to their homes beside the files.
type Logs interface {
	ServeLog(ctx context.Context, home peer.ID, request transfer.LogRequest) (transfer.LogChunk, error)
}

// Options connect Files to the rest of the peer.
type Options struct {
	Credentials *identity.Credentials
	Settings    *settings.Live
	Accounts    runas.Accounts
	// Program is the forage binary, which delivers results as their owner.
	Program string

	Engine  *engine.Engine
	Store   *store.Store
	Vault   *secrets.Vault
	Network *network.Network
	Logs    Logs
	Audit   replicas.Audit
	// Unapproved is as in scheduling.Policy.
	Unapproved func(scheduling.SiteID) string
	Log        *slog.Logger
}

// Files are a site's cache, and the ways in which files come into it and leave it.
type Files struct {
	Cache      *files.Cache
	Curator    *replicas.Curator
	Deliveries *delivery.Queues

	*inputs
	*results
	*gatherer
	upkeep     *upkeep
	background *background
}

// background runs the work that the engine's loop must not wait for.
type background struct {
	// ctx ends when the peer stops.
	ctx context.Context
	sync.WaitGroup
}

// Open opens the site's cache. All work that it begins later ends with ctx.
func Open(ctx context.Context, o Options) (*Files, error) {
	cache, err := openCache(o.Settings, o.Credentials.Site())
	if err != nil {
		return nil, err
	}
	config, work := &o.Settings.Started.Data, &background{ctx: ctx}
	scheduler := &scheduler{ctx: ctx, engine: o.Engine, cacheChanged: clock.NewWakeup()}
	curator := replicas.New(replicas.Options{
		Self: o.Credentials.Site(), Store: o.Store, Cache: cache, Sets: config.Sets,
		Outlines: filepath.Join(o.Settings.Dir.Private(), "sets"),
		Settings: o.Settings.Current, SiteName: o.Network.Name, DHT: o.Network.Gossip, Scheduler: scheduler, Log: o.Log,
		Audit: o.Audit, Unapproved: o.Unapproved,
	})
	cache.Keep = curator.Keep
	curator.Transfer = transfer.New(ctx, transfer.Options{
		Mesh: o.Network.Mesh, Credentials: o.Credentials, Cache: cache, Rules: curator, Bandwidth: config.Bandwidth.Bytes,
		ReadLog: o.Logs.ServeLog, Log: o.Log,
	})
	deliveries := delivery.New(ctx, delivery.Options{
		Program: o.Program, Accounts: o.Accounts, Store: o.Store, Cache: cache, Vault: o.Vault, SiteName: o.Network.Name,
		Done: func(attempt job.AttemptID, written bool, warnings []string) {
			o.Engine.Post(engine.Delivered{Attempt: attempt, Written: written, Warnings: warnings})
		},
	})
	return &Files{
		Cache: cache, Curator: curator, Deliveries: deliveries, background: work,
		inputs: &inputs{work: work, engine: o.Engine, curator: curator, prefetches: map[string]*prefetch{}},
		results: &results{
			work: work, engine: o.Engine, curator: curator, cache: cache,
			self: network.SiteID(o.Credentials.Site()), log: o.Log,
		},
		gatherer: newGatherer(work, o.Engine, o.Store, cache, o.Log),
		upkeep: &upkeep{
			work: work, engine: o.Engine, curator: curator, cache: cache, store: o.Store, settings: o.Settings, log: o.Log,
			cacheChanged: scheduler.cacheChanged,
		},
	}, nil
}

func openCache(live *settings.Live, self peer.ID) (*files.Cache, error) {
	config, elsewhere := &live.Started.Data, ""
	if config.CacheDir != "" {
		// Several sites may have been given the same folder.
		elsewhere = filepath.Join(config.CacheDir, self.String())
	}
	cache, err := files.OpenCacheAt(live.Dir.Files(), elsewhere)
	if err == nil {
		cache.Limit, cache.Shared = config.CacheSize.Bytes, elsewhere != ""
	}
	return cache, err
}

// Start begins to announce the site's files to the others, and to look after the cache.
func (f *Files) Start() {
	f.background.Go(func() { f.Curator.Run(f.background.ctx) })
	f.background.Go(f.upkeep.watchRoom)
	f.background.Go(f.upkeep.removeOld)
}

// Wait returns when all work has ended. Call it after the context has ended and the engine has stopped.
func (f *Files) Wait() { f.background.Wait() }

// Size implements engine.Files.
func (f *Files) Size(cid string) int64 { return f.Cache.Size(cid) }

// Deliver implements engine.Files.
func (f *Files) Deliver(order scheduling.Delivery) { f.Deliveries.Add(order) }

// Stepped implements engine.Observer.
func (f *Files) Stepped(out *scheduling.Output) { f.upkeep.stored(&out.Changes) }
