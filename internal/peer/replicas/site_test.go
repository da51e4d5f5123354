package replicas

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"

	"forage/identity"
	"forage/internal/files"
	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/net/transfer"
	"forage/internal/peer/store"
	"forage/internal/site/config"
	"forage/job"
	"forage/scheduling"
)

var must = meshtest.Must

// site is a Curator with a real store, cache and network. A test plays its scheduler.
type site struct {
	*Curator
	t         *testing.T
	id        scheduling.SiteID
	scheduler *fakeScheduler
	settings  atomic.Pointer[config.Config]
}

// fakeScheduler answers with the tickets that a test has placed.
type fakeScheduler struct {
	mu      sync.Mutex
	tickets map[ticket][]string // the owners
	keeps   []string
	stalled bool
	// onKeeps runs just before Keeps answers.
	onKeeps func()
}

type ticket struct {
	lender scheduling.SiteID
	cid    string
}

func (f *fakeScheduler) TicketOwners(_ context.Context, lender scheduling.SiteID, cid string) ([]string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.tickets[ticket{lender, cid}]), nil
}

func (f *fakeScheduler) Keeps(cids []string) (kept []bool, answered bool) {
	if f.stalled {
		return nil, false
	}
	if f.onKeeps != nil {
		f.onKeeps()
	}
	for _, cid := range cids {
		kept = append(kept, slices.Contains(f.keeps, cid))
	}
	return kept, true
}

func (*fakeScheduler) Changed(string)                      {}
func (*fakeScheduler) Measured(scheduling.SiteID, float64) {}

// everySite is a DHT that names all sites as providers of every file, so that only their rules keep a file from a reader.
type everySite []peer.ID

func (everySite) Provide(context.Context, cid.Cid, bool) error { return nil }

func (e everySite) Providers(context.Context, cid.Cid) <-chan peer.AddrInfo {
	found := make(chan peer.AddrInfo, len(e))
	for _, id := range e {
		found <- peer.AddrInfo{ID: id}
	}
	close(found)
	return found
}

// federation starts the sites home, north and south on loopback. The data sets are those of home.
func federation(t *testing.T, sets ...config.DataSet) (home, north, south *site) {
	t.Parallel()
	founder := meshtest.Found(t, "founder")
	var members []*identity.Credentials
	var dht everySite
	names := map[scheduling.SiteID]string{}
	for _, name := range []string{"home", "north", "south"} {
		member := meshtest.Issue(t, founder, name)
		members, dht = append(members, member), append(dht, member.ID)
		names[siteID(member.ID)] = name
	}
	var sites []*site
	for _, member := range members {
		book := &meshtest.Book{}
		for i, earlier := range sites {
			book.Introduce(t, members[i], earlier.Transfer.Mesh)
		}
		network, err := mesh.New(mesh.Options{Credentials: member, Listen: meshtest.AnyPort, Book: book})
		must(t, err)
		siteName := func(id scheduling.SiteID) string { return names[id] }
		s := newSite(t, Options{Self: member.ID, Sets: sets, DHT: dht, SiteName: siteName})
		t.Cleanup(func() { _ = network.Close() })
		s.Transfer = transfer.New(t.Context(), transfer.Options{
			Mesh: network, Credentials: member, Cache: s.Cache, Rules: s.Curator, Log: s.Log,
		})
		network.Start(nil)
		sites, sets = append(sites, s), nil
	}
	for _, s := range sites {
		for _, other := range sites {
			meshtest.Await(t, "the sites are connected", func() bool { return s == other || s.Transfer.Mesh.Connected(other.Self) })
		}
	}
	return sites[0], sites[1], sites[2]
}

// newSite returns a running site that has no network.
type unaudited struct{}

func (unaudited) SendingFile(scheduling.SiteID, string, string) {}

func newSite(t *testing.T, options Options) *site {
	s := &site{t: t, id: siteID(options.Self), scheduler: &fakeScheduler{tickets: map[ticket][]string{}}}
	s.settings.Store(config.Default())
	var err error
	options.Store, err = store.Create(filepath.Join(t.TempDir(), "store.db"))
	must(t, err)
	options.Cache, err = files.OpenCache(t.TempDir())
	must(t, err)
	options.Outlines, options.Settings, options.Scheduler = t.TempDir(), s.settings.Load, s.scheduler
	options.Log = slog.New(slog.DiscardHandler)
	options.Audit = unaudited{}
	s.Curator = New(options)
	s.Cache.Keep = s.Keep
	var running sync.WaitGroup
	running.Go(func() { s.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		_ = s.Store.Close()
	})
	return s
}

// configure changes the site's settings, as a reload does.
func (s *site) configure(change func(*config.Config)) {
	settings := *s.settings.Load()
	change(&settings)
	s.settings.Store(&settings)
}

// cache stores a file with nobody's right to it, and returns its CID.
func (s *site) cache(content string) string {
	tree, err := files.ScanBytes(s.t.Context(), strings.NewReader(content), int64(len(content)))
	must(s.t, err)
	var stream bytes.Buffer
	_, err = tree.WriteTo(&stream)
	must(s.t, err)
	must(s.t, s.Cache.Put(tree.CID(), &stream))
	s.Cache.Unprotect(tree.CID())
	return tree.CID()
}

// put does what `forage data put` does, and returns the CID.
func (s *site) put(owner, content string) string {
	file := s.cache(content)
	must(s.t, s.Pin(owner, "", file))
	return file
}

func (s *site) commit(changes scheduling.Changes) { must(s.t, s.Store.Commit(&changes, time.Now())) }

// submit stores a waiting job.
func (s *site) submit(id job.ID, owner string, inputs ...job.Input) {
	s.commit(scheduling.Changes{Jobs: []*scheduling.Job{
		{ID: id, Seq: s.Store.TakeNumbers(1), Shape: job.Shape{Owner: owner}, Spec: job.Spec{Inputs: inputs}},
	}})
}

// record stores the state of a job's first attempt, at a lender.
func (s *site) record(id job.ID, lender *site, a scheduling.Attempt) {
	a.ID, a.Lender = job.AttemptID{Job: id, Number: 1}, lender.id
	s.commit(scheduling.Changes{Attempts: []scheduling.Attempt{a}})
}

// finish stores the result of a job's task.
func (s *site) finish(id job.ID, lender *site, outcome job.Outcome) {
	outcome.Cause = job.CauseJob
	s.record(id, lender, scheduling.Attempt{Phase: job.PhaseEnded, Outcome: &outcome, Final: true, TaskEnded: true})
}

// placeTicket says for whose jobs a lender holds tickets that name a file.
func (s *site) placeTicket(lender *site, file string, owners ...string) {
	s.scheduler.mu.Lock()
	defer s.scheduler.mu.Unlock()
	s.scheduler.tickets[ticket{lender.id, file}] = owners
}

// read does what `forage data get` does.
func (s *site) read(user, file string) error {
	_, err := s.Bring(s.t.Context(), user, file, nil)
	return err
}

// input fetches a file for a job of a home, as a lender does. With no owner it is a prefetch.
func (s *site) input(home *site, owner, file string) error {
	return s.Input(s.t.Context(), home.Self, owner, file)
}

func allowed(t *testing.T, what string, err error) {
	t.Helper()
	if err != nil {
		t.Errorf("%s: %v, want it allowed", what, err)
	}
}

// refused accepts both ways of saying no, since a site does not admit to having a file that it has not announced.
func refused(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, files.ErrRefused) && !errors.Is(err, files.ErrMissing) {
		t.Errorf("%s: %v, want it refused", what, err)
	}
}
