package mesh

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"

	"forage/identity"
	"forage/internal/wire"
)

// Revocations are few, so a site sends all it has: to every neighbour when it learns of one, and to
// a new neighbour whose hello shows that the two differ.
const (
	revocationsProtocol protocol.ID = "/forage/revocations/1"
	revocationsPerFrame             = 64
	maxRevocationsBytes             = revocationsPerFrame * (identity.MaxRevocationBytes + 8)
	spreadTimeout                   = 5 * time.Second
	// farewellTimeout is the longest that a revoked site can keep its connection by not answering.
	farewellTimeout = time.Second
)

func loadRevocations(book Book, self *identity.Credentials) (identity.Lineage, *identity.Revocations, error) {
	lineage, err := self.Chain.Lineage(self.Federation)
	if err != nil {
		return nil, nil, err
	}
	encoded, err := book.Charter()
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read the stored charter: %w", err)
	}
	charter, err := identity.OpenCharter(self.Federation, encoded)
	if err != nil {
		return nil, nil, err
	}
	stored, err := storedRevocations(book)
	revocations, _ := charter.NoRevocations().With(stored)
	return lineage, revocations, err
}

func storedRevocations(book Book) ([]identity.Revocation, error) {
	stored, err := book.Revocations()
	if err != nil {
		return nil, fmt.Errorf("cannot read the stored revocations: %w", err)
	}
	all := make([]identity.Revocation, len(stored))
	for i := range stored {
		all[i] = stored[i]
	}
	return all, nil
}

// takeRevocations takes in revocations from another site, and spreads those that are new.
func (m *Mesh) takeRevocations(from peer.ID, revocations []identity.Revocation) {
	news := m.enforce(revocations)
	for _, revocation := range news {
		// If this fails, the revocation is still enforced from memory, and the neighbours bring it again after a restart.
		if err := m.book.SaveRevocation(revocation); err != nil {
			m.log.Warn("cannot store a revocation", "error", err)
		}
	}
	if len(news) > 0 {
		m.spawn(func() { m.spread(m.ctx, from) })
	}
}

// enforce puts revocations into force, and returns those that are news.
func (m *Mesh) enforce(revocations []identity.Revocation) []identity.Revocation {
	m.revokeMu.Lock()
	defer m.revokeMu.Unlock()
	next, news := m.revocations.Load().With(revocations)
	if len(news) > 0 {
		m.putInForce(next)
	}
	return news
}

// putInForce judges every site anew. The caller must hold revokeMu.
func (m *Mesh) putInForce(next *identity.Revocations) {
	for _, key := range m.learnSuccessors(next) {
		m.storeOrWarn(key)
	}
	m.mu.Lock()
	m.revocations.Store(next)
	var removed []error
	for id := range m.keys {
		if s := m.present(id); s != nil {
			was := s.revoked
			m.settle(id)
			if now := m.present(id).revoked; was == nil && now != nil {
				removed = append(removed, now)
			}
		}
	}
	hasGone := !m.out && isOut(m.lineage, next)
	m.out = isOut(m.lineage, next)
	m.events.put(event{changed: true})
	m.mu.Unlock()
	m.redial.Wake()
	for _, reason := range removed {
		m.log.Info("a site is no longer a member", "reason", reason)
	}
	if hasGone {
		m.warnIfOut()
	}
}

// isOut reports whether a site's membership has ended. One whose key has been replaced is only cut off until it uses the new one.
func isOut(own identity.Lineage, revocations *identity.Revocations) bool {
	return revocations.Check(own) != nil && successorOf(own, revocations) == nil
}

func (m *Mesh) warnIfOut() {
	if err := m.Membership(); err != nil {
		m.log.Warn("this site is no longer a member", "reason", err)
	}
}

// spread tells every neighbour but one, and counts the members that confirm.
func (m *Mesh) spread(ctx context.Context, except peer.ID) int {
	var links []*link
	m.mu.Lock()
	for id, s := range m.sites {
		if id != except {
			links = append(links, s.links...)
		}
	}
	m.mu.Unlock()
	var telling sync.WaitGroup
	var told atomic.Int32
	var counted sync.Map
	for _, l := range links {
		telling.Go(func() {
			id := l.conn.RemotePeer()
			err := m.sendRevocations(ctx, l)
			if err == nil && m.revokedAs(id) == nil {
				_, twice := counted.LoadOrStore(id, true)
				if !twice {
					told.Add(1)
				}
			}
		})
	}
	telling.Wait()
	return int(told.Load())
}

// sendRevocations sends a neighbour the charter, and then all revocations. If that fails it closes the connection, so that
// the hello of the next one repairs the loss. The connection of a revoked site is closed in any case.
func (m *Mesh) sendRevocations(ctx context.Context, l *link) (err error) {
	revoked, timeout := m.revokedAs(l.conn.RemotePeer()) != nil, spreadTimeout
	if revoked {
		timeout = farewellTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if m.Charter().Bytes() != nil {
		m.swapCharters(ctx, l)
	}
	for batch := range slices.Chunk(m.revocations.Load().All(), revocationsPerFrame) {
		if _, err = exchange[bool](ctx, l.conn, revocationsProtocol, batch, 1); err != nil {
			break
		}
	}
	if revoked || err != nil {
		_ = l.conn.Close()
	}
	return err
}

func (m *Mesh) answerRevocations(stream network.Stream) {
	defer func() { _ = stream.Close() }()
	_ = stream.SetDeadline(time.Now().Add(spreadTimeout))
	from, reader := stream.Conn().RemotePeer(), bufio.NewReader(stream)
	batch, err := wire.Read[[]identity.Revocation](reader, maxRevocationsBytes)
	if err != nil || len(batch) > revocationsPerFrame {
		return
	}
	m.takeRevocations(from, batch)
	_ = wire.Write(stream, true)
	if m.revokedAs(from) != nil {
		// A site that leaves gets a moment to read the answer.
		_ = stream.SetDeadline(time.Now().Add(farewellTimeout))
		_, _ = reader.ReadByte()
		_ = m.host.Network().ClosePeer(from)
	}
}

// revokedAs returns why a known key is no longer a member's, or nil.
func (m *Mesh) revokedAs(id peer.ID) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.sites[id]; s != nil {
		return s.revoked
	}
	return nil
}
