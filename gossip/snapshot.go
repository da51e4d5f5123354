package gossip

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"

	"forage/identity"
	"forage/internal/clock"
	"forage/internal/wire"
)

const (
	snapshotProtocol protocol.ID = "/forage/snapshot/1"
	newsProtocol     protocol.ID = "/forage/news/1"

	// A digest grows with the federation, and connections come and go all the time in a large one.
	// Past this many entries a second, a new connection brings only the neighbour's own summary.
	digestRate  = 100
	digestBurst = maxSites
	// maxPulls is low so that a newcomer does not fetch the whole federation from every neighbour.
	maxPulls = 3
)

var errOld = errors.New("the summary is not its site's newest")

// digestEntry says which record of one site the sender of a digest has. Tag is that site's tagOf.
type digestEntry struct {
	_   struct{} `cbor:",toarray"`
	Tag uint64
	Seq uint64
}

// aged is a record with the time since the federation first received it. Without the age, sites that hand a dead
// site's last record to each other would keep that site alive.
type aged struct {
	Record []byte        `cbor:"1,keyasint"`
	Age    time.Duration `cbor:"2,keyasint,omitempty"`
}

// keepPulling repairs, once a period, whatever gossipsub has lost.
func (g *Gossip) keepPulling() {
	for {
		period := g.period(g.table.size())
		if !clock.Sleep(g.ctx, period*3/4+rand.N(period/2)) {
			return
		}
		if neighbours := g.host.Network().Peers(); len(neighbours) > 0 {
			g.pull(neighbours[rand.N(len(neighbours))])
		}
	}
}

// pull asks a neighbour for the records that are newer than those here.
func (g *Gossip) pull(from peer.ID) {
	select {
	case g.pulls <- struct{}{}:
		defer func() { <-g.pulls }()
	case <-g.ctx.Done():
		return
	}
	var records []aged
	err := g.ask(g.ctx, from, snapshotProtocol, func(stream network.Stream) (err error) {
		if err = wire.Write(stream, g.table.digest(g.lifetime(g.table.size()))); err == nil {
			records, err = readList[aged](stream, maxRecordBytes)
		}
		return err
	})
	if err != nil {
		g.log.Debug("cannot pull a snapshot", "site", from, "error", err)
		return
	}
	g.absorb(from, records)
}

func (g *Gossip) answerSnapshot(stream network.Stream) error {
	digest, err := readList[digestEntry](stream, 0)
	if err != nil {
		return err
	}
	return wire.Write(stream, g.table.snapshot(digest, g.lifetime(g.table.size())))
}

// sendNews hands a neighbour one record unasked.
func (g *Gossip) sendNews(to peer.ID, news aged) {
	err := g.ask(g.ctx, to, newsProtocol, func(stream network.Stream) error { return wire.Write(stream, []aged{news}) })
	if err != nil {
		g.log.Debug("cannot send a summary", "site", to, "error", err)
	}
}

func (g *Gossip) takeNews(stream network.Stream) error {
	records, err := readList[aged](stream, maxRecordBytes)
	if err == nil {
		g.absorb(stream.Conn().RemotePeer(), records)
	}
	return err
}

// absorb takes in a neighbour's records. It keeps those that are live, new and signed by the member that they describe.
func (g *Gossip) absorb(from peer.ID, batch []aged) {
	// A newcomer's table does not yet show how large the federation, and so the period, is.
	lifetime := g.lifetime(max(g.table.size(), len(batch)))
	arrived := time.Now()
	ages := make(map[*record]time.Duration)
	var records []*record
	for _, next := range batch {
		if next.Age < 0 || next.Age >= lifetime {
			continue
		}
		if r, err := g.screen(from, next.Record); err == nil {
			records, ages[r] = append(records, r), next.Age
		} else {
			g.refuse(from, err)
		}
	}
	g.resolve(g.ctx, from, records, func(r *record, p *profile, err error) {
		if err != nil {
			g.refuse(from, err)
			return
		}
		newest := g.accept(r, p, ages[r]+time.Since(arrived))
		if newest && r.site == from {
			g.relayNewcomer(from)
		}
	})
}

// screen decodes a record and checks all that needs no profile. With errOld it returns the record too.
func (g *Gossip) screen(from peer.ID, encoded []byte) (*record, error) {
	if g.bad.isSpent(from) {
		return nil, errTooFast
	}
	r, err := decodeRecord(encoded)
	if err != nil {
		return nil, err
	}
	if g.options.Excluded != nil && g.options.Excluded(r.site) {
		return nil, errOld
	}
	if !g.table.isNewer(r) {
		return r, errOld
	}
	if g.summaries.isSpent(r.site) {
		return nil, errTooFast
	}
	if err := r.verify(g.self.Federation); err != nil {
		return nil, err
	}
	if r.site == g.self.ID {
		g.log.Warn("other sites hold a later summary signed with this site's key, and ignore this peer's; "+
			"stop any other peer that uses the key, and check this machine's clock", "seq", r.load.Seq)
		return r, errOld
	}
	return r, nil
}

// relayNewcomer sends the summary of a site that has just connected to the neighbours that do not listen. The
// newcomer cannot dial them, and gossipsub may not have the newcomer in its mesh yet.
func (g *Gossip) relayNewcomer(site peer.ID) {
	news, _ := g.table.latest(site)
	for _, neighbour := range g.host.Network().Peers() {
		if neighbour != site && len(g.host.Peerstore().Addrs(neighbour)) == 0 {
			g.spawn(func() { g.sendNews(neighbour, news) })
		}
	}
}

// isBad tells a summary that no honest neighbour sends from one that is merely of no use.
func isBad(err error) bool {
	// The neighbour may not have heard of a revocation yet.
	_, revoked := errors.AsType[*identity.RevokedError](err)
	return err != nil && !revoked && !errors.Is(err, errOld) && !errors.Is(err, errNoProfile) && !errors.Is(err, errTooFast)
}

// refuse logs why a summary was not taken, and charges a bad one to the neighbour that sent it.
func (g *Gossip) refuse(from peer.ID, err error) {
	if isBad(err) {
		g.bad.spend(from)
	}
	if !errors.Is(err, errOld) && !errors.Is(err, errTooFast) {
		g.log.Debug("refused a summary", "from", from, "error", err)
	}
}
