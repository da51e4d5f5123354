package mesh

import (
	"errors"
	"fmt"

	"forage/identity"
)

// protocolVersion rises with every change that an earlier peer would misread; a new field is no such change.
// The hello and join protocols keep their names and their Version fields for ever, so that any two
// peers can tell each other why they cannot talk.
const protocolVersion = 1

// ErrVersion means that two sites speak different versions of the protocol.
var ErrVersion = errors.New("the two sites speak different protocols")

// checkVersion describes another site that this one cannot talk to, and says who must upgrade.
func checkVersion(site string, theirs, ours uint) error {
	switch {
	case theirs > ours:
		return fmt.Errorf("%w: %s runs a newer Forage (protocol %d, and this one speaks %d); upgrade Forage here",
			ErrVersion, site, theirs, ours)
	case theirs < ours:
		return fmt.Errorf("%w: %s runs an older Forage (protocol %d, and this one speaks %d); ask its admin to upgrade",
			ErrVersion, site, theirs, ours)
	}
	return nil
}

func (m *Mesh) checkMemberVersion(member identity.Member, version uint) error {
	err := checkVersion(member.Name, version, m.tuning.version)
	if err != nil && m.isNews(member, fmt.Sprint("version ", version)) {
		m.log.Warn("cannot work with a site", "error", err)
	}
	return err
}

// isNews reports whether a known member's trouble differs from its last, so that redialling does not
// fill the log.
func (m *Mesh) isNews(member identity.Member, trouble string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sites[member.ID]
	news := s.trouble != trouble
	s.trouble = trouble
	return news
}
