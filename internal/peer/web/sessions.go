package web

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"slices"
	"sync"
	"time"

	"forage/api"
)

const (
	linkLasts    = 10 * time.Minute
	sessionLasts = 24 * time.Hour
	// maxGrants bounds one user's links and sessions together. A further one ends the oldest.
	maxGrants = 32
)

// Account is the user for whom a browser acts. The name and the number must still belong together after a restart.
type Account struct {
	User string `json:"user"`
	UID  int    `json:"uid"`
}

// terms are what a user has agreed to. They are all of a session that outlasts the process.
type terms struct {
	Account
	Allows  []api.Right `json:"allows"`
	Expires time.Time   `json:"expires_at"`
	// Key is the public half of the browser's key. A session without one ends with the process.
	Key []byte `json:"public_key"`
}

// grant is a link until it is opened, and a session from then on.
type grant struct {
	terms
	opened bool
	// token and api are unset for a session from before a restart, until its browser has resumed it.
	token secret
	api   http.Handler
	// live ends when the grant is ended early, and takes the grant's requests with it.
	live context.Context
	end  context.CancelFunc
	// downloads are those that the browser has asked for and not yet begun, oldest first.
	downloads []download
}

func newGrant(agreed terms) *grant {
	g := &grant{terms: agreed}
	g.live, g.end = context.WithCancel(context.Background())
	return g
}

func (g *grant) over() bool { return g.live.Err() != nil || !time.Now().Before(g.Expires) }

// serve passes a call on to the API as the session's user, for no longer than the session lasts.
func (g *grant) serve(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithDeadline(r.Context(), g.Expires)
	defer cancel()
	defer context.AfterFunc(g.live, cancel)()
	r.Header.Del("Authorization")
	g.api.ServeHTTP(w, r.WithContext(ctx))
}

// secret is a token with its hash. Comparing hashes keeps the time of a comparison from revealing the token.
type secret struct {
	text   string
	digest [sha256.Size]byte
}

func secretOf(text string) secret { return secret{text, sha256.Sum256([]byte(text))} }

func newSecret() secret { return secretOf(rand.Text()) }

// sessions holds all links and sessions. Its methods return copies of grants, which need no lock.
type sessions struct {
	// challenge is what a browser signs to resume its session. It is new at every start.
	challenge string
	// file is nil if the sessions end with the process.
	file *sessionFile
	// readmit checks the account of a session from before a restart, and returns the API as that account.
	readmit func(Account) (http.Handler, error)

	mu     sync.Mutex
	grants []*grant // oldest first
}

// invite makes a link for an account, whose calls will go to asUser, and returns its token.
func (s *sessions) invite(who Account, allows []api.Right, asUser http.Handler) (token string, expires time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grants = slices.DeleteFunc(s.grants, (*grant).over)
	count := 0
	for _, g := range slices.Backward(s.grants) {
		if g.User == who.User {
			count++
			if count >= maxGrants {
				g.end()
			}
		}
	}
	if count >= maxGrants {
		_ = s.save() // It has logged the failure, and the link is sound.
	}
	g := newGrant(terms{Account: who, Allows: allows, Expires: time.Now().Add(linkLasts)})
	g.token, g.api = newSecret(), asUser
	s.grants = append(s.grants, g)
	return g.token.text, g.Expires
}

// first returns the first grant that matches and is not over. The caller holds mu.
func (s *sessions) first(matches func(*grant) bool) *grant {
	for _, g := range s.grants {
		if matches(g) && !g.over() {
			return g
		}
	}
	return nil
}

// lookUp finds the session of a token or, if opened is false, its link. The caller holds mu.
func (s *sessions) lookUp(token string, opened bool) *grant {
	digest := secretOf(token).digest
	return s.first(func(g *grant) bool { return g.token.digest == digest && g.opened == opened })
}

// redeem trades a link's token for a session, once. The browser's key may be empty.
func (s *sessions) redeem(link string, key []byte) (session grant, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.lookUp(link, false)
	if g == nil {
		return grant{}, false
	}
	g.opened, g.token, g.Key, g.Expires = true, newSecret(), key, time.Now().Add(sessionLasts)
	_ = s.save() // It has logged the failure, and the session works until the next restart.
	return *g, true
}

func (s *sessions) find(token string) (session grant, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.lookUp(token, true); g != nil {
		return *g, true
	}
	return grant{}, false
}

// end ends a session. An error means that a restart may bring it back.
func (s *sessions) end(session *grant) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	session.end()
	return s.save()
}

// save stores the sessions that a browser could resume. The caller holds mu.
func (s *sessions) save() error {
	if s.file == nil {
		return nil
	}
	var kept []terms
	for _, g := range s.grants {
		if len(g.Key) > 0 && !g.over() {
			kept = append(kept, g.terms)
		}
	}
	return s.file.save(kept)
}
