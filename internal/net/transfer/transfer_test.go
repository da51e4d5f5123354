package transfer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/identity"
	"forage/internal/files"
	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/tests/e2e"
)

var must = meshtest.Must

type logReader func(context.Context, LogRequest) (LogChunk, error)

// site is a real host and cache, with rules that a test sets.
type site struct {
	*Transfer
	ID peer.ID
	// lenders are those that it vouches for, and admitted those that may have its copies.
	lenders, admitted sync.Map
	providers         []*site
	log               atomic.Pointer[logReader]
}

func (s *site) Vouch(_ context.Context, lender peer.ID, _, _ string) error {
	if _, ok := s.lenders.Load(lender); !ok {
		return files.ErrMissing
	}
	return nil
}

func (s *site) Admits(_ context.Context, id peer.ID, user, _ string) (bool, error) {
	_, ok := s.admitted.Load(id)
	return ok && user == "", nil
}

func (*site) Terms(context.Context, peer.ID, string) Terms   { return Terms{Listed: true} }
func (*site) Release(context.Context, peer.ID, string) error { return nil }
func (*site) Measured(peer.ID, float64)                      {}

func (s *site) Providers(context.Context, string) <-chan peer.AddrInfo {
	found := make(chan peer.AddrInfo, len(s.providers))
	for _, other := range s.providers {
		found <- peer.AddrInfo{ID: other.ID}
	}
	close(found)
	return found
}

func start(t testing.TB, options mesh.Options, bandwidth int64) *site {
	m, err := mesh.New(options)
	must(t, err)
	t.Cleanup(func() { _ = m.Close() })
	cache, err := files.OpenCache(t.TempDir())
	must(t, err)
	s := &site{ID: options.Credentials.ID}
	s.Transfer = New(t.Context(), Options{
		Mesh: m, Credentials: options.Credentials, Cache: cache, Rules: s, Bandwidth: bandwidth, Log: slog.New(slog.DiscardHandler),
		ReadLog: func(ctx context.Context, _ peer.ID, request LogRequest) (LogChunk, error) {
			return (*s.log.Load())(ctx, request)
		},
	})
	m.Start(nil)
	return s
}

// federation starts a site for each limit of bandwidth. All have all the others as providers.
func federation(t testing.TB, bandwidths ...int64) (sites []*site) {
	founder := meshtest.Found(t, "founder")
	var all []*identity.Credentials
	for i, bandwidth := range bandwidths {
		credentials, book := meshtest.Issue(t, founder, fmt.Sprint("site", i)), &meshtest.Book{}
		for j, other := range sites {
			book.Introduce(t, all[j], other.Mesh)
		}
		s := start(t, mesh.Options{Credentials: credentials, Listen: meshtest.AnyPort, Book: book}, bandwidth)
		sites, all = append(sites, s), append(all, credentials)
	}
	for _, s := range sites {
		s.providers = sites
		for _, other := range sites {
			meshtest.Await(t, "the sites are connected", func() bool { return s == other || s.Mesh.Connected(other.ID) })
		}
	}
	return sites
}

// give stores the same random file at some sites, and returns its CID and stream.
func give(t testing.TB, size int, sites ...*site) (string, []byte) {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	tree, err := files.ScanBytes(t.Context(), bytes.NewReader(data), int64(size))
	must(t, err)
	var stream bytes.Buffer
	_, err = tree.WriteTo(&stream)
	must(t, err)
	for _, s := range sites {
		must(t, s.Cache.Put(tree.CID(), bytes.NewReader(stream.Bytes())))
	}
	return tree.CID(), stream.Bytes()
}

func (s *site) expect(t *testing.T, want Want, problem error) {
	t.Helper()
	if _, err := s.Fetch(t.Context(), want); !errors.Is(err, problem) {
		t.Fatalf("got %v, want %v", err, problem)
	} else if err == nil {
		must(t, s.Cache.Check(want.CID))
	}
}

// trap calls a function once so many bytes have been written to it.
type trap struct {
	after  int
	spring func()
}

func (w *trap) Write(p []byte) (int, error) {
	if w.after > 0 && w.after <= len(p) {
		w.spring()
	}
	w.after -= len(p)
	return len(p), nil
}

func (w *trap) open(int64) io.Writer { return w }

func TestAFetchFailsOverWhenTheHomeDies(t *testing.T) {
	e2e.NotShort(t, "moves a file at a limited rate")
	t.Parallel()
	sites := federation(t, 0, 20e6, 0)
	home, replica, lender := sites[0], sites[1], sites[2]
	const size = 24 << 20 // more than a stream's window
	cid, _ := give(t, size, home, replica)
	home.lenders.Store(lender.ID, true)
	replica.admitted.Store(home.ID, true)
	lender.expect(t, Want{CID: cid, Home: home.ID, Copy: (&trap{4 << 20, func() { _ = home.Mesh.Close() }}).open}, nil)
	if sent := replica.Totals().SentBytes; sent == 0 || sent > size-3<<20 {
		t.Errorf("the slower replica sent %d of %d bytes", sent, size)
	}
}

func TestAFetchResumes(t *testing.T) {
	t.Parallel()
	sites := federation(t, 0, 0)
	holder, taker := sites[0], sites[1]
	cid, stream := give(t, 24<<20, holder)
	holder.admitted.Store(taker.ID, true)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := taker.Fetch(ctx, Want{CID: cid, Copy: (&trap{2 << 20, cancel}).open}); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	arrived, before := taker.Cache.Arrived(cid), taker.Totals().ReceivedBytes
	var fetches sync.WaitGroup
	for range 4 {
		fetches.Go(func() {
			if _, err := taker.Fetch(t.Context(), Want{CID: cid}); err != nil {
				t.Error(err)
			}
		})
	}
	fetches.Wait()
	if rest := taker.Totals().ReceivedBytes - before; arrived < 2<<20 || arrived+rest > int64(len(stream)) {
		t.Errorf("%d bytes had arrived, and %d more came, of %d", arrived, rest, len(stream))
	}
	must(t, taker.Cache.Check(cid))
}

func TestBadCopiesArePassedOver(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1000, 3 << 20} {
		sites := federation(t, 0, 0, 0, 50e6, 0)
		home, short, stale, sound, lender := sites[0], sites[1], sites[2], sites[3], sites[4]
		cid, stream := give(t, size, home, short)
		stream[len(stream)/2]++
		must(t, os.WriteFile(filepath.Join(home.Cache.Dir(), cid), stream, 0o600))
		must(t, os.Truncate(filepath.Join(short.Cache.Dir(), cid), int64(size/2)))
		home.lenders.Store(lender.ID, true)
		for _, s := range []*site{short, stale, sound} {
			s.admitted.Store(home.ID, true)
		}
		if _, err := lender.Fetch(t.Context(), Want{CID: cid, Home: home.ID}); err == nil || lender.Cache.Has(cid) {
			t.Fatal("a file came from bad copies alone")
		}
		meshtest.Await(t, "the bad copies are given up", func() bool { return !home.Cache.Has(cid) && !short.Cache.Has(cid) })
		give(t, size, sound)
		lender.expect(t, Want{CID: cid, Home: home.ID}, nil)
	}
}

func TestKnowingACIDIsNotEnough(t *testing.T) {
	t.Parallel()
	sites := federation(t, 0, 0, 0)
	owner, stranger, lender := sites[0], sites[1], sites[2]
	cid, _ := give(t, 2<<20, owner)
	stranger.expect(t, Want{CID: cid}, files.ErrRefused)
	stranger.expect(t, Want{CID: cid, Home: owner.ID}, files.ErrMissing)

	// The lender may have it for itself and for the owner's jobs, but not for the stranger's.
	owner.admitted.Store(lender.ID, true)
	owner.lenders.Store(lender.ID, true)
	stranger.lenders.Store(lender.ID, true)
	lender.expect(t, Want{CID: cid, Home: stranger.ID}, files.ErrRefused)
	lender.expect(t, Want{CID: cid, Home: owner.ID}, nil)
	lender.expect(t, Want{CID: cid, Home: stranger.ID}, files.ErrRefused)

	// Nor does it help to claim a copy. Having one does, and it is not sent again.
	_, stream := give(t, 2<<20, stranger)
	must(t, os.WriteFile(filepath.Join(stranger.Cache.Dir(), cid), make([]byte, len(stream)), 0o600))
	lender.expect(t, Want{CID: cid, Home: stranger.ID}, files.ErrCorrupt)
	give(t, 2<<20, stranger)
	lender.expect(t, Want{CID: cid, Home: stranger.ID}, nil)
	if sent := stranger.Totals().SentBytes; sent != 0 {
		t.Errorf("%d bytes crossed for a file that was there", sent)
	}
}

func TestAPassIsForOneSiteAndFileAndHour(t *testing.T) {
	t.Parallel()
	sites := federation(t, 0, 0, 0)
	home, replica, lender := sites[0], sites[1], sites[2]
	cid, _ := give(t, 10, replica)
	other, _ := give(t, 11)
	replica.admitted.Store(home.ID, true)
	issue := func(signer *site, bearer peer.ID, cid string, age time.Duration) pass {
		p, err := signer.issue(bearer, cid, time.Now().Add(-age))
		must(t, err)
		return *p
	}
	forged := issue(lender, lender.ID, cid, 0)
	forged.Signer = home.ID
	for name, p := range map[string]pass{
		"good": issue(home, lender.ID, cid, time.Minute), "forged": forged, "its own": issue(lender, lender.ID, cid, 0),
		"another's": issue(home, replica.ID, cid, 0), "for another file": issue(home, lender.ID, other, 0),
		"old": issue(home, lender.ID, cid, 2*time.Hour), "postdated": issue(home, lender.ID, cid, -2*time.Hour),
	} {
		r := lender.peek(t.Context(), replica.ID, &fileRequest{CID: cid, Home: home.ID, Passes: []pass{p}})
		if errors.Is(r.err, files.ErrRefused) == (name == "good") {
			t.Errorf("%s: %v", name, r.err)
		}
	}
}

// The limit sets a least time, which no load on the machine can shorten.
func TestBandwidthIsCappedInBothDirections(t *testing.T) {
	t.Parallel()
	const limit = 1 << 20
	sites := federation(t, 0, limit, 0)
	cid, _ := give(t, limit/4, sites[0])
	for i, taker := range sites[1:] {
		sites[i].admitted.Store(taker.ID, true)
		began := time.Now()
		taker.expect(t, Want{CID: cid, Holders: []peer.ID{sites[i].ID}, OnlyHolders: true}, nil)
		if took := time.Since(began); took < time.Second/8 {
			t.Errorf("a quarter of a second's bytes took %s to site %d", took, i+1)
		}
	}
}
