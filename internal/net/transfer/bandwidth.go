package transfer

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/time/rate"

	"forage/internal/net/pace"
)

const (
	// sizeableBytes is the smallest transfer whose duration says more about a link's bandwidth than about its delay.
	sizeableBytes = 4 << 20
	// assumedRate is hopeful, so that a site which has never been measured gets its turn.
	assumedRate = 125e6
	// smallLaneBytes is the largest file in the lane of small files.
	smallLaneBytes = 128 << 10
	// burstsPerRound bounds the bursts in which all the links that wait for a limit get a turn.
	burstsPerRound = 16
)

func laneOf(fileBytes int64) pace.Lane {
	if fileBytes <= smallLaneBytes {
		return pace.SmallFiles
	}
	return pace.LargeFiles
}

// limit is the site's bandwidth in one direction. Lanes share it as they share a connection.
type limit struct {
	rate    *rate.Limiter
	turns   *pace.Turns
	waiting atomic.Int64
}

// newLimit returns nil for no limit. Its bursts are a twentieth of a second.
func newLimit(bytesPerSecond int64) *limit {
	if bytesPerSecond == 0 {
		return nil
	}
	return &limit{rate: rate.NewLimiter(rate.Limit(bytesPerSecond), int(max(bytesPerSecond/20, 1))), turns: pace.NewTurns()}
}

// portion returns what may cross in one turn. That is less when many wait, so that none looks stuck to the other site.
func (l *limit) portion(p []byte) []byte {
	if l == nil {
		return p
	}
	most := int64(l.rate.Burst()) * burstsPerRound / max(l.waiting.Load(), burstsPerRound)
	return p[:min(int64(len(p)), max(most, 1))]
}

func (l *limit) spend(ctx context.Context, lane pace.Lane, bytes int) error {
	if l == nil || bytes == 0 {
		return nil
	}
	l.waiting.Add(1)
	defer l.waiting.Add(-1)
	return l.turns.Do(ctx, lane, func() error { return l.rate.WaitN(ctx, bytes) })
}

// link counts a file's bytes in one direction, and holds them to the site's limit. It has either from or to.
type link struct {
	ctx   context.Context
	from  io.Reader
	to    io.Writer
	lane  pace.Lane
	limit *limit // may be nil
	total *atomic.Int64
	bytes int64
	last  time.Time // when some last crossed
}

func (l *link) spend(bytes int) error {
	l.last = time.Now()
	l.bytes += int64(bytes)
	l.total.Add(int64(bytes))
	return l.limit.spend(l.ctx, l.lane, bytes)
}

func (l *link) Read(p []byte) (int, error) {
	n, err := l.from.Read(l.limit.portion(p))
	if waitErr := l.spend(n); err == nil {
		err = waitErr
	}
	return n, err
}

func (l *link) Write(p []byte) (written int, err error) {
	for n := 0; written < len(p) && err == nil; written += n {
		if n, err = l.to.Write(l.limit.portion(p[written:])); err == nil {
			err = l.spend(n)
		}
	}
	return written, err
}

func (t *Transfer) measure(site peer.ID, bytes int64, took time.Duration) {
	if bytes >= sizeableBytes {
		bytesPerSecond := float64(bytes) / took.Seconds()
		t.rates.Store(site, bytesPerSecond)
		t.Rules.Measured(site, bytesPerSecond)
	}
}

// expect returns the rate, in bytes a second, that a replica is likely to give.
func (t *Transfer) expect(site peer.ID, answer *fileAnswer) float64 {
	expected := assumedRate
	if measured, known := t.rates.Load(site); known {
		expected = measured.(float64)
	}
	if answer.Cap > 0 {
		expected = min(expected, float64(answer.Cap))
	}
	return expected / float64(1+answer.Busy)
}
