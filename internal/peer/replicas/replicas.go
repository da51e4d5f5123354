// Package replicas looks after a site's copies of files: who may read them, which are announced to other sites,
// which must be kept, and how a file that the site lacks gets here.
//
// Package files stores the bytes, package transfer moves them between sites, and package store records who has
// pinned, shared or used what. The Curator here makes the decisions for all three. There is no catalogue of files
// apart from the announcements in the DHT.
//
//   - rights.go says who may read a file. Start there, with docs/data.md beside it.
//   - keep.go says what may be evicted, and checkpoints.go removes the checkpoints that are superseded.
//   - bring.go fetches files for users and for tasks.
//   - announce.go keeps the announcements alive, and sets.go watches the admin's data sets.
//
// A Curator is safe for concurrent use. Run owns all of its goroutines. Several methods wait for the scheduler, so
// only Stored may be called on the scheduler's loop.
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

// Scheduler is what the Curator asks of the peer's scheduler, and tells it.
type Scheduler interface {
	// TicketOwners lists the users for whose jobs a lender holds a ticket that names a file.
	TicketOwners(ctx context.Context, lender scheduling.SiteID, cid string) ([]string, error)
	// Keeps reports, for each file, whether a ticket or an unfinished task at this site needs it. It must not wait
	// out a stall: it then returns at once with answered false, and kept means nothing.
	Keeps(cids []string) (kept []bool, answered bool)
	// Changed says that a file has arrived, has gone or has been announced. The scheduler then looks at the cache.
	Changed(cid string)
	// Measured says how fast a file has crossed to or from a site.
	Measured(site scheduling.SiteID, bytesPerSecond float64)
}

// Audit records which of its users' files a site hands out.
type Audit interface {
	SendingFile(site scheduling.SiteID, owner, cid string)
}

// Options connect a Curator to the rest of the peer.
type Options struct {
	Self  peer.ID
	Store *store.Store
	Cache *files.Cache
	// Sets are the admin's data sets. They do not change while the peer runs.
	Sets []config.DataSet
	// Outlines is the folder that remembers how each data set was hashed, so that a restart need not read it
	// again.
	Outlines string
	// Settings returns the config as it was last read.
	Settings func() *config.Config
	SiteName func(scheduling.SiteID) string

	// Unapproved is as in scheduling.Policy, and may be nil.
	Unapproved func(scheduling.SiteID) string
	Audit      Audit

	DHT       DHT
	Scheduler Scheduler
	Log       *slog.Logger
}

// Curator makes one site's decisions on files. It implements transfer.Rules, and needs the Transfer in turn, so the
// caller sets that field after New and before any other call.
type Curator struct {
	Options
	Transfer *transfer.Transfer

	announcer *announcer
	sets      sets
	// uploads are the files that users have lately shown that they have. That gives them a right until a job or a
	// pin records one.
	uploads recent
	// cleared are the inputs to which other sites' users were lately found to have a right. It spares the tasks of
	// an array a question to their home each.
	cleared     recent
	checkpoints *checkpoints
}

// New returns a Curator that does nothing by itself until Run.
func New(options Options) *Curator {
	cu := &Curator{
		Options:     options,
		announcer:   newAnnouncer(),
		sets:        newSets(options.Sets),
		uploads:     recent{lasts: 6 * time.Hour},
		cleared:     recent{lasts: 10 * time.Minute},
		checkpoints: newCheckpoints(),
	}
	cu.Cache.Changed = cu.changed
	return cu
}

// Run announces the site's replicas, watches its data sets and removes superseded checkpoints, until ctx ends.
func (cu *Curator) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { cu.dropSuperseded(ctx) })
	for _, set := range cu.sets {
		running.Go(func() { cu.watch(ctx, set) })
	}
	recorded, err := cu.Store.Replicas(ctx)
	if err != nil {
		cu.Log.Warn("cannot list the files to announce", "error", err)
	}
	for _, cid := range recorded {
		cu.List(cid)
	}
	for _, file := range cu.Cache.Files() {
		cu.changed(file)
	}
	cu.announcer.run(ctx, cu.DHT)
}

// changed hears from the cache that a file has arrived or gone. Large files are always announced.
func (cu *Curator) changed(file job.File) {
	switch {
	case cu.Cache.Size(file.CID) == 0:
		cu.announcer.remove(file.CID)
		cu.Scheduler.Changed(file.CID)
	case file.Size >= job.LargeBytes:
		cu.List(file.CID)
	}
}

// List announces a file that is here, for as long as it stays.
func (cu *Curator) List(cid string) {
	if cu.Cache.Size(cid) > 0 && cu.announcer.add(cid) {
		cu.Scheduler.Changed(cid)
	}
}

// Measured implements transfer.Rules.
func (cu *Curator) Measured(site peer.ID, bytesPerSecond float64) {
	cu.Scheduler.Measured(siteID(site), bytesPerSecond)
}

// Tidy does the housekeeping that depends on time. It stops keeping outputs whose keep_left_for has run out, and
// forgets the titles to copies that have gone. It also evicts the files that no job names and nobody has used
// lately: after jobs.keep_for if they are announced, and after an hour otherwise.
func (cu *Curator) Tidy(ctx context.Context) error {
	settings := cu.Settings()
	if err := cu.Store.ReleaseOlder(time.Now().Add(-settings.Data.KeepLeftFor.Duration)); err != nil {
		return err
	}
	keepFor := settings.Jobs.KeepFor.Duration
	cu.Cache.Sweep(func(cid string, unused time.Duration) bool {
		if files.IsPiece(cid) {
			return unused >= keepFor
		} else if unused < min(time.Hour, keepFor) || (unused < keepFor && cu.announcer.has(cid)) {
			return false
		}
		referred, err := cu.Store.Refers(ctx, cid)
		return !referred && err == nil
	})
	recorded, err := cu.Store.Replicas(ctx)
	var gone []string
	for _, cid := range recorded {
		if cu.Cache.Size(cid) == 0 {
			gone = append(gone, cid)
		}
	}
	if len(gone) == 0 {
		return err
	}
	return cu.Store.RemoveTitles(gone)
}

func siteID(id peer.ID) scheduling.SiteID { return scheduling.SiteID(id.String()) }

func (cu *Curator) site(id scheduling.SiteID) identity.Site {
	return identity.Site{ID: string(id), Name: cu.SiteName(id)}
}
