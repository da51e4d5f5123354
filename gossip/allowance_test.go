package gossip

import (
	"errors"
	"testing"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"

	"forage/internal/net/mesh/meshtest"
)

func TestASiteThatPublishesTooFastIsCutShortAlone(t *testing.T) {
	t.Parallel()
	sites := federation(t, 2, never)
	a, neighbour := sites[0], sites[1]
	hasty, calm := meshtest.Issue(t, a.Credentials, "hasty"), meshtest.Issue(t, a.Credentials, "calm")
	began, forwarded := time.Now(), 0
	for seq := range uint64(5 * summaryBurst) {
		r, p := made(t, hasty, hasty.Chain, summary(seq+1, 8))
		if offer(t, neighbour, a, r, p) == pubsub.ValidationAccept {
			forwarded++
		}
	}
	most := summaryBurst + int(time.Since(began).Seconds()*summaryRate) + 1
	if heard := len(a.heardOf(hasty.ID)); heard < summaryBurst || heard > most || forwarded > heard {
		t.Errorf("heard %d summaries and forwarded %d; the limit is %d", heard, forwarded, most)
	}
	r, p := made(t, calm, calm.Chain, summary(1, 8))
	if offer(t, neighbour, a, r, p) != pubsub.ValidationAccept {
		t.Error("another site's summary was refused")
	}
	r, p = made(t, hasty, hasty.Chain, summary(1000, 8))
	await(t, "the site is heard again", func() bool { return offer(t, neighbour, a, r, p) == pubsub.ValidationAccept })
}

func TestANeighbourThatSendsForgeriesIsNotListenedTo(t *testing.T) {
	t.Parallel()
	sites := federation(t, 3, never)
	a, liar, honest := sites[0], sites[1], sites[2]
	victim := meshtest.Issue(t, a.Credentials, "victim")
	forger := *victim
	forger.Key = liar.Key
	forged, _ := made(t, &forger, victim.Chain, summary(9, 8))
	for sent := 0; ; sent++ {
		if _, err := a.gossip.screen(liar.ID, forged.encoded); errors.Is(err, errTooFast) {
			break
		} else if sent > 2*badBurst {
			t.Fatalf("after %d forgeries: %v", sent, err)
		}
		a.gossip.absorb(liar.ID, []aged{{Record: forged.encoded}})
	}
	r, p := made(t, victim, victim.Chain, summary(2, 8))
	if offer(t, honest, a, r, p) != pubsub.ValidationAccept {
		t.Error("the forgeries have counted against the site that they name")
	}
}
