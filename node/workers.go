package node

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"maps"
	"sync"
	"time"

	"forage/internal/expr"
	"forage/internal/peer/pool"
	"forage/internal/peer/runas"
	"forage/internal/site/machine"
	"forage/internal/site/setup"
	"forage/internal/site/software"
	"forage/internal/task/workerwire"
	"forage/job"
	"forage/lrms"
	"forage/lrms/local"
	"forage/scheduling"
)

// workers is the site's pool, and what the loop knows of it.
type workers struct {
	loop   *loop
	pool   *pool.Pool
	driver lrms.Batch // nil without a batch system

	// These belong to the loop once that runs.
	software *software.Inventory
	// attributes are the site's, for every kind but those of joined machines.
	attributes, joinedAttributes expr.Attributes
	kinds                        []scheduling.Kind
	pilots                       map[scheduling.WorkerID]scheduling.Pilot
	runners                      map[scheduling.WorkerID]runas.Runner

	first chan struct{} // closed by ready, when the site knows what it has free
	ready func()
}

func (w *workers) open(n *node, command []string, saved *scheduling.Saved) error {
	w.loop, w.first = &n.loop, make(chan struct{})
	inventory, _ := n.surveySoftware()
	w.setSoftware(n, inventory)
	w.pilots, w.runners = map[scheduling.WorkerID]scheduling.Pilot{}, map[scheduling.WorkerID]runas.Runner{}
	w.ready = sync.OnceFunc(func() { close(w.first) })
	settings := n.config.Machine
	own := machine.Detect()
	own.Resources = job.Resources{Cores: settings.Cores, Memory: settings.Memory.Bytes, Disk: settings.Disk.Bytes, GPUs: settings.GPUs}
	maps.Copy(own.Attributes, w.attributes)
	if settings.Cores > 0 {
		w.kinds = []scheduling.Kind{{
			Name: setup.OwnMachine, Attributes: own.Attributes, Node: own.Resources, Nodes: 1, MaxTime: settings.MaxTime.Duration,
		}}
	}
	options := pool.Options{
		Dir: n.dir.Workers(), Site: n.credentials.Name, Command: command, LostAfter: n.config.Jobs.LostAfter.Duration,
		Driver: local.New(n.dir.Workers()), KeepLocal: settings.Cores > 0,
		Scratch: settings.Scratch, Hidden: []string{string(n.dir), n.cache.Dir()}, Cache: n.cache, Events: w, Log: n.log, CallHome: n.tasks.callHome,
		Fetch: n.data.bringInput,
	}
	for _, loan := range saved.Loans {
		if loan.Outcome == nil {
			options.Known = append(options.Known, string(loan.Worker))
		}
	}
	var err error
	if options.Batch, err = w.openBatch(n, command, saved); err != nil {
		return err
	}
	if w.driver == nil { // it has been taken out of the config, so these are reported gone
		for _, pilot := range saved.Pilots {
			options.Known = append(options.Known, string(pilot.ID))
		}
	}
	if len(w.kinds) == 0 {
		w.ready()
	}
	if err := secure(n, &options); err != nil {
		return err
	}
	if w.pool, err = pool.New(options); err != nil {
		return err
	}
	n.onClose(w.pool.Close)
	n.background.Go(n.watchSoftware)
	return nil
}

// secure gives a pool what it needs of the site's key.
func secure(n *node, options *pool.Options) error {
	endpoint, key, err := setup.WorkerEndpoint(n.credentials, &n.config.Workers)
	if err != nil {
		return err
	}
	if options.Secret, err = hkdf.Key(sha256.New, key, nil, "forage worker tokens", sha256.Size); err != nil || n.config.Workers.Listen == "" {
		return err
	}
	options.Endpoint = endpoint
	if options.Remote, err = workerwire.Listen(n.config.Workers.Listen, key); err != nil {
		return fmt.Errorf("cannot take workers: %w; free that port, or change workers.listen in %s", err, n.dir.Config())
	}
	return nil
}

// awaitFirst lets the standing worker connect, or the batch system answer, before jobs are taken or
// the site is announced, or the first tasks would be forwarded from an empty site.
func (w *workers) awaitFirst(ctx context.Context) (answered bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	select {
	case <-w.first:
		return true
	case <-ctx.Done():
		return false
	}
}
