// Package gossip spreads each site's summary to all the other sites, and finds sites and content through a private DHT.
//
// A summary travels in two parts. Its record (record.go) is small and signed, holds the site's load, and is sent
// in every period. Its profile (profile.go) holds what rarely changes: the site's chain, its kinds of node and
// its capabilities. A record names its profile by hash, and a site that lacks the profile fetches it from the
// neighbour that sent the record. The table (table.go) keeps each site's newest record and profile.
//
// Gossipsub carries the steady stream of records (topic.go). It keeps nothing for latecomers and may drop messages,
// so neighbours also repair each other's tables, when they connect and once in every period: one sends a digest of
// what it has, and the other answers with a snapshot of what is newer (snapshot.go).
//
// A Gossip runs one goroutine that publishes and one that pulls snapshots. Everything else runs in libp2p's handlers
// or in short goroutines, and Close waits for them all. Start reading at Publish, and at accept, through which
// every summary of another site goes.
package gossip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	dht "github.com/libp2p/go-libp2p-kad-dht"
	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/time/rate"

	"forage/identity"
	"forage/internal/clock"
	"forage/scheduling"
)

// Options configure a Gossip. Heard and Remember are called one at a time, and never for this site
// itself. They may block, and may call Publish and Connected, but Close waits for them.
type Options struct {
	// Host must let only members open or receive streams.
	Host host.Host
	// Credentials are this site's.
	Credentials *identity.Credentials
	// Admit verifies the chain of a site that is heard of, perhaps by way of others.
	Admit func(identity.Chain) (identity.Member, error)
	// Excluded, if set, reports the sites whose summaries no longer count.
	Excluded func(peer.ID) bool
	// Heard gets each site's summaries by rising Seq, with the time since the federation first
	// received them. They share one Kinds slice until the kinds change.
	Heard func(summary *scheduling.Summary, age time.Duration)
	// Remember, if set, is called whenever a site's name, kinds or capabilities are new. Restore takes the same bytes.
	Remember func(site scheduling.SiteID, profile []byte)
	// Log may be nil.
	Log *slog.Logger

	period time.Duration // in place of scheduling.GossipPeriod, for tests
}

// Gossip is one site's part in spreading summaries.
type Gossip struct {
	options Options
	host    host.Host
	self    *identity.Credentials
	log     *slog.Logger
	began   time.Time

	dht   *dht.IpfsDHT
	topic *pubsub.Topic
	table table

	firstConnection sync.Once
	// isReturning says that the site remembers others from an earlier run.
	isReturning atomic.Bool
	// unpublished wakes keepPublishing when the table has a new record of this site.
	unpublished clock.Wakeup
	// pulls holds a token for each snapshot that is being pulled, which bounds their number.
	pulls chan struct{}
	// digests limits the digest entries that this site sends to newly connected neighbours.
	digests *rate.Limiter
	// summaries limits the summaries that each site signs, and bad limits the bad ones that each neighbour sends.
	summaries, bad *allowance

	acceptMu sync.Mutex // keeps callbacks in the order of the table's changes; taken before table.mu

	ctx     context.Context
	cancel  context.CancelFunc
	closeMu sync.Mutex // orders running.Add against Close
	running sync.WaitGroup
}

// New registers gossip's protocols with the host. Nothing is sent until the host has connections.
func New(options Options) (*Gossip, error) {
	g := &Gossip{
		options:     options,
		host:        options.Host,
		self:        options.Credentials,
		log:         options.Log,
		began:       time.Now(),
		table:       table{sites: make(map[peer.ID]*entry)},
		unpublished: clock.NewWakeup(),
		pulls:       make(chan struct{}, maxPulls),
		digests:     rate.NewLimiter(digestRate, digestBurst),
		summaries:   newAllowance(summaryRate, summaryBurst),
		bad:         newAllowance(badRate, badBurst),
	}
	if g.log == nil {
		g.log = slog.New(slog.DiscardHandler)
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())

	var err error
	if g.dht, err = newDHT(options.Host, g.self.Federation); err != nil {
		g.cancel()
		return nil, fmt.Errorf("cannot start the DHT: %w", err)
	}
	if err := g.joinTopic(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot start gossipsub: %w", err), g.Close())
	}
	g.serve(snapshotProtocol, g.answerSnapshot)
	g.serve(profilesProtocol, g.answerProfiles)
	g.serve(newsProtocol, g.takeNews)
	g.spawn(g.keepPublishing)
	g.spawn(g.keepPulling)
	return g, nil
}

// Publish makes summary this site's latest, and never waits on the network or a callback. Its Seq
// must exceed every earlier one, those of earlier runs too. Site and Name are not read. It returns
// an error, and changes nothing, for a summary that other sites would refuse.
func (g *Gossip) Publish(summary *scheduling.Summary) error {
	p, err := g.ownProfile(summary)
	if err == nil {
		err = checkLoad(summary.Load, len(p.kinds))
	}
	if err != nil {
		return fmt.Errorf("other sites would refuse this site's summary: %w", err)
	}
	r, err := signRecord(g.self, summary.Load, p.hash, g.circleWith(g.topic.ListPeers()))
	if err != nil {
		return err
	}
	stored, _ := g.table.put(r, p, time.Now())
	if stored == nil {
		return fmt.Errorf("the summary's number, %d, is not above the one before", summary.Seq)
	}
	g.unpublished.Wake()
	return nil
}

// Connected exchanges summaries with a member that has just connected. It never blocks.
func (g *Gossip) Connected(id peer.ID) {
	g.firstConnection.Do(func() { g.spawn(g.keepLooking) })
	if own, ok := g.table.latest(g.self.ID); ok {
		g.spawn(func() { g.sendNews(id, own) })
	}
	if g.digests.AllowN(time.Now(), g.table.size()) {
		g.spawn(func() { g.pull(id) })
	}
}

// Restore takes what Remember was given in an earlier run, and returns the site's summary with
// nothing free and Seq 0. It does not make the site live, nor call Heard.
func (g *Gossip) Restore(profile []byte) (*scheduling.Summary, error) {
	r, p, err := g.openRemembered(profile)
	if err != nil {
		return nil, fmt.Errorf("cannot use a remembered profile: %w", err)
	}
	g.table.restore(r, p)
	g.isReturning.Store(true)
	return p.summary(offline(len(p.kinds))), nil
}

// Close stops gossip and the DHT. Call it before closing the host.
func (g *Gossip) Close() error {
	g.closeMu.Lock()
	g.cancel()
	g.closeMu.Unlock()
	g.running.Wait()
	return g.dht.Close()
}

// enter reports whether gossip is still open, and if so makes Close wait for running.Done.
func (g *Gossip) enter() bool {
	g.closeMu.Lock()
	defer g.closeMu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.running.Add(1)
	return true
}

func (g *Gossip) spawn(work func()) {
	if g.enter() {
		go func() {
			defer g.running.Done()
			work()
		}()
	}
}

func (g *Gossip) period(sites int) time.Duration {
	return cmp.Or(g.options.period, scheduling.GossipPeriod(sites))
}

// lifetime is how long a summary counts. It is long enough for the next two to be lost and the third to be late.
func (g *Gossip) lifetime(sites int) time.Duration { return g.period(sites) * 7 / 2 }

// accept takes in a record that was first received age ago, and reports whether it is the site's newest.
func (g *Gossip) accept(r *record, p *profile, age time.Duration) bool {
	g.acceptMu.Lock()
	defer g.acceptMu.Unlock()
	// Copies of one summary are checked side by side, and only the first may count against its site.
	if !g.table.isNewer(r) || !g.summaries.spend(r.site) {
		return false
	}
	p, newProfile := g.table.put(r, p, time.Now().Add(-age))
	if p == nil {
		return false
	}
	if newProfile && g.options.Remember != nil {
		g.options.Remember(p.site(), remember(r, p))
	}
	g.options.Heard(p.summary(r.load), age)
	return true
}
