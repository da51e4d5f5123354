package mesh

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"forage/identity"
)

// A site's ID is its first key, and libp2p knows only its present one. The mesh keeps a record for each key. It translates at
// its edge, so that its owner deals in sites' IDs alone. Only the host from Mesh.Host deals in keys.

var (
	// ErrSuperseded refuses a key whose site has a later one.
	ErrSuperseded = errors.New("the site has replaced that key")
	errRival      = errors.New("another key has already taken that site's ID; an inviter must revoke the one that is not the site's")
)

// checkKey refuses a key that another has replaced, or that claims a site's ID against the key that was heard of first.
func (m *Mesh) checkKey(lineage identity.Lineage) error {
	member, present := lineage.Member(), m.lineage
	if member.Site() != m.self.Site() {
		m.mu.Lock()
		defer m.mu.Unlock()
		s := m.present(member.Site())
		if s == nil || s.revoked != nil || lineage.Replaces(s.member.ID) {
			return nil
		}
		present = s.lineage
	}
	switch {
	case present.Member().ID == member.ID:
		return nil
	case present.Replaces(member.ID):
		return ErrSuperseded
	}
	return fmt.Errorf("%s: %w", member.Name, errRival)
}

// present returns the record of a site's present key, or of its last one if it is no longer a member. The ID may be a
// key. The caller must hold mu.
func (m *Mesh) present(id peer.ID) *site {
	if s := m.sites[id]; s != nil && len(m.keys[id]) == 0 {
		id = s.member.Site()
	}
	if keys := m.keys[id]; len(keys) > 0 {
		return keys[len(keys)-1]
	}
	return nil
}

// settle decides anew which of a site's keys is its present one, and puts that last. The caller must hold mu.
func (m *Mesh) settle(id peer.ID) {
	keys := m.keys[id]
	var best *site
	for _, s := range slices.Backward(keys) { // among rivals, the present one stays
		s.revoked = m.revocations.Load().Check(s.lineage)
		switch {
		case best == nil, s.revoked == nil && best.revoked != nil:
			best = s
		case (s.revoked == nil) == (best.revoked == nil) && s.lineage.Replaces(best.member.ID):
			best = s
		}
	}
	for _, s := range keys {
		if s != best && s.revoked == nil {
			s.revoked = ErrSuperseded
			for _, l := range s.links {
				// The old key gets a moment to read the answer that certifies the new one.
				time.AfterFunc(farewellTimeout, func() { _ = l.conn.Close() })
			}
		}
		if s != best && len(best.addrs) == 0 && !best.stored && len(best.links) == 0 {
			best.addrs = s.addrs // until the site's hello says where it listens now
		}
		m.countName(s)
	}
	if best != nil {
		m.keys[id] = append(slices.DeleteFunc(keys, func(s *site) bool { return s == best }), best)
	}
}

// KeyOf returns a site's present key. It returns the ID itself for a site that is unknown.
func (m *Mesh) KeyOf(id peer.ID) peer.ID {
	if id == m.self.Site() {
		return m.self.ID
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.present(id); s != nil {
		return s.member.ID
	}
	return id
}

// SiteOf returns the ID of the site that has, or has had, a key. It returns the key itself if that is unknown.
func (m *Mesh) SiteOf(key peer.ID) peer.ID {
	if member, known := m.Member(key); known {
		return member.Site()
	}
	return key
}

// Remote returns the ID of the site at the other end of a stream.
func (m *Mesh) Remote(stream interface{ Conn() network.Conn }) peer.ID {
	return m.SiteOf(stream.Conn().RemotePeer())
}

// learnSuccessors takes up the keys that revocations and the charter name in the place of others. So a site that has replaced
// its key is never taken for one that has left.
func (m *Mesh) learnSuccessors(revocations *identity.Revocations) (learned []peer.ID) {
	for _, chain := range revocations.Successors() {
		lineage, err := chain.Lineage(m.self.Federation)
		if err != nil || revocations.Check(lineage) != nil {
			continue
		}
		member := lineage.Member()
		if _, known := m.Member(member.ID); !known && member.Site() != m.self.Site() && !m.hasRival(lineage, revocations) {
			m.learn(lineage, chain)
			learned = append(learned, member.ID)
		}
	}
	return learned
}

// hasRival is like checkKey, for revocations that are not yet in force.
func (m *Mesh) hasRival(lineage identity.Lineage, revocations *identity.Revocations) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.present(lineage.Member().Site())
	return s != nil && revocations.Check(s.lineage) == nil && !lineage.Replaces(s.member.ID)
}

// successorOf returns the chain of the key that has replaced a lineage's, or nil.
func successorOf(l identity.Lineage, revocations *identity.Revocations) identity.Chain {
	for _, chain := range revocations.Successors() {
		if next, err := chain.Lineage(l[0].ID); err == nil && next.Replaces(l.Member().ID) && revocations.Check(next) == nil {
			return chain
		}
	}
	return nil
}

// LineageOf returns that of a site's present key, or nil if the site is unknown.
func (m *Mesh) LineageOf(id peer.ID) identity.Lineage {
	if id == m.self.Site() {
		return m.lineage
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.present(id); s != nil {
		return s.lineage
	}
	return nil
}
