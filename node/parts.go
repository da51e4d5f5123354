package node

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/identity"
	"forage/internal/net/tasklink"
	"forage/internal/peer/audit"
	"forage/internal/peer/data"
	"forage/internal/peer/engine"
	"forage/internal/peer/httpapi"
	"forage/internal/peer/keepers"
	"forage/internal/peer/metrics"
	"forage/internal/peer/monitor"
	"forage/internal/peer/mounts"
	"forage/internal/peer/network"
	"forage/internal/peer/notify"
	"forage/internal/peer/roster"
	"forage/internal/peer/running"
	"forage/internal/peer/secrets"
	"forage/internal/peer/service"
	"forage/internal/peer/settings"
	"forage/internal/peer/store"
	"forage/internal/peer/workers"
	"forage/internal/proxy"
	"forage/internal/site/config"
	"forage/internal/site/drivers"
	"forage/internal/site/setup"
	"forage/internal/site/sitedir"
	"forage/job"
	"forage/lrms"
	"forage/scheduling"
)

// parts are the parts of one peer, in the order in which they are made. None of them knows this struct.
type parts struct {
	log         *slog.Logger
	credentials *identity.Credentials
	live        *settings.Live
	store       *store.Store
	vault       *secrets.Vault
	saved       *scheduling.Saved
	savedAt     time.Time
	engine      *engine.Engine

	monitor  *monitor.Monitor
	batch    lrms.Cluster
	accounts *workers.Accounts
	network  *network.Network
	settings *settings.Manager
	audit    *audit.Log
	roster   *roster.Roster
	tasks    *running.Tasks
	files    *data.Files
	home     *mounts.Home
	workers  *workers.Workers
	notifier *notify.Notifier
	answers  service.ReservationAnswers
	watchers service.Watchers

	core     *engine.Core
	keepers  *keepers.Keepers
	useCases *service.Service
	api      *httpapi.API

	// closers undo what has been opened so far. They run in reverse order.
	closers []func() error
}

// open makes all parts. Their own work ends with ctx, and the API's requests end with apiCtx. Whatever the parts
// report to the engine waits there until it runs.
func (p *parts) open(ctx, apiCtx context.Context, options Options) error {
	if err := p.openDirectory(ctx, sitedir.Dir(options.Dir)); err != nil {
		return err
	}
	p.engine = engine.New(p.log)
	if err := p.openBatch(); err != nil {
		return err
	}
	if err := p.openFederation(ctx); err != nil {
		return err
	}
	if err := p.openEffects(ctx, options.Worker); err != nil {
		return err
	}
	if err := p.restoreScheduler(ctx); err != nil {
		return err
	}
	p.openAPI(apiCtx)
	return nil
}

// close is called once the engine has stopped, or if it never ran.
func (p *parts) close() {
	if p.engine != nil {
		// A part may be waiting to post an event to an engine that never ran.
		p.engine.Stop()
	}
	if p.files != nil {
		p.files.Wait()
	}
	for _, closer := range slices.Backward(p.closers) {
		if err := closer(); err != nil {
			p.log.Warn("could not stop cleanly", "error", err)
		}
	}
}

// openDirectory takes the site's directory for this process, and reads what is in it.
func (p *parts) openDirectory(ctx context.Context, dir sitedir.Dir) error {
	credentials, started, err := setup.Load(dir)
	if err != nil {
		return err
	}
	p.credentials, p.live = credentials, settings.NewLive(dir, started)
	unlock, err := sitedir.Lock(dir)
	if err != nil {
		return err
	}
	p.closers = append(p.closers, unlock)
	release, err := sitedir.ClaimHost(dir)
	if err != nil {
		return err
	}
	p.closers = append(p.closers, release)
	if p.store, err = store.Open(dir.Store()); err != nil {
		return err
	}
	p.closers = append(p.closers, p.store.Close)
	if p.vault, err = secrets.Open(dir.SecretsKey()); err != nil {
		return err
	}
	p.saved, err = p.store.Load(ctx)
	p.savedAt = time.Now()
	return err
}

// openBatch connects the site's batch system, if it has one, so that the monitor counts the calls to it.
func (p *parts) openBatch() error {
	p.monitor = &monitor.Monitor{Credentials: p.credentials, StartedAt: time.Now(), Engine: p.engine, Counts: &metrics.Counts{}}
	p.monitor.Log = p.log
	if started := p.live.Started; started.UsesBatch() {
		driver, err := drivers.Open(started.Driver, started.Batch.Settings, p.live.Dir.Batch())
		if err != nil {
			return config.Locate(p.live.Dir.Config(), err)
		}
		p.monitor.Batch = &metrics.Driver{Cluster: driver, Counts: p.monitor.Counts}
		p.batch = p.monitor.Batch
	}
	p.accounts = workers.NewAccounts(p.live, p.batch)
	return nil
}

// openFederation makes the parts that know the other sites, and that tell the admin of them.
func (p *parts) openFederation(ctx context.Context) error {
	route, err := proxy.Choose(p.live.Started.Proxy)
	if err != nil {
		return err
	} else if route != nil {
		p.log.Info("dialling other sites through a proxy", "proxy", route.String())
	}
	p.network, err = network.Open(network.Options{
		Credentials: p.credentials, Listen: p.live.Started.Listen, Announce: p.live.Started.Announce,
		Proxy: route, Engine: p.engine, Store: p.store, Log: p.log,
	})
	if err != nil {
		return err
	}
	p.closers = append(p.closers, p.network.Close)
	if p.audit, err = audit.Open(p.live.Dir.Audit(), network.SiteID(p.credentials.Site()), p.network, p.log); err != nil {
		return err
	}
	p.closers = append(p.closers, p.audit.Close)
	p.notifier = notify.NewNotifier(p.credentials.Name, p.live, p.store, p.network, p.log)
	p.roster, err = roster.Open(ctx, roster.Options{
		Self: network.SiteID(p.credentials.Site()), Federation: p.network, Settings: p.live, Store: p.store, Audit: p.audit, Log: p.log,
		Reapproved: func(site scheduling.SiteID) { p.engine.Post(engine.ApprovalsChanged{Site: site}) },
		Announced:  p.notifier.Wake,
	})
	return err
}

// openEffects makes the parts that carry out the engine's decisions, and those that observe them.
func (p *parts) openEffects(ctx context.Context, workerCommand []string) (err error) {
	p.tasks = running.New(p.credentials.Site(), p.store)
	p.files, err = data.Open(ctx, data.Options{
		Credentials: p.credentials, Settings: p.live, Accounts: p.accounts.Accounts, Program: workerCommand[0],
		Engine: p.engine, Store: p.store, Vault: p.vault, Network: p.network, Logs: p.tasks, Audit: p.audit,
		Unapproved: p.roster.Unapproved, Log: p.log,
	})
	if err != nil {
		return err
	}
	p.workers, err = workers.Open(ctx, workers.Options{
		Mounts:      p.openMounts(ctx),
		Credentials: p.credentials, Settings: p.live, Accounts: p.accounts.Accounts, Command: workerCommand, Batch: p.batch,
		Saved: p.saved, Engine: p.engine, Cache: p.files.Cache, Audit: p.audit, Names: p.network, Inputs: p.files, Homes: p.tasks,
		Log: p.log,
	})
	if err != nil {
		return err
	}
	p.closers = append(p.closers, p.workers.Pool.Close)
	p.settings = &settings.Manager{
		Live: p.live, Engine: p.engine, Federation: p.network, Accounts: p.accounts.Accounts, Log: p.log,
		Self: network.SiteID(p.credentials.Site()), Unapproved: p.roster.Unapproved, Reloaded: p.workers.Reconfigured,
	}
	p.monitor.News = p.roster.News
	p.monitor.Settings, p.monitor.Network, p.monitor.Files, p.monitor.Nodes = p.settings, p.network, p.files, p.workers.Examined
	return nil
}

// openMounts serves this site's files to its lenders, and returns what gets other sites' files for its own workers.
func (p *parts) openMounts(ctx context.Context) *mounts.Lender {
	owners := mounts.NewOwners(ctx, p.accounts.Peer, []string{string(p.live.Dir), p.files.Cache.Dir()}, p.files.Deliveries.Command)
	p.home = mounts.NewHome(network.SiteID(p.credentials.Site()), p.store, p.live, p.network.Name, owners, p.audit)
	transfers := p.files.Curator.Transfer
	transfers.HandleMounts(func(lender peer.ID, requests *bufio.Reader, replies io.WriteCloser) {
		p.home.Serve(ctx, network.SiteID(lender), requests, replies)
	})
	return mounts.NewLender(ctx, p.home, p.files.Cache, func(
		ctx context.Context, home scheduling.SiteID,
	) (io.ReadWriteCloser, error) {
		return transfers.DialMounts(ctx, network.PeerID(home))
	})
}

// restoreScheduler makes the engine's core from the config and the store.
func (p *parts) restoreScheduler(ctx context.Context) error {
	site, sensed, err := p.settings.Initial(ctx)
	if err != nil {
		return err
	}
	nodes := p.workers.Nodes
	site.Site, site.Name, site.Kinds, site.Pilots = network.SiteID(p.credentials.Site()), p.credentials.Name, nodes.Kinds,
		nodes.Pilots
	site.Capabilities = job.NewCapabilities(string(job.ChoosesGPUs), string(job.RunsDAGNodes), string(scheduling.MakesPledges))
	if site.FirstSeq, err = p.store.FirstSummarySeq(time.Now()); err != nil {
		return err
	}
	drain, err := p.store.Drain(ctx)
	if err != nil {
		return p.store.Explain(err)
	}
	view, err := p.network.RememberedView(ctx)
	if err != nil {
		return err
	}
	p.core = engine.NewCore(p.engine.Now(), engine.Options{
		Config: site, View: view, Rand: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		Saved: p.saved, SavedAge: time.Since(p.savedAt),
		Conditions: sensed.Conditions(drain), Today: sensed.Today, JoinedAttributes: nodes.JoinedAttributes,
		Effects: engine.Effects{
			Store: p.store.ForEngine(), Network: p.network, Workers: p.workers, Files: p.files,
			Observers: []engine.Observer{&p.watchers, &p.answers, p.audit, p.files, p.monitor, p.notifier},
		},
	})
	// The scheduler has its own copy now, and this one may be large.
	p.saved = nil
	return nil
}

func (p *parts) openAPI(ctx context.Context) {
	p.keepers = keepers.New(keepers.Options{
		Visits: tasklink.NewVisits(p.network.Mesh), Store: p.store, Deliveries: p.files.Deliveries, Post: p.engine.Post, Log: p.log,
	})
	p.useCases = service.New(service.Options{
		Credentials: p.credentials, Settings: p.live, Engine: p.engine, Store: p.store, Cache: p.files.Cache, Curator: p.files.Curator,
		Watchers: &p.watchers, Log: p.log, Federation: p.network, Accounts: p.accounts, Deliveries: p.files.Deliveries,
		Processes: p.workers.Pool, Running: p.tasks, Reloader: p.settings, Monitor: p.monitor, Cluster: p.workers,
		System: mounts.System{Home: p.home, Inventory: p.workers.Inventory}, Vault: p.vault, Nodes: p.workers, Audit: p.audit,
		ReservationAnswers: &p.answers, Keepers: p.keepers, Keys: p.network, Roster: p.roster,
	})
	p.api = httpapi.New(ctx, httpapi.Options{
		Service: p.useCases, Settings: p.live, Metrics: http.HandlerFunc(p.monitor.ServeMetrics), Log: p.log,
	})
}
