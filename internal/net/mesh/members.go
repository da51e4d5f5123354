package mesh

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multiaddr"

	"forage/identity"
)

// Book is the durable part of the mesh. Sites are named by the text form of their IDs. Its methods
// are called from several goroutines, and what they write must be stored when they return.
type Book interface {
	// Sites calls visit for each remembered site.
	Sites(visit func(id string, chain []byte, addrs []string)) error
	// Remember adds a site, or replaces what is known of it.
	Remember(id string, chain []byte, addrs []string) error
	// Redeem binds an invitation's nonce to a site. It reports false if other sites have used it up.
	Redeem(nonce, id string) (ok bool, err error)
	// Revocations returns all that SaveRevocation was given, which ignores one that it already has.
	Revocations() ([][]byte, error)
	SaveRevocation(revocation []byte) error
	// Charter returns what SaveCharter was last given, or nil.
	Charter() ([]byte, error)
	SaveCharter(charter []byte) error
}

// site is what the mesh knows of one key of another member. Mesh.mu guards it.
type site struct {
	member      identity.Member
	lineage     identity.Lineage
	revoked     error  // why it is no longer a member
	countedName string // its key in Mesh.names, while it is a member
	chain       identity.Chain
	addrs       []multiaddr.Multiaddr
	stored      bool // the book has chain and addrs as they are here

	links     []*link   // the admitted connections
	resyncing bool      // a call of OnConnect for lost messages is pending
	resynced  time.Time // when the last such call was made
	trouble   string    // what was last logged of it

	dialState
	useState
}

// reachable reports whether a connection is open. A closed one stays in links for a moment.
func (s *site) reachable() bool {
	return slices.ContainsFunc(s.links, func(l *link) bool { return !l.conn.IsClosed() })
}

// verify is the one place that decides whether a chain makes a member.
func (m *Mesh) verify(chain identity.Chain) (identity.Lineage, error) {
	lineage, err := chain.Lineage(m.self.Federation)
	if err != nil {
		return nil, err
	}
	if err := m.revocations.Load().Check(lineage); err != nil {
		return lineage, err
	}
	return lineage, m.checkKey(lineage)
}

func (m *Mesh) loadBook() error {
	own, revocations, err := loadRevocations(m.book, m.self)
	if err != nil {
		return err
	}
	m.lineage, m.out = own, isOut(own, revocations)
	m.revocations.Store(revocations)
	// Revoked sites stay known, since old jobs and usage name them.
	err = m.book.Sites(func(id string, chain []byte, addrs []string) {
		lineage, err := identity.Chain(chain).Lineage(m.self.Federation)
		if err != nil {
			m.log.Warn("ignoring a remembered site", "site", id, "error", err)
		} else if member := lineage.Member(); member.Site() != m.self.Site() {
			s := &site{addrs: parseAddrs(addrs)}
			m.sites[member.ID] = s
			m.describe(s, lineage, bytes.Clone(chain))
			s.stored = true
		}
	})
	if err != nil {
		return fmt.Errorf("cannot read the remembered sites: %w", err)
	}
	return nil
}

// Admit verifies a chain that arrived by way of another site, and remembers its member.
func (m *Mesh) Admit(chain identity.Chain) (identity.Member, error) {
	lineage, err := m.verify(chain)
	if err != nil {
		return identity.Member{}, err
	}
	// Any admin can make a chain for another's key, so only the key's holder may replace a known one.
	member := lineage.Member()
	if _, known := m.Member(member.ID); !known {
		m.learn(lineage, chain)
		m.storeOrWarn(member.ID)
	}
	return member, nil
}

// learn notes a verified member, in memory only.
func (m *Mesh) learn(lineage identity.Lineage, chain identity.Chain) {
	member := lineage.Member()
	heard := slices.DeleteFunc(m.host.Peerstore().Addrs(member.ID), isRelayed)
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sites[member.ID]
	if s == nil {
		// What the DHT has said will do until the site's own hello replaces it.
		s = &site{addrs: heard[:min(len(heard), maxAddrs)]}
		m.sites[member.ID] = s
		m.redial.Wake()
	}
	if !bytes.Equal(s.chain, chain) {
		m.describe(s, lineage, chain)
		m.events.put(event{changed: true})
	}
}

// describe gives a key's record its chain. The caller must hold mu.
func (m *Mesh) describe(s *site, lineage identity.Lineage, chain identity.Chain) {
	before, id := s.member.Site(), lineage.Member().Site()
	s.member, s.lineage, s.chain, s.stored = lineage.Member(), lineage, chain, false
	if before != id {
		m.keys[before] = slices.DeleteFunc(m.keys[before], func(other *site) bool { return other == s })
		m.keys[id] = slices.Insert(m.keys[id], 0, s)
		m.settle(before)
	}
	m.settle(id)
}

func (s *site) setAddrs(addrs []multiaddr.Multiaddr) {
	if !slices.EqualFunc(s.addrs, addrs, multiaddr.Multiaddr.Equal) {
		s.addrs, s.stored = addrs, false
	}
}

// store writes a known site to the book if it has changed.
func (m *Mesh) store(id peer.ID) error {
	m.bookMu.Lock()
	defer m.bookMu.Unlock()
	m.mu.Lock()
	s := m.sites[id]
	stored, chain, addrs := s.stored, s.chain, s.addrs
	s.stored = true
	m.mu.Unlock()
	if stored {
		return nil
	}
	err := m.book.Remember(id.String(), chain, formatAddrs(addrs))
	if err != nil {
		m.mu.Lock()
		s.stored = false
		m.mu.Unlock()
	}
	return err
}

// storeOrWarn is store for callers that can go on from memory if the write fails. The site's next hello tries again.
func (m *Mesh) storeOrWarn(id peer.ID) {
	if err := m.store(id); err != nil {
		m.log.Warn("cannot remember a site", "site", id, "error", err)
	}
}

// Member looks up a key that this site has ever heard of, its own and the revoked included.
func (m *Mesh) Member(id peer.ID) (identity.Member, bool) {
	if id == m.self.ID {
		return m.self.Member, true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.sites[id]; s != nil {
		return s.member, true
	}
	return identity.Member{}, false
}

// Members lists by name the members that this site has heard of, itself included.
func (m *Mesh) Members() (members []identity.Member) {
	for _, lineage := range m.Lineages() {
		members = append(members, lineage.Member())
	}
	return members
}

// Lineages is like Members, with the sites that invited each.
func (m *Mesh) Lineages() []identity.Lineage {
	lineages := []identity.Lineage{m.lineage}
	m.mu.Lock()
	for _, s := range m.sites {
		if s.revoked == nil {
			lineages = append(lineages, s.lineage)
		}
	}
	m.mu.Unlock()
	return sortedByName(lineages)
}

// Former lists by name the sites that are no longer members, each with its last key.
func (m *Mesh) Former() (lineages []identity.Lineage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id := range m.keys {
		if s := m.present(id); s != nil && s.revoked != nil {
			lineages = append(lineages, s.lineage)
		}
	}
	return sortedByName(lineages)
}

func sortedByName(lineages []identity.Lineage) []identity.Lineage {
	slices.SortFunc(lineages, func(a, b identity.Lineage) int {
		return cmp.Or(cmp.Compare(a.Member().Name, b.Member().Name), cmp.Compare(a.Member().ID, b.Member().ID))
	})
	return lineages
}

// Connected reports whether an admitted connection to a site is open.
func (m *Mesh) Connected(id peer.ID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.present(id)
	return s != nil && s.reachable()
}
