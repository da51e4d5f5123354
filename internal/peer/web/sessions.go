package web

import (
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	linkLasts    = 10 * time.Minute
	sessionLasts = 24 * time.Hour
	// maxGrants bounds one user's links and sessions together. A further one ends the oldest.
	maxGrants = 32
)

// sessions holds all links and sessions. They live in memory, and so end with the process.
type sessions struct {
	mu     sync.Mutex
	grants []*grant // oldest first
}

// grant is a link until it is opened, and a session from then on.
type grant struct {
	// digest is the hash of the token. Comparing hashes keeps the time of a comparison from revealing the token.
	digest  [sha256.Size]byte
	opened  bool
	expires time.Time
	user    string
	api     http.Handler
}

// renew gives a grant a new token.
func (g *grant) renew(lasts time.Duration) string {
	token := rand.Text()
	g.digest, g.expires = sha256.Sum256([]byte(token)), time.Now().Add(lasts)
	return token
}

// invite makes a link for a user, whose calls will go to api, and returns its token.
func (s *sessions) invite(user string, api http.Handler) (token string, expires time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := 0
	for _, g := range slices.Backward(s.grants) {
		if g.user == user {
			count++
			if count >= maxGrants {
				g.expires = time.Time{}
			}
		}
	}
	g := &grant{user: user, api: api}
	token = g.renew(linkLasts)
	s.grants = append(slices.DeleteFunc(s.grants, (*grant).expired), g)
	return token, g.expires
}

func (g *grant) expired() bool { return !time.Now().Before(g.expires) }

// lookUp finds the unexpired session of a token or, if opened is false, its link. The caller holds mu.
func (s *sessions) lookUp(token string, opened bool) *grant {
	digest := sha256.Sum256([]byte(token))
	for _, g := range s.grants {
		if g.digest == digest && g.opened == opened && !g.expired() {
			return g
		}
	}
	return nil
}

// redeem trades a link's token for a session's, once.
func (s *sessions) redeem(link string) (token string, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.lookUp(link, false)
	if g == nil {
		return "", false
	}
	g.opened = true
	return g.renew(sessionLasts), true
}

// find returns the handler that answers API calls as a session's user.
func (s *sessions) find(token string) (http.Handler, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.lookUp(token, true); g != nil {
		return g.api, true
	}
	return nil, false
}

func (s *sessions) end(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.lookUp(token, true); g != nil {
		g.expires = time.Time{}
	}
}
