package gossip

import (
	"errors"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/time/rate"
)

const (
	// An honest site publishes at most one summary a second. Summaries above this rate are neither checked nor
	// forwarded. The site's next summary, or the next snapshot, makes up for them.
	summaryRate, summaryBurst = 5, 100
	// A neighbour forwards only what it has checked. One that sends more bad summaries than this
	// is not listened to until it has slowed down.
	badRate, badBurst = 1, 100
)

var errTooFast = errors.New("summaries arrive faster than the limit")

// allowance limits how often each member may do something. It has entries only for members, which bounds its size.
type allowance struct {
	rate  rate.Limit
	burst int

	mu      sync.Mutex
	members map[peer.ID]*rate.Limiter
}

func newAllowance(perSecond rate.Limit, burst int) *allowance {
	return &allowance{rate: perSecond, burst: burst, members: make(map[peer.ID]*rate.Limiter)}
}

func (a *allowance) isSpent(member peer.ID) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	limiter := a.members[member]
	return limiter != nil && limiter.Tokens() < 1
}

// spend uses up one unit of a member's allowance, and reports false if none remained.
func (a *allowance) spend(member peer.ID) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.members[member] == nil {
		a.members[member] = rate.NewLimiter(a.rate, a.burst)
	}
	return a.members[member].Allow()
}
