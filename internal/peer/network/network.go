// Package network connects a peer's engine to the other sites. It is the real [engine.Network].
//
// It owns the site's mesh, its gossip and its stream of scheduling messages. What those report becomes an event for the
// engine, on their own goroutines. In the other direction, Send and Publish only queue, so the loop never waits.
package network

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/time/rate"

	"forage/gossip"
	"forage/identity"
	"forage/internal/clock"
	"forage/internal/net/mesh"
	"forage/internal/peer/engine"
	"forage/internal/peer/store"
	"forage/internal/proxy"
	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

const (
	messagesProtocol = "/forage/scheduling/1"
	// bulkyLogBytes is the most of its logs that a result may carry and still hold up the messages behind it.
	bulkyLogBytes = 1 << 10
)

// Options connect a Network to the rest of the peer.
type Options struct {
	Credentials *identity.Credentials
	// Listen and Announce are as in config.toml.
	Listen, Announce string
	Proxy            *proxy.Route
	Engine           *engine.Engine
	Store            *store.Store
	Log              *slog.Logger
}

// Network is a site's place in its federation.
type Network struct {
	Mesh   *mesh.Mesh
	Gossip *gossip.Gossip
	// Changed wakes one reader when the members or the charter may have changed.
	Changed clock.Wakeup
	// Rekeyed wakes one reader when the site's directory has a new key.
	Rekeyed clock.Wakeup

	options   Options
	messenger *mesh.Messenger[scheduling.Message]
	// peerIDs remembers the peer.ID of each site, because decoding one for every message is slow.
	peerIDs sync.Map
	// heard has the sites whose summary has arrived since the start.
	heard   sync.Map
	started time.Time
	// complaints keeps a member that sends nonsense from filling the log.
	complaints rate.Sometimes

	// replacing guards replaced, which is set once the site has a new key.
	replacing sync.Mutex
	replaced  *identity.Credentials
}

// SiteID names a site as the scheduler does.
func SiteID(id peer.ID) scheduling.SiteID { return scheduling.SiteID(id.String()) }

// PeerID names a site as libp2p does. For a text that is no ID it returns the empty ID, which no site has.
func PeerID(site scheduling.SiteID) peer.ID {
	id, _ := peer.Decode(string(site))
	return id
}

// Open prepares the network. No other site is heard or dialled before Start.
func Open(options Options) (_ *Network, err error) {
	n := &Network{
		options: options, Changed: clock.NewWakeup(), Rekeyed: clock.NewWakeup(),
		complaints: rate.Sometimes{Interval: time.Minute},
	}
	n.Mesh, err = mesh.New(mesh.Options{
		Credentials: options.Credentials, Listen: options.Listen, Announce: options.Announce, Book: options.Store, Log: options.Log,
		OnConnect: n.connected, OnDisconnect: n.disconnected, OnChange: n.membersChanged, Proxy: options.Proxy,
	})
	if err != nil {
		return nil, err
	}
	n.Gossip, err = gossip.New(gossip.Options{
		Host: n.Mesh.Host(), Credentials: options.Credentials, Admit: n.Mesh.Admit, Excluded: n.Mesh.Excluded, Log: options.Log,
		Heard: n.heardSummary, Remember: n.remember,
	})
	if err != nil {
		return nil, errors.Join(err, n.Mesh.Close())
	}
	n.messenger = mesh.NewMessenger(n.Mesh, messagesProtocol, n.receive)
	n.messenger.OnUnsendable(n.unsendable)
	// The engine's first event tells it of the revocations that were stored.
	n.membersChanged()
	return n, nil
}

// Start listens for the other sites, and dials them.
func (n *Network) Start() {
	n.started = time.Now()
	n.Mesh.Start(n.Gossip.FindPeer)
}

// Close ends all connections.
func (n *Network) Close() error { return errors.Join(n.Gossip.Close(), n.Mesh.Close()) }

// RememberedView returns the members' last summaries from before the start, so that jobs can wait for sites that are offline.
func (n *Network) RememberedView(ctx context.Context) (*scheduling.View, error) {
	view := &scheduling.View{}
	profiles, err := n.options.Store.Profiles(ctx)
	for _, profile := range profiles {
		summary, err := n.Gossip.Restore(profile)
		if err == nil {
			view.Put(summary, scheduling.LongAgo)
		} else if _, revoked := errors.AsType[*identity.RevokedError](err); !revoked && !errors.Is(err, mesh.ErrSuperseded) {
			n.options.Log.Warn("ignoring a stored summary", "error", err)
		}
	}
	return view, err
}

// AwaitMembers waits until a summary of every member has arrived. It waits only in the first moments after the start,
// when a site that seems to be missing has probably just not been heard yet.
func (n *Network) AwaitMembers(ctx context.Context) {
	const patience, poll = 3 * time.Second, 20 * time.Millisecond
	for _, member := range n.Members() {
		for member.ID != n.options.Credentials.ID && time.Since(n.started) < patience {
			if _, heard := n.heard.Load(SiteID(member.Site())); heard || !clock.Sleep(ctx, poll) {
				break
			}
		}
	}
}

// Name implements engine.Network.
func (n *Network) Name(site scheduling.SiteID) string {
	if id := n.peerID(site); id != "" {
		return n.Mesh.Name(id)
	}
	return string(site)
}

// Excluded implements engine.Network.
func (n *Network) Excluded() (sites []scheduling.SiteID) {
	for _, id := range n.Mesh.AllExcluded() {
		sites = append(sites, SiteID(id))
	}
	return sites
}

// Send implements engine.Network.
func (n *Network) Send(envelope scheduling.Envelope) {
	var repeatable mesh.Repeatable
	// A lender repeats a result for as long as its files are on their way, which over a slow link would crowd out the files.
	if result := envelope.Message.Result; result != nil {
		logBytes := len(result.Outcome.Stdout.Text) + len(result.Outcome.Stderr.Text)
		repeatable = mesh.Repeatable{Key: resultKey(result.Attempt), Bulky: logBytes > bulkyLogBytes}
	}
	n.messenger.SendRepeatable(n.peerID(envelope.To), envelope.Message, repeatable)
}

func resultKey(attempt job.AttemptID) string { return string(wire.Marshal(attempt)) }

// Malformed implements engine.Network.
func (n *Network) Malformed(from scheduling.SiteID, err error) {
	n.complaints.Do(func() { n.options.Log.Warn("refused a message", "site", n.Name(from), "error", err) })
}

// Publish implements engine.Network.
func (n *Network) Publish(summary *scheduling.Summary) {
	if err := n.Gossip.Publish(summary); err != nil {
		n.options.Log.Error("other sites would refuse this site's summary; check config.toml", "error", err)
	}
}

// peerID is PeerID with a memory. It is only for sites that are or were members, which bounds that memory.
func (n *Network) peerID(site scheduling.SiteID) peer.ID {
	id, known := n.peerIDs.Load(site)
	if !known {
		id, _ = n.peerIDs.LoadOrStore(site, PeerID(site))
	}
	return id.(peer.ID)
}
