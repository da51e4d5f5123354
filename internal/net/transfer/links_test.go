package transfer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/sync/errgroup"

	"forage/internal/lab/slowlink"
	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
	"forage/job"
)

// apart returns a site, and one that may have its files but reaches it only through a link.
func apart(t *testing.T, bytesPerSecond, breakAfter int64) (holder, taker *site, link *slowlink.Link) {
	link, err := slowlink.Listen(0)
	must(t, err)
	t.Cleanup(func() { _ = link.Close() })
	link.BytesPerSecond, link.BreakAfter = bytesPerSecond, breakAfter
	free, err := net.Listen("tcp", meshtest.AnyPort)
	must(t, err)
	must(t, free.Close())
	go link.Forward(free.Addr().String())
	founder, book := meshtest.Found(t, "holder"), &meshtest.Book{}
	holder = start(t, mesh.Options{
		Credentials: founder, Listen: free.Addr().String(), Announce: link.Addr().String(), Book: &meshtest.Book{},
	}, 0)
	book.Introduce(t, founder, holder.Mesh)
	taker = start(t, mesh.Options{Credentials: meshtest.Issue(t, founder, "taker"), Book: book}, 0)
	holder.admitted.Store(taker.ID, true)
	return holder, taker, link
}

func near(t *testing.T) (holder, taker *site) {
	sites := federation(t, 0, 0)
	sites[0].admitted.Store(sites[1].ID, true)
	return sites[0], sites[1]
}

// offer stores a file, which differs from those of other sizes, and returns how to ask for it.
func (s *site) offer(t *testing.T, size int) Want {
	cid, _ := give(t, size, s)
	return Want{CID: cid, Holders: []peer.ID{s.ID}, OnlyHolders: true}
}

// patiently returns a context that ends only if the test would otherwise hang.
func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func (s *site) fetchAside(ctx context.Context, fetches *errgroup.Group, want Want) {
	fetches.Go(func() error {
		_, err := s.Fetch(ctx, want)
		return err
	})
}

func TestFilesLeaveASlowLinksQueueShort(t *testing.T) {
	t.Parallel()
	holder, taker, link := apart(t, 256<<10, 0)
	const count, size = 4, 200 << 10
	var fetches errgroup.Group
	for i := range count {
		taker.fetchAside(patiently(t), &fetches, holder.offer(t, size+i))
	}
	must(t, fetches.Wait())
	if link.Carried() < count*size || link.LongestQueue() > 3*size/2 {
		t.Errorf("%d bytes crossed, and a message could have waited behind %d", link.Carried(), link.LongestQueue())
	}
}

// clog starts more fetches of a size than may run at once. They take their first bytes, and then wait until ctx ends.
func clog(ctx context.Context, t *testing.T, holder, taker *site, size int) *errgroup.Group {
	var fetches errgroup.Group
	var stuck atomic.Int64
	wants := make([]Want, 20)
	for i := range wants {
		wants[i] = holder.offer(t, size+i)
		wants[i].Copy = (&trap{1, func() {
			stuck.Add(1)
			<-ctx.Done()
		}}).open
	}
	for _, want := range wants {
		taker.fetchAside(ctx, &fetches, want)
	}
	meshtest.Await(t, "the fetches have begun", func() bool { return stuck.Load() >= 2 })
	return &fetches
}

func TestAFileWaitsOnlyForOthersOfItsSize(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ waiting, passing int }{{1 << 20, 2000}, {1 << 20, 100 << 10}, {100 << 10, 1 << 20}} {
		holder, taker := near(t)
		ctx, cancel := context.WithCancel(t.Context())
		fetches := clog(ctx, t, holder, taker, c.waiting)
		if _, err := taker.Fetch(patiently(t), holder.offer(t, c.passing)); err != nil {
			t.Errorf("%d bytes behind files of %d: %v", c.passing, c.waiting, err)
		}
		cancel()
		_ = fetches.Wait()
	}
}

func TestFetchesThatAreCalledOffStopAtBothSites(t *testing.T) {
	t.Parallel()
	holder, taker, link := apart(t, 256<<10, 0)
	ctx, cancel := context.WithCancel(t.Context())
	const size = 1 << 20
	fetches := clog(ctx, t, holder, taker, size)
	cancel()
	if err := fetches.Wait(); !errors.Is(err, context.Canceled) {
		t.Errorf("the fetches ended with %v", err)
	}
	meshtest.Await(t, "the holder has stopped", func() bool { return holder.sending.Load() == 0 })
	_, err := taker.Fetch(patiently(t), holder.offer(t, 2000))
	must(t, err)
	if link.Carried() > size {
		t.Errorf("%d bytes crossed for files that nobody wanted", link.Carried())
	}
}

func TestAFileCrossesALinkThatBreaksWithinEveryBlock(t *testing.T) {
	t.Parallel()
	holder, taker, _ := apart(t, 2<<20, 150<<10)
	want, ctx := holder.offer(t, 600<<10), patiently(t)
	for _, err := taker.Fetch(ctx, want); err != nil; _, err = taker.Fetch(ctx, want) {
		must(t, ctx.Err())
	}
	must(t, taker.Cache.Check(want.CID))
	if received, size := taker.Totals().ReceivedBytes, taker.Cache.Size(want.CID); received != size {
		t.Errorf("%d bytes were received for a file of %d", received, size)
	}
}

// silentLogs gives a site logs that stay empty until speak is called. It counts the requests that wait.
func (s *site) silentLogs() (waiting *atomic.Int64, speak func()) {
	spoken, waiting := make(chan struct{}), new(atomic.Int64)
	s.log.Store(new(logReader(func(ctx context.Context, request LogRequest) (LogChunk, error) {
		if request.Wait {
			waiting.Add(1)
			defer waiting.Add(-1)
			select {
			case <-spoken:
			case <-ctx.Done():
			}
		}
		select {
		case <-spoken:
			return LogChunk{Data: []byte("hello")}, nil
		default:
			return LogChunk{}, nil
		}
	})))
	return waiting, func() { close(spoken) }
}

func TestAnyNumberOfFollowersLeavesStreamsForFiles(t *testing.T) {
	t.Parallel()
	lender, home := near(t)
	waiting, speak := lender.silentLogs()
	followers, ctx := errgroup.WithContext(patiently(t))
	for range 2100 {
		followers.Go(func() error {
			for {
				chunk, err := home.FetchLog(ctx, lender.ID, LogRequest{Stream: job.Stdout, Wait: true})
				if err != nil || len(chunk.Data) > 0 {
					return err
				}
			}
		})
	}
	meshtest.Await(t, "the followers wait", func() bool { return waiting.Load() >= 100 || ctx.Err() != nil })
	_, fetchErr := home.Fetch(ctx, lender.offer(t, 100<<10))
	_, readErr := home.FetchLog(ctx, lender.ID, LogRequest{Stream: job.Stdout})
	speak()
	must(t, errors.Join(followers.Wait(), fetchErr, readErr))
}

func TestALenderBoundsTheWaitsOfAnEarlierHome(t *testing.T) {
	t.Parallel()
	lender, home := near(t)
	waiting, speak := lender.silentLogs()
	follow := func() error {
		_, err := home.askLog(patiently(t), lender.ID, LogRequest{Stream: job.Stdout, Wait: true})
		return err
	}
	var followers errgroup.Group
	for range maxServedWaiting {
		followers.Go(follow)
	}
	meshtest.Await(t, "the followers wait", func() bool { return waiting.Load() == maxServedWaiting })
	if err := follow(); err == nil || err.Error() != errManyFollowers.Error() {
		t.Errorf("one follower too many got %v", err)
	}
	speak()
	must(t, followers.Wait())
}

func TestALogCrossesASlowLinkInShortChunks(t *testing.T) {
	t.Parallel()
	lender, home, _ := apart(t, 256<<10, 0)
	_, text := give(t, 200<<10)
	lender.log.Store(new(logReader(func(_ context.Context, request LogRequest) (LogChunk, error) {
		return LogChunk{Data: text[request.Offset:], Ended: true}, nil
	})))
	var got []byte
	chunks := 0
	for ended := false; !ended; chunks++ {
		chunk, err := home.FetchLog(patiently(t), lender.ID, LogRequest{Stream: job.Stdout, Offset: int64(len(got))})
		must(t, err)
		got, ended = append(got, chunk.Data...), chunk.Ended
	}
	if !bytes.Equal(got, text) || chunks == 1 {
		t.Errorf("%d of %d bytes came, in %d chunks", len(got), len(text), chunks)
	}
}

func TestSmallFilesPassLargeOnesAtTheBandwidthLimit(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	limit := newLimit(100 << 10)
	var total atomic.Int64
	var large errgroup.Group
	const count = 200
	for range count {
		large.Go(func() error {
			_, err := (&link{ctx: ctx, to: io.Discard, lane: laneOf(1 << 30), limit: limit, total: &total}).Write(make([]byte, 1<<20))
			return err
		})
	}
	meshtest.Await(t, "the large files wait", func() bool { return limit.waiting.Load() >= count-1 })
	before := total.Load()
	_, err := (&link{ctx: ctx, to: io.Discard, lane: laneOf(2000), limit: limit, total: &total}).Write(make([]byte, 2000))
	must(t, err)
	if passed := total.Load() - before; passed > count*2000 {
		t.Errorf("%d bytes crossed while 2,000 waited", passed)
	}
	cancel()
	_ = large.Wait()
}

func TestTurnsFollowHowLongDownloadsTake(t *testing.T) {
	turns := newTurns()
	free := func() (count int64) {
		for turns.free.TryAcquire(1) {
			count++
		}
		turns.free.Release(count)
		return count
	}
	for _, c := range []struct {
		took time.Duration
		want int64
	}{{quickDownload / 2, mostTurns}, {slowDownload / 2, mostTurns}, {2 * slowDownload, leastTurns}} {
		for range 2 * mostTurns {
			must(t, turns.free.Acquire(t.Context(), 1))
			turns.ended(c.took)
		}
		if got := free(); got != c.want {
			t.Errorf("downloads of %s leave %d turns, want %d", c.took, got, c.want)
		}
	}
}
