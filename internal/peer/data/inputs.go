package data

import (
	"cmp"
	"context"
	"sync"

	"forage/internal/peer/engine"
	"forage/internal/peer/network"
	"forage/internal/peer/replicas"
	"forage/scheduling"
)

// inputs finds the files that tasks will read, and brings them to this site.
type inputs struct {
	work    *background
	engine  *engine.Engine
	curator *replicas.Curator

	// locating has the CIDs that are being searched for.
	locating sync.Map

	mu         sync.Mutex
	prefetches map[string]*prefetch
}

// prefetch is the transfer of one file for which a ticket waits.
type prefetch struct{ cancel context.CancelFunc }

// BringInput implements workers.Inputs.
func (in *inputs) BringInput(ctx context.Context, home, owner, cid string) error {
	return in.curator.Input(ctx, network.PeerID(scheduling.SiteID(home)), owner, cid)
}

// Prefetch implements engine.Files.
func (in *inputs) Prefetch(order scheduling.Prefetch, id engine.PrefetchID) {
	cid := order.File.CID
	in.Abandon(cid)
	ctx, cancel := context.WithCancel(in.work.ctx)
	this := &prefetch{cancel}
	in.mu.Lock()
	in.prefetches[cid] = this
	in.mu.Unlock()
	in.work.Go(func() {
		defer cancel()
		err := in.curator.Input(ctx, network.PeerID(order.Home), "", cid)
		in.mu.Lock()
		if in.prefetches[cid] == this {
			delete(in.prefetches, cid)
		}
		in.mu.Unlock()
		if ctx.Err() == nil {
			in.engine.Post(engine.Prefetched{CID: cid, ID: id, Err: err})
		}
	})
}

// Abandon implements engine.Files.
func (in *inputs) Abandon(cid string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if current := in.prefetches[cid]; current != nil {
		current.cancel()
		delete(in.prefetches, cid)
	}
}

// Locate implements engine.Files. One search answers all who ask while it runs.
func (in *inputs) Locate(cid string) {
	if _, searching := in.locating.LoadOrStore(cid, true); searching {
		return
	}
	in.work.Go(func() {
		located := engine.Located{CID: cid}
		for _, replica := range in.curator.Locate(in.work.ctx, cid) {
			located.Size = cmp.Or(located.Size, replica.Size)
			located.Holders = append(located.Holders, network.SiteID(replica.Site))
		}
		for _, lender := range in.curator.LeftAt(in.work.ctx, cid) {
			located.LeftAt = append(located.LeftAt, network.SiteID(lender))
		}
		in.locating.Delete(cid)
		// Small files come into the cache without any event, so this site may be a holder too.
		in.engine.PostFileChanged(cid)
		in.engine.Post(located)
	})
}
