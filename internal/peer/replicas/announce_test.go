package replicas

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ipfs/go-cid"
)

// flakyDHT counts the announcements that went out.
type flakyDHT struct {
	DHT
	up     atomic.Bool
	spread atomic.Int64
}

func (d *flakyDHT) Provide(_ context.Context, _ cid.Cid, spread bool) error {
	if spread && !d.up.Load() {
		return errors.New("no site to tell")
	} else if spread {
		d.spread.Add(1)
	}
	return nil
}

func TestAReplicaIsAnnouncedForAsLongAsItStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const file = "bafkreihdwdcefgh4dqkjv67uzcmw7ojee6xedzdetojuzjevtenxquvyku"
		a, dht := newAnnouncer(), &flakyDHT{}
		go a.run(t.Context(), dht)
		after := func(d time.Duration, want int64) {
			t.Helper()
			time.Sleep(d) // on the fake clock of synctest
			if dht.spread.Load() != want {
				t.Errorf("announced %d times, want %d", dht.spread.Load(), want)
			}
		}
		a.add(file)
		after(10*time.Second, 0)
		dht.up.Store(true)
		after(10*time.Second, 1)
		after(2*announceEvery+10*time.Minute, 3)
		a.remove(file)
		after(2*announceEvery, 3)
	})
}
