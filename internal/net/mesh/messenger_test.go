package mesh_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/wire"
)

// pair returns two sites with one connection: the second has no listener.
func pair(t testing.TB) (a, b *site) {
	a = founder(t)
	return a, open(t, meshtest.Issue(t, a.Credentials, "b"), "", knowing(t, a))
}

func TestMessagesArriveInOrderBetweenConnectAndDisconnect(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	want := []string{"+"}
	for i := range 5000 {
		want = append(want, fmt.Sprint(i))
		b.messenger.Send(a.ID, fmt.Sprint(i))
	}
	a.start()
	b.start()
	a.awaitMessage(t, b, "4999")
	a.messenger.Send(b.ID, "back")
	b.awaitHistory(t, a.ID, "+", "back")
	a.awaitHistory(t, b.ID, want...)
	must(t, b.mesh.Close())
	a.awaitMessage(t, b, "-")
}

func TestMessagesThatHaveGatheredComeAsOneBatch(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	batches := make(chan []int, 100)
	mesh.NewMessenger(a.mesh, "/numbers", func(_ peer.ID, batch []int) { batches <- batch })
	sender := mesh.NewMessenger(b.mesh, "/numbers", func(peer.ID, []int) {})
	for i := range 100 {
		sender.Send(a.ID, i)
	}
	a.start()
	b.start()
	if batch := <-batches; len(batch) != 100 {
		t.Errorf("the first batch has %d messages", len(batch))
	}
}

func TestAFailedDialIsReported(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	must(t, a.mesh.Close())
	b.start().messenger.Send(a.ID, "lost")
	b.awaitHistory(t, a.ID, "-")
	_, err := b.mesh.NewStream(t.Context(), a.ID, "/any")
	wantError(t, err, "it cannot be reached")
}

func TestABrokenStreamIsReportedAtBothEnds(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	awaitAllConnected(t, a.start(), b.start())
	b.messenger.Send(a.ID, "first")
	a.awaitMessage(t, b, "first")
	b.messenger.Send(a.ID, strings.Repeat("x", wire.MaxFrame))
	b.awaitHistory(t, a.ID, "+", "+")
	a.awaitHistory(t, b.ID, "+", "first", "+")
	b.messenger.Send(a.ID, "second")
	a.awaitMessage(t, b, "second")
}

func TestSendDoesNotWaitForASiteThatStopsReading(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	a.mesh.Host().SetStreamHandler(testProtocol, func(network.Stream) {})
	awaitAllConnected(t, a.start(), b.start())
	message := strings.Repeat("x", 1000)
	for range 50_000 {
		b.messenger.Send(a.ID, message)
	}
	b.awaitHistory(t, a.ID, "+", "+")
}

func TestHundredsOfStreamsAreServedAtOnce(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	a.mesh.Host().SetStreamHandler("/echo", func(stream network.Stream) { _, _ = io.Copy(stream, stream) })
	a.start()
	b.start()
	for i := range 300 {
		stream, err := b.mesh.NewStream(t.Context(), a.ID, "/echo")
		must(t, err)
		_, err = stream.Write([]byte{1})
		must(t, err)
		if _, err := io.ReadFull(stream, make([]byte, 1)); err != nil {
			t.Fatalf("stream %d: %v", i, err)
		}
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	lender, home := pair(b)
	var echo *mesh.Messenger[[]byte]
	echo = mesh.NewMessenger(lender.mesh, "/echo", func(from peer.ID, batch [][]byte) { echo.Send(from, batch[0]) })
	answered := make(chan struct{})
	sender := mesh.NewMessenger(home.mesh, "/echo", func(peer.ID, [][]byte) { answered <- struct{}{} })
	awaitAllConnected(b, lender.start(), home.start())
	message := slices.Repeat([]byte{1}, 500)
	for b.Loop() {
		sender.Send(lender.ID, message)
		<-answered
	}
}
