// Package workers connects a peer's engine to the site's workers. It is the real [engine.Workers].
//
// Package pool keeps the links to the workers, and knows nothing of scheduling. This package stands between the two.
// It describes the site's nodes to the scheduler (nodes.go, cluster.go, software.go), turns the scheduler's decisions into orders
// for the pool (orders.go), and turns the pool's reports into events (reports.go). It also finds out whether the
// site can act as a given user (accounts.go), and keeps what the workers have found out about their nodes (findings.go).
package workers

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net"
	"time"

	"forage/identity"
	"forage/internal/files"
	"forage/internal/mount"
	"forage/internal/owner"
	"forage/internal/peer/audit"
	"forage/internal/peer/engine"
	"forage/internal/peer/pool"
	"forage/internal/peer/runas"
	"forage/internal/peer/settings"
	"forage/internal/site/setup"
	"forage/internal/site/software"
	"forage/internal/task/questions"
	"forage/internal/task/sandbox"
	"forage/internal/task/workerwire"
	"forage/lrms"
	"forage/lrms/local"
	"forage/scheduling"
)

// Inputs brings the files that tasks read.
type Inputs interface {
	// BringInput returns once the cache has a file, and a job of the given home and owner has the right to read it.
	BringInput(ctx context.Context, home, owner, cid string) error
}

// Homes connects a running task to the API and the ports of its home.
type Homes interface {
	CallHome(context.Context, *workerwire.Call) (io.ReadWriteCloser, error)
	ReachHome(context.Context, *workerwire.HomePort) (net.Conn, error)
}

// Mounts connects a task that runs here to the files at its home.
type Mounts interface {
	OpenMounts(context.Context, *workerwire.Call) (mount.Source, error)
}

// Options connect Workers to the rest of the peer.
type Options struct {
	Credentials *identity.Credentials
	Settings    *settings.Live
	Accounts    runas.Accounts
	// Command starts a worker.
	Command []string
	// Batch is nil at a site without a batch system.
	Batch lrms.Cluster
	// Saved tells of the workers and pilots from before a restart.
	Saved *scheduling.Saved

	Engine *engine.Engine
	Cache  *files.Cache
	Audit  *audit.Log
	Names  audit.Names
	Inputs Inputs
	Homes  Homes
	Mounts Mounts
	Log    *slog.Logger
}

// Workers are a site's workers, on its own machine, on joined machines and in its batch system.
type Workers struct {
	Pool *pool.Pool
	// Nodes describes the site as it starts.
	Nodes Nodes

	self     scheduling.SiteID
	settings *settings.Live
	accounts runas.Accounts
	audit    *audit.Log
	names    audit.Names
	software *softwareWatch
	reports  *reports
	findings *findings
}

// Open finds the workers that have outlived the last peer, and starts a standing worker if the site needs one.
func Open(ctx context.Context, o Options) (*Workers, error) {
	w := &Workers{
		self: scheduling.SiteID(o.Credentials.Site().String()), settings: o.Settings, accounts: o.Accounts, audit: o.Audit,
		names:    o.Names,
		software: newSoftwareWatch(ctx, o.Settings, o.Engine, o.Log), findings: newFindings(&o),
	}
	w.reports = newReports(o.Engine, w.findings, o.Audit)
	w.Nodes = describeNodes(&o, w.software.attributes())
	if len(w.Nodes.Kinds) == 0 {
		w.reports.noteFirst()
	}
	started, dir := o.Settings.Started, o.Settings.Dir
	options := pool.Options{
		Dir: dir.Workers(), Site: o.Credentials.Name, Command: o.Command, LostAfter: started.Jobs.LostAfter.Duration,
		Driver: local.New(dir.Workers()), KeepLocal: started.Machine.Cores > 0, Scratch: started.Machine.Scratch,
		Hidden: []string{string(dir), o.Cache.Dir()}, Cache: o.Cache, Events: w.reports, Log: o.Log,
		CallHome: o.Homes.CallHome, ReachHome: o.Homes.ReachHome, Fetch: o.Inputs.BringInput, OpenMounts: o.Mounts.OpenMounts,
		LocalCores: started.Machine.Cores, FleetTerms: func() owner.Terms { return fleetTerms(o.Settings) },
	}
	if o.Batch != nil {
		w.reports.cluster = &clusterWatch{
			driver: o.Batch, settings: o.Settings, engine: o.Engine, software: w.software, findings: w.findings,
		}
		options.Batch = batchOptions(&o, w.reports)
	}
	recall(o.Saved, &options)
	err := secure(&o, &options)
	if err == nil {
		w.Pool, err = pool.New(options)
	}
	return w, err
}

// recall tells the pool whom it had before the restart, so that each of them is reported as either up or gone.
func recall(saved *scheduling.Saved, options *pool.Options) {
	for _, loan := range saved.Loans {
		if loan.Outcome == nil {
			options.Known = append(options.Known, string(loan.Worker))
		}
	}
	for _, pilot := range saved.Pilots {
		if options.Batch.Driver != nil {
			options.Batch.Known = append(options.Batch.Known, string(pilot.ID))
		} else {
			// The batch system has been taken out of the config, so the pool will report this pilot gone.
			options.Known = append(options.Known, string(pilot.ID))
		}
	}
}

// secure gives the pool a secret for its workers' tokens, and a listener for workers on other machines.
// Both come from one key, so they stay the same across restarts.
func secure(o *Options, options *pool.Options) error {
	config := &o.Settings.Started.Workers
	endpoint, key, err := setup.WorkerEndpoint(o.Settings.Dir, o.Credentials, config)
	if err != nil {
		return err
	}
	options.Secret, err = hkdf.Key(sha256.New, key, nil, "forage worker tokens", sha256.Size)
	if err != nil || config.Listen == "" {
		return err
	}
	options.Endpoint = endpoint
	if options.Remote, err = workerwire.Listen(config.Listen, key); err != nil {
		return fmt.Errorf("cannot take workers: %w; free that port, or change workers.listen in %s", err, o.Settings.Dir.Config())
	}
	return nil
}

// AwaitFirst gives the standing worker a few seconds to connect, or the batch system to answer. A site that took jobs
// before that would think itself empty, and forward its first tasks. It reports false if neither came in time.
func (w *Workers) AwaitFirst(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	select {
	case <-w.reports.first:
		return true
	case <-ctx.Done():
		return false
	}
}

// WatchSoftware advertises the modules that are installed while the peer runs, until ctx ends.
func (w *Workers) WatchSoftware(ctx context.Context) { w.software.watch(ctx) }

// Ask puts a question to a task that runs here, whichever its home.
func (w *Workers) Ask(ctx context.Context, question *questions.Question) (questions.Answer, error) {
	return w.Pool.Ask(ctx, question)
}

// Inventory returns the site's software, as it was last surveyed.
func (w *Workers) Inventory() *software.Inventory { return w.software.inventory.Load() }

// Examined returns what the latest worker of each kind has found out about its node.
func (w *Workers) Examined() []sandbox.Examined { return w.findings.all() }

// Reconfigured takes up the config that has just been read. It may wait for the engine and the batch system.
func (w *Workers) Reconfigured(ctx context.Context) error {
	w.findings.review()
	w.Pool.TellTerms()
	if w.reports.cluster == nil {
		return nil
	}
	return w.reports.cluster.reconfigure(ctx)
}

// BatchKinds returns the batch system's kinds of node, with what was idle at the last survey.
func (w *Workers) BatchKinds() []lrms.Kind {
	if w.reports.cluster == nil {
		return nil
	}
	return w.reports.cluster.kinds()
}

// Drift says where the batch system differs from the config.
func (w *Workers) Drift() []string {
	if w.reports.cluster == nil {
		return nil
	}
	return w.reports.cluster.driver.Drift()
}
