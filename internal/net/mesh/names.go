package mesh

import (
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/identity"
)

const (
	// No valid name has the separator, so a name with a suffix matches no other site's.
	suffixSeparator = "~"
	suffixLength    = 8
)

// foldName ignores case, since people would not tell two such names apart.
func foldName(name string) string { return strings.ToLower(name) }

// countName corrects the count of members with a key's name. The caller must hold mu.
func (m *Mesh) countName(s *site) {
	if s.countedName != "" {
		m.names[s.countedName]--
	}
	s.countedName = ""
	if s.revoked == nil {
		s.countedName = foldName(s.member.Name)
		m.names[s.countedName]++
	}
}

// Name is how a site is shown and matched: its name, with the end of its ID if another member has
// that name too. For an unknown site it is the ID.
func (m *Mesh) Name(id peer.ID) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var member identity.Member
	itself := 1
	switch s := m.present(id); {
	case id == m.self.ID || id == m.self.Site() || m.lineage.Replaces(id):
		member = m.self.Member
	case s == nil:
		return id.String()
	case s.revoked != nil:
		member, itself = s.member, 0
	default:
		member = s.member
	}
	if m.names[foldName(member.Name)] <= itself {
		return member.Name
	}
	text := member.Site().String()
	return member.Name + suffixSeparator + text[len(text)-suffixLength:]
}
