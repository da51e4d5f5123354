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
	s := m.use(id)
	if s == nil {
		return func() {}
	}
	count := func(holds int) {
		m.mu.Lock()
		defer m.mu.Unlock()
		s.holds, s.used = s.holds+holds, time.Now()
	}
	count(1)
	return sync.OnceFunc(func() { count(-1) })
}

// use notes that a site is in use now, and returns the record of its present key, or nil.
func (m *Mesh) use(id peer.ID) *site {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.present(id)
	if s == nil {
		return nil
	}
	s.used = time.Now()
	if !s.protected {
		s.protected = true
		m.host.ConnManager().Protect(s.member.ID, inUseTag)
		m.redial.Wake()
	}
	return s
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
