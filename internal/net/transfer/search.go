package transfer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/files"
)

const (
	// surveyPatience bounds a search for replicas. Once one is found, others get only stragglerPatience.
	surveyPatience    = 5 * time.Second
	stragglerPatience = 300 * time.Millisecond
)

// Replica is a site that holds a file, and will hand it over.
type Replica struct {
	Site peer.ID
	Size int64
	Terms
	rate float64
}

// search is what one fetch or survey has learned.
type search struct {
	*Transfer
	Want
	passes   []pass
	replicas []Replica // best first
	listed   bool
	corrupt  map[peer.ID]error
	// failure is the most telling reason why a site gave nothing.
	failure error
	// With a challenge, only a site that gives the proof counts.
	challenge, proof []byte
}

func (t *Transfer) newSearch(want Want) *search {
	want.Holders = slices.Clone(want.Holders)
	return &search{Transfer: t, Want: want, corrupt: map[peer.ID]error{}}
}

// demandProof makes the search count only the sites that prove that they have the file, which this site has too.
// Otherwise anyone who merely knew its CID could get this site's copy on the word of a site that lacks it.
func (s *search) demandProof() (err error) {
	s.challenge = []byte(rand.Text())
	s.proof, err = s.Cache.Proof(s.CID, s.challenge)
	return err
}

// Survey returns the other sites that would hand a file over, best first. With none it returns
// files.ErrMissing, files.ErrRefused, or why a site could not be asked.
func (t *Transfer) Survey(ctx context.Context, want Want) ([]Replica, error) {
	s := t.newSearch(want)
	if want.User != "" && t.Cache.Has(want.CID) {
		if err := s.demandProof(); err != nil {
			return nil, err
		}
	}
	s.survey(ctx)
	if len(s.replicas) == 0 {
		return nil, s.verdict()
	}
	return s.replicas, nil
}

func (s *search) newRequest(site peer.ID) *fileRequest {
	request := &fileRequest{CID: s.CID, Home: s.Home, User: s.User, Challenge: s.challenge}
	if site != s.Home {
		request.Passes = slices.Clone(s.passes)
	}
	return request
}

type reply struct {
	site   peer.ID
	answer *fileAnswer
	err    error
	passes int // how many went with the request
}

// survey asks every site that may have the file once, and again if it refused and a new pass has come.
func (s *search) survey(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !s.OnlyHolders { // a site that alone can have the file is worth any wait
		defer time.AfterFunc(surveyPatience, cancel).Stop()
	}
	replies, asked, waiting := make(chan reply), map[peer.ID]bool{s.Credentials.Site(): true, s.Home: true}, 0
	ask := func(site peer.ID) {
		site = s.Mesh.SiteOf(site) // the DHT names keys
		if asked[site] || s.corrupt[site] != nil {
			return
		}
		asked[site] = true
		waiting++
		go func(request *fileRequest) { replies <- s.peek(ctx, site, request) }(s.newRequest(site))
	}
	for _, site := range s.Holders {
		ask(site)
	}
	var providers <-chan peer.AddrInfo
	if !s.OnlyHolders {
		providers = s.Rules.Providers(ctx, s.CID)
	}
	hurry := sync.OnceFunc(func() { time.AfterFunc(stragglerPatience, cancel) })
	var refusers []reply
	for providers != nil || waiting > 0 {
		if len(s.replicas) > 0 {
			hurry()
		}
		select {
		case provider, more := <-providers:
			if more {
				ask(provider.ID)
			} else {
				providers = nil
			}
		case r := <-replies:
			waiting--
			s.hear(r)
			if errors.Is(r.err, files.ErrRefused) {
				refusers = append(refusers, r)
			}
		}
		refusers = slices.DeleteFunc(refusers, func(r reply) bool {
			if r.passes < len(s.passes) {
				asked[r.site] = false
				ask(r.site)
			}
			return r.passes < len(s.passes)
		})
	}
	// Among equals, the one that answered first is the nearest.
	slices.SortStableFunc(s.replicas, func(a, b Replica) int { return cmp.Compare(b.rate, a.rate) })
}

// peek asks a site about a file without downloading it.
func (t *Transfer) peek(ctx context.Context, site peer.ID, request *fileRequest) reply {
	r := reply{site: site, passes: len(request.Passes)}
	d, err := t.request(ctx, site, request, 0)
	r.err = err
	if err == nil {
		r.answer = &d.fileAnswer
		d.close()
	} else if ctx.Err() != nil {
		r.err = errors.New("it did not answer in time")
	}
	return r
}

// hear takes in one site's reply: its pass, and its replica or its failure.
func (s *search) hear(r reply) {
	if r.err != nil {
		s.fail(r.site, r.err)
		return
	}
	if p := r.answer.Pass; p != nil && s.Mesh.SiteOf(p.Signer) == r.site {
		s.passes = slices.DeleteFunc(s.passes, func(old pass) bool { return old.Signer == p.Signer })
		if len(s.passes) < maxPasses {
			s.passes = append(s.passes, *p)
		}
	}
	switch {
	case r.answer.Size == 0 || s.corrupt[r.site] != nil:
	case s.challenge != nil && !bytes.Equal(r.answer.Proof, s.proof):
		s.fail(r.site, fmt.Errorf("%w: its copy is not the same as this site's", files.ErrCorrupt))
	default:
		s.listed = s.listed || r.answer.Listed
		s.replicas = append(s.replicas, Replica{r.site, r.answer.Size, r.answer.Terms, s.expect(r.site, r.answer)})
	}
}

// weight orders failures. A temporary one ranks highest, since it makes another try worth while.
func weight(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, files.ErrMissing):
		return 1
	case errors.Is(err, files.ErrRefused):
		return 2
	case errors.Is(err, files.ErrCorrupt):
		return 3
	}
	return 4
}

func (s *search) fail(site peer.ID, err error) {
	err = fmt.Errorf("at site %s: %w", s.Mesh.Name(site), err)
	if errors.Is(err, files.ErrCorrupt) {
		s.corrupt[site] = err
	}
	if weight(err) > weight(s.failure) {
		s.failure = err
	}
}

// verdict returns the most telling reason why no replica remains.
func (s *search) verdict() error {
	for _, err := range s.corrupt {
		if weight(err) > weight(s.failure) {
			return err
		}
	}
	return cmp.Or(s.failure, files.ErrMissing)
}

// justify checks the right to a file that is already cached here: whoever wants it must also have been able to get it
// elsewhere. A lender that names the file as a result must prove that it has it. Otherwise it could have another
// user's file handed out as that result.
func (s *search) justify(ctx context.Context) error {
	if s.Home == "" && s.User == "" && !s.Result {
		return nil
	}
	if s.Home != "" {
		if known, _ := s.Rules.Admits(ctx, s.Home, "", s.CID); known {
			return s.askHome(ctx)
		}
	}
	if err := s.demandProof(); err != nil {
		return fmt.Errorf("%w: %w", files.ErrCorrupt, err)
	}
	if s.Home != "" {
		if err := s.askHome(ctx); err != nil {
			return err
		}
	}
	if len(s.replicas) == 0 {
		s.survey(ctx)
	}
	if len(s.replicas) == 0 {
		return s.verdict()
	}
	return nil
}

func (s *search) askHome(ctx context.Context) error {
	r := s.peek(ctx, s.Home, s.newRequest(s.Home))
	s.hear(r)
	if r.err != nil {
		return s.failure
	}
	s.addHolders(r.answer)
	return nil
}

func (s *search) addHolders(answer *fileAnswer) {
	const most = 8
	s.Holders = append(s.Holders, answer.LeftAt[:min(len(answer.LeftAt), most)]...)
}
