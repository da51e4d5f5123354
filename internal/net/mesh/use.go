package mesh

import (
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
)

const (
	// inUseFor is how long after its last message a site's connection is kept and redialled.
	inUseFor = 5 * time.Minute
	inUseTag = "forage-in-use"
)

// useState says whether a site's connection matters, however many others there are.
type useState struct {
	holds     int // the calls of Hold that have not been released
	used      time.Time
	protected bool // libp2p has been told not to trim the connection
}

// Hold keeps a member's connection from being closed as surplus, and redials it, until release is
// called. Messages do the same by themselves for five minutes.
func (m *Mesh) Hold(id peer.ID) (release func()) {
	if !m.use(id, 1) {
		return func() {}
	}
	return sync.OnceFunc(func() { m.use(id, -1) })
}

// use notes that a site is in use now, and reports whether it is a known member.
func (m *Mesh) use(id peer.ID, holds int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sites[id]
	if s == nil {
		return false
	}
	s.holds += holds
	s.used = time.Now()
	if !s.protected {
		s.protected = true
		m.host.ConnManager().Protect(id, inUseTag)
		m.redial.Wake()
	}
	return true
}

func (m *Mesh) releaseIdle(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, s := range m.sites {
		if s.protected && s.holds == 0 && now.Sub(s.used) > inUseFor {
			s.protected = false
			m.host.ConnManager().Unprotect(id, inUseTag)
		}
	}
}
