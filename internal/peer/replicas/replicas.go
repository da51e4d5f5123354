// Package replicas looks after a site's copies of files: who may read them, which are announced,
// which are kept, and how one that the site lacks gets here. There is no catalogue but the DHT.
package replicas

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"

	"forage/identity"
	"forage/internal/files"
	"forage/internal/net/transfer"
	"forage/internal/peer/store"
	"forage/internal/site/config"
	"forage/job"
	"forage/scheduling"
)

// DHT holds the records of which site has what.
type DHT interface {
	Provide(ctx context.Context, content cid.Cid, spread bool) error
	Providers(ctx context.Context, content cid.Cid) <-chan peer.AddrInfo
}

// Scheduler is the peer's loop.
type Scheduler interface {
	// TicketOwners lists the users for whose jobs a lender holds a ticket that names a file.
	TicketOwners(ctx context.Context, lender scheduling.SiteID, cid string) ([]string, error)
	// Keeps reports, for each file, whether a ticket or an unfinished task at this site needs it. It must not wait
	// out a stall: it then returns at once with answered false, and kept means nothing.
	Keeps(cids []string) (kept []bool, answered bool)
	// Changed says that a file has come or gone, or is now announced.
	Changed(cid string)
	Measured(site scheduling.SiteID, bytesPerSecond float64)
}

// Options connect a Keeper to the rest of the peer.
type Options struct {
	Self  peer.ID
	Store *store.Store
	Cache *files.Cache
	// Sets are fixed at the start, and Outlines is the folder for what is known of them.
	Sets     []config.DataSet
	Outlines string
	Settings func() *config.Config
	SiteName func(scheduling.SiteID) string

	DHT       DHT
	Scheduler Scheduler
	Log       *slog.Logger
}

// Keeper is one site's part in the replicas. Its Transfer is set before it is used.
type Keeper struct {
	Options
	Transfer *transfer.Transfer

	announcer announcer
	sets      sets
	// uploads are the files that users have shown they have, until a job records that.
	uploads recent
	// cleared are the inputs that other homes' users have been found to have a right to.
	cleared recent
}

// New returns a Keeper that does nothing by itself until Run.
func New(options Options) *Keeper {
	k := &Keeper{Options: options, uploads: recent{lasts: 6 * time.Hour}, cleared: recent{lasts: 10 * time.Minute}}
	k.announcer.open()
	k.sets.open(options.Sets)
	k.Cache.Changed = k.changed
	return k
}

// Run announces the site's replicas and watches its data sets, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, set := range k.sets.all {
		running.Go(func() { k.watch(ctx, set) })
	}
	recorded, err := k.Store.Replicas(ctx)
	if err != nil {
		k.Log.Warn("cannot list the files to announce", "error", err)
	}
	for _, cid := range recorded {
		k.List(cid)
	}
	for _, file := range k.Cache.Files() {
		k.changed(file)
	}
	k.announcer.run(ctx, k.DHT)
}

func (k *Keeper) changed(file job.File) {
	switch {
	case k.Cache.Size(file.CID) == 0:
		k.announcer.remove(file.CID)
		k.Scheduler.Changed(file.CID)
	case file.Size >= job.LargeBytes:
		k.List(file.CID)
	}
}

// List announces a file that is here, for as long as it stays.
func (k *Keeper) List(cid string) {
	if k.Cache.Size(cid) > 0 && k.announcer.add(cid) {
		k.Scheduler.Changed(cid)
	}
}

// Measured implements transfer.Rules.
func (k *Keeper) Measured(site peer.ID, bytesPerSecond float64) {
	k.Scheduler.Measured(siteID(site), bytesPerSecond)
}

// Tidy ends the keeping of outputs whose time is up, and evicts what has long gone unused. A small
// copy goes after an hour, and a replica or a job's file when the site's jobs would.
func (k *Keeper) Tidy(ctx context.Context) error {
	settings := k.Settings()
	if err := k.Store.ReleaseOlder(time.Now().Add(-settings.Data.KeepLeftFor.Duration)); err != nil {
		return err
	}
	keep := settings.Jobs.KeepFor.Duration
	k.Cache.Sweep(func(cid string, unused time.Duration) bool {
		if unused < min(time.Hour, keep) || unused < keep && k.announcer.has(cid) {
			return false
		}
		referred, err := k.Store.Refers(ctx, cid)
		return !referred && err == nil
	})
	recorded, err := k.Store.Replicas(ctx)
	var gone []string
	for _, cid := range recorded {
		if k.Cache.Size(cid) == 0 {
			gone = append(gone, cid)
		}
	}
	if len(gone) == 0 {
		return err
	}
	return k.Store.RemoveTitles(gone)
}

func siteID(id peer.ID) scheduling.SiteID { return scheduling.SiteID(id.String()) }

func (k *Keeper) site(id scheduling.SiteID) identity.Site {
	return identity.Site{ID: string(id), Name: k.SiteName(id)}
}
