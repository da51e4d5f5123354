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
	// Redeem binds an invitation's nonce to a site. It reports false if another site has it.
	Redeem(nonce, id string) (ok bool, err error)
	// Revocations returns all that SaveRevocation was given, which ignores one that it already has.
	Revocations() ([][]byte, error)
	SaveRevocation(revocation []byte) error
}

// site is what the mesh knows of another member. Mesh.mu guards it.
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
	return lineage, m.revocations.Load().Check(lineage)
}

func (m *Mesh) loadBook() error {
	own, revocations, err := loadRevocations(m.book, m.self)
	if err != nil {
		return err
	}
	m.lineage, m.out = own, revocations.Check(own) != nil
	m.revocations.Store(revocations)
	// Revoked sites stay known, since old jobs and usage name them.
	err = m.book.Sites(func(id string, chain []byte, addrs []string) {
		lineage, err := identity.Chain(chain).Lineage(m.self.Federation)
		if err != nil {
			m.log.Warn("ignoring a remembered site", "site", id, "error", err)
		} else if member := lineage.Member(); member.ID != m.self.ID {
			m.sites[member.ID] = &site{
				member: member, lineage: lineage, chain: bytes.Clone(chain), addrs: parseAddrs(addrs), stored: true,
			}
			m.updateMembership(m.sites[member.ID])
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
	known := s != nil
	if !known {
		// What the DHT has said will do until the site's own hello replaces it.
		s = &site{addrs: heard[:min(len(heard), maxAddrs)]}
		m.sites[member.ID] = s
		m.redial.Wake()
	}
	if !bytes.Equal(s.chain, chain) {
		s.member, s.lineage, s.chain, s.stored = member, lineage, chain, false
		m.updateMembership(s)
		if known || m.names[s.countedName] != 1 {
			m.events.put(event{changed: true})
		}
	}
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

// Member looks up a site that this one has ever heard of, itself and the revoked included.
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
	for _, lineage := range m.lineages() {
		members = append(members, lineage.Member())
	}
	return members
}

func (m *Mesh) lineages() []identity.Lineage {
	lineages := []identity.Lineage{m.lineage}
	m.mu.Lock()
	for _, s := range m.sites {
		if s.revoked == nil {
			lineages = append(lineages, s.lineage)
		}
	}
	m.mu.Unlock()
	slices.SortFunc(lineages, func(a, b identity.Lineage) int {
		return cmp.Or(cmp.Compare(a.Member().Name, b.Member().Name), cmp.Compare(a.Member().ID, b.Member().ID))
	})
	return lineages
}

// Connected reports whether an admitted connection to a site is open.
func (m *Mesh) Connected(id peer.ID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sites[id]
	return s != nil && s.reachable()
}
