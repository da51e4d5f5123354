package node

import (
	"cmp"
	"context"
	"path/filepath"
	"sync"
	"time"

	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/net/transfer"
	"forage/internal/peer/replicas"
	"forage/job"
	"forage/scheduling"
)

// data turns what becomes of files into events, and carries out the scheduler's decisions on them.
type data struct {
	node   *node
	keeper *replicas.Keeper
	// stirred says that the cache's room may have changed.
	stirred chan struct{}
	// prefetches belongs to the loop.
	prefetches map[string]context.CancelFunc
	locating   sync.Map // of the CIDs that are being searched for
}

func (d *data) open(n *node) (err error) {
	d.node, d.stirred, d.prefetches = n, make(chan struct{}, 1), map[string]context.CancelFunc{}
	settings, place := &n.config.Data, ""
	if settings.CacheDir != "" {
		place = filepath.Join(settings.CacheDir, n.credentials.ID.String()) // sites may share the folder
	}
	if n.cache, err = files.OpenCacheAt(n.dir.Files(), place); err != nil {
		return err
	}
	n.cache.Limit, n.cache.Shared = settings.CacheSize.Bytes, place != ""
	return nil
}

// connect needs the mesh and the DHT.
func (d *data) connect(w *network) *transfer.Transfer {
	n := d.node
	d.keeper = replicas.New(replicas.Options{
		Self: n.credentials.ID, Store: n.store, Cache: n.cache, Sets: n.config.Data.Sets, Outlines: filepath.Join(n.dir.Private(), "sets"),
		Settings: n.settings, SiteName: w.siteName, DHT: w.gossip, Scheduler: d, Log: n.log,
	})
	n.cache.Keep = d.keeper.Keep
	d.keeper.Transfer = transfer.New(n.ctx, transfer.Options{
		Mesh: w.mesh, Credentials: n.credentials, Cache: n.cache, Rules: d.keeper, Bandwidth: n.config.Data.Bandwidth.Bytes,
		ReadLog: n.serveLog, Log: n.log,
	})
	return d.keeper.Transfer
}

func (d *data) start() {
	d.node.background.Go(func() { d.keeper.Run(d.node.ctx) })
	d.node.background.Go(d.watchRoom)
}

// act runs on the loop.
func (d *data) act(out *scheduling.Output) {
	n := d.node
	d.settle(&out.Changes)
	for _, cid := range out.Abandon {
		d.endPrefetch(cid)
	}
	for _, order := range out.Prefetch {
		d.endPrefetch(order.File.CID)
		ctx, cancel := context.WithCancel(n.ctx)
		d.prefetches[order.File.CID] = cancel
		n.background.Go(func() { d.prefetch(ctx, order) })
	}
	for _, cid := range out.Locate {
		if _, searching := d.locating.LoadOrStore(cid, true); !searching {
			n.background.Go(func() { d.locate(cid) })
		}
	}
}

// settle lets the store decide on the files that it has just come to know.
func (d *data) settle(changes *scheduling.Changes) {
	cache := d.node.cache
	for _, jobs := range [...][]*scheduling.Job{changes.Jobs, changes.Gathered} {
		for _, j := range jobs {
			cache.Settle(j.Spec.Files()...)
		}
	}
	for _, saved := range changes.Checkpoints {
		cache.Settle(saved.CID)
	}
	for i := range changes.Attempts {
		if outcome := changes.Attempts[i].Outcome; outcome != nil {
			cache.Settle(outcome.Files()...)
		}
	}
	for i := range changes.Loans {
		loan := &changes.Loans[i]
		if cache.Settle(loan.Checkpoint.CID); loan.Outcome != nil {
			cache.Settle(loan.Outcome.Files()...)
			if cid := loan.Outcome.Outputs; loan.Outcome.Left {
				d.node.background.Go(func() { d.keeper.List(cid) })
			}
		}
	}
	if len(changes.Jobs)+len(changes.Tallies)+len(changes.Loans)+len(changes.LoansDone) > 0 {
		d.stir()
	}
}

func (d *data) endPrefetch(cid string) {
	if cancel := d.prefetches[cid]; cancel != nil {
		cancel()
		delete(d.prefetches, cid)
	}
}

func (d *data) prefetch(ctx context.Context, order scheduling.Prefetch) {
	cid := order.File.CID
	err := d.keeper.Input(ctx, peerID(order.Home), "", cid)
	d.node.loop.post(func(s *scheduling.Site, now scheduling.Time) {
		if ctx.Err() != nil {
			return // it was abandoned, and another may have begun
		}
		d.endPrefetch(cid)
		if size := d.node.cache.Size(cid); err == nil && size > 0 {
			s.Holds(now, job.File{CID: cid, Size: size})
		} else {
			s.NotFetched(now, cid, cmp.Or(err, files.ErrMissing).Error())
		}
	})
}

func (d *data) locate(cid string) {
	var size int64
	var holders []scheduling.SiteID
	for _, replica := range d.keeper.Locate(d.node.ctx, cid) {
		size, holders = cmp.Or(size, replica.Size), append(holders, siteID(replica.Site))
	}
	d.locating.Delete(cid)
	d.Changed(cid) // a small file may have come unannounced
	d.node.loop.post(func(s *scheduling.Site, now scheduling.Time) { s.Located(now, cid, size, holders) })
}

// bringInput returns once a task of a home may have a file from the cache.
func (d *data) bringInput(ctx context.Context, home, owner, cid string) error {
	return d.keeper.Input(ctx, peerID(scheduling.SiteID(home)), owner, cid)
}

// Changed asks the cache on the loop, so that events that overtake each other still end in the truth.
func (d *data) Changed(cid string) {
	tell := func(s *scheduling.Site, now scheduling.Time) {
		if size := d.node.cache.Size(cid); size > 0 {
			s.Holds(now, job.File{CID: cid, Size: size})
		} else {
			s.Lacks(now, cid)
		}
	}
	if l := &d.node.loop; l.stalled.Load() == nil {
		l.post(tell)
	} else {
		go l.post(tell) // eviction must go on
	}
	d.stir()
}

func (d *data) Measured(site scheduling.SiteID, bytesPerSecond float64) {
	d.node.loop.post(func(s *scheduling.Site, now scheduling.Time) { s.Measured(now, site, bytesPerSecond) })
}

func (d *data) TicketOwners(ctx context.Context, lender scheduling.SiteID, cid string) ([]string, error) {
	var owners []string
	if err := d.node.loop.decide(ctx, func(s *scheduling.Site, _ scheduling.Time) { owners = s.TicketOwners(lender, cid) }); err != nil {
		return nil, err
	}
	return owners, nil
}

func (d *data) Keeps(cids []string) (kept []bool, answered bool) {
	ticketed := make([]bool, len(cids))
	return ticketed, d.node.loop.attempt(func(s *scheduling.Site, _ scheduling.Time) {
		for i, cid := range cids {
			ticketed[i] = s.Keeps(cid)
		}
	})
}

func (d *data) stir() {
	select {
	case d.stirred <- struct{}{}:
	default:
	}
}

// watchRoom holds the cache to its limit, and tells the scheduler what it could take.
func (d *data) watchRoom() {
	n := d.node
	for n.ctx.Err() == nil {
		began := time.Now()
		n.cache.Trim()
		room := n.cache.Room()
		n.loop.attempt(func(s *scheduling.Site, now scheduling.Time) { s.SetRoom(now, room) })
		clock.Sleep(n.ctx, min(max(50*time.Since(began), 50*time.Millisecond), time.Minute)) // a large cache takes long to look over
		select {
		case <-d.stirred:
		case <-time.After(2 * time.Second):
		case <-n.ctx.Done():
		}
	}
}
