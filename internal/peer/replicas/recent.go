package replicas

import (
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
)

// recent is a set of readers, each of which expires some time after it was added.
type recent struct {
	lasts time.Duration

	mu      sync.Mutex
	members map[reader]time.Time // when each was added
	pruneAt int                  // the size at which expired members are next removed
}

// reader is one user's claim to one file. The site is empty for a user of this site.
type reader struct {
	site      peer.ID
	user, cid string
}

func (r *recent) add(member reader) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.members) >= r.pruneAt {
		current := map[reader]time.Time{}
		for old, added := range r.members {
			if time.Since(added) < r.lasts {
				current[old] = added
			}
		}
		r.members, r.pruneAt = current, 2*len(current)+1000
	}
	r.members[member] = time.Now()
}

func (r *recent) has(member reader) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.members[member]) < r.lasts
}
