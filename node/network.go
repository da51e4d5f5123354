package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/time/rate"

	"forage/gossip"
	"forage/identity"
	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/net/mesh"
	"forage/internal/net/transfer"
	"forage/scheduling"
)

const messagesProtocol = "/forage/scheduling/1"

// network turns what other sites do into events, and carries the scheduler's messages to them.
type network struct {
	node      *node
	mesh      *mesh.Mesh
	gossip    *gossip.Gossip
	messenger *mesh.Messenger[scheduling.Message]
	transfer  *transfer.Transfer

	ids        sync.Map                   // of peer.ID by site, since decoding is slow
	expelled   map[scheduling.SiteID]bool // for the loop alone
	complaints rate.Sometimes             // so that a member cannot fill the log
	started    time.Time
	heard      sync.Map // of the sites with a summary in the view
}

func siteID(id peer.ID) scheduling.SiteID { return scheduling.SiteID(id.String()) }

// peerID gives an ID that no site has for a text that is not one.
func peerID(site scheduling.SiteID) peer.ID {
	id, _ := peer.Decode(string(site))
	return id
}

func (w *network) open(n *node) (err error) {
	w.complaints.Interval = time.Minute
	w.node = n
	if w.mesh, err = mesh.New(mesh.Options{
		Credentials: n.credentials, Listen: n.config.Listen, Announce: n.config.Announce, Book: n.store, Log: n.log,
		OnConnect: w.connected, OnDisconnect: w.disconnected, OnChange: w.membersChanged,
	}); err != nil {
		return err
	}
	n.onClose(w.mesh.Close)
	if w.gossip, err = gossip.New(gossip.Options{
		Host: w.mesh.Host(), Credentials: n.credentials, Admit: w.mesh.Admit, Excluded: w.mesh.Excluded, Log: n.log,
		Heard: w.heardSummary, Remember: w.remember,
	}); err != nil {
		return err
	}
	n.onClose(w.gossip.Close)
	w.messenger = mesh.NewMessenger(w.mesh, messagesProtocol, w.receive)
	w.transfer = n.data.connect(w)
	w.membersChanged() // the loop's first event, for the stored revocations
	return w.restoreView()
}

// restoreView recalls the members' last summaries, so that jobs can wait for sites that are offline.
func (w *network) restoreView() error {
	profiles, err := w.node.store.Profiles(w.node.ctx)
	for _, profile := range profiles {
		summary, err := w.gossip.Restore(profile)
		if _, revoked := errors.AsType[*identity.RevokedError](err); revoked {
			continue
		}
		if err != nil {
			w.node.log.Warn("ignoring a stored summary", "error", err)
			continue
		}
		w.node.loop.view.Put(summary, scheduling.LongAgo)
	}
	return err
}

func (w *network) start() {
	w.started = time.Now()
	w.mesh.Start(w.gossip.FindPeer)
}

func (w *network) connected(id peer.ID) {
	w.gossip.Connected(id)
	w.node.loop.post(func(s *scheduling.Site, now scheduling.Time) {
		if site := siteID(id); !w.expelled[site] {
			s.Connected(now, site)
		}
	})
}

func (w *network) disconnected(id peer.ID) {
	w.node.loop.post(func(s *scheduling.Site, now scheduling.Time) { s.Disconnected(now, siteID(id)) })
}

func (w *network) receive(from peer.ID, batch []scheduling.Message) {
	site := siteID(from)
	w.node.loop.post(func(s *scheduling.Site, now scheduling.Time) {
		if w.expelled[site] {
			return
		}
		for _, message := range batch {
			if err := s.Receive(now, site, message); err != nil {
				w.complaints.Do(func() { w.node.log.Warn("refused a message", "site", w.siteName(site), "error", err) })
			}
		}
	})
}

// memberID is peerID for a site that is or was a member.
func (w *network) memberID(site scheduling.SiteID) peer.ID {
	id, known := w.ids.Load(site)
	if !known {
		id, _ = w.ids.LoadOrStore(site, peerID(site))
	}
	return id.(peer.ID)
}

func (w *network) send(envelope scheduling.Envelope) {
	w.messenger.Send(w.memberID(envelope.To), envelope.Message)
}

func (w *network) heardSummary(summary *scheduling.Summary, age time.Duration) {
	l := &w.node.loop
	l.post(func(s *scheduling.Site, now scheduling.Time) {
		if w.expelled[summary.Site] {
			return
		}
		named := w.named(summary)
		old, known := l.view.Get(named.Site)
		news := l.view.Put(named, now-age)
		if known && old.Name != named.Name {
			s.Renamed(now)
			news = true
		}
		if news {
			s.Reconsider(now)
		}
	})
	w.heard.Store(summary.Site, true)
}

func (w *network) remember(site scheduling.SiteID, profile []byte) {
	if err := w.node.store.SaveProfile(string(site), profile); err != nil {
		w.node.log.Warn("cannot store a summary", "site", w.siteName(site), "error", err)
	}
}

func (w *network) publish(summary *scheduling.Summary) {
	if err := w.gossip.Publish(summary); err != nil {
		w.node.log.Error("other sites would refuse this site's summary; check config.toml", "error", err)
	}
}

// settled waits until every member has been heard, but only in the first moments after the start.
func (w *network) settled(ctx context.Context) {
	const patience, poll = 3 * time.Second, 20 * time.Millisecond
	for _, member := range w.mesh.Members() {
		for member.ID != w.node.credentials.ID && time.Since(w.started) < patience && ctx.Err() == nil {
			if _, heard := w.heard.Load(siteID(member.ID)); heard || !clock.Sleep(w.node.ctx, poll) {
				break
			}
		}
	}
}

func (w *network) siteName(site scheduling.SiteID) string {
	if id := w.memberID(site); id != "" {
		return w.mesh.Name(id)
	}
	return string(site)
}

// fetch brings a result or a checkpoint from its lender into the cache.
func (w *network) fetch(ctx context.Context, site scheduling.SiteID, cid string) error {
	switch {
	case site != w.node.self:
		return w.node.data.keeper.Collect(ctx, peerID(site), cid)
	case w.node.cache.Has(cid):
		return nil
	default:
		return files.ErrMissing
	}
}
