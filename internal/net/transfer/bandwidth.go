package transfer

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/time/rate"
)

const (
	// sizeableBytes is the smallest transfer whose duration says more about a link's bandwidth than about its delay.
	sizeableBytes = 4 << 20
	// assumedRate is hopeful, so that a site which has never been measured gets its turn.
	assumedRate = 125e6
)

// newLimit returns nil for no limit. Its bursts are a twentieth of a second.
func newLimit(bytesPerSecond int64) *rate.Limiter {
	if bytesPerSecond == 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(bytesPerSecond), int(max(bytesPerSecond/20, 1)))
}

// link counts a file's bytes in one direction, and holds them to the site's limit.
type link struct {
	ctx    context.Context
	stream io.ReadWriter
	limit  *rate.Limiter // may be nil
	total  *atomic.Int64 // may be nil
	bytes  int64
	last   time.Time // when some last crossed
}

func (l *link) add(bytes int) {
	l.last = time.Now()
	l.bytes += int64(bytes)
	if l.total != nil {
		l.total.Add(int64(bytes))
	}
}

func (l *link) portion(p []byte) []byte {
	if l.limit == nil {
		return p
	}
	return p[:min(len(p), l.limit.Burst())]
}

func (l *link) spend(bytes int) error {
	l.add(bytes)
	if l.limit == nil {
		return nil
	}
	return l.limit.WaitN(l.ctx, bytes)
}

func (l *link) Read(p []byte) (int, error) {
	n, err := l.stream.Read(l.portion(p))
	if waitErr := l.spend(n); err == nil {
		err = waitErr
	}
	return n, err
}

func (l *link) Write(p []byte) (written int, err error) {
	for n := 0; written < len(p) && err == nil; written += n {
		if n, err = l.stream.Write(l.portion(p[written:])); err == nil {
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
