package mesh_test

import (
	"errors"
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
	for _, conn := range b.mesh.Host().Network().ConnsToPeer(a.ID) {
		for _, stream := range conn.GetStreams() {
			if stream.Protocol() == testProtocol {
				must(t, stream.Reset())
			}
		}
	}
	b.awaitHistory(t, a.ID, "+", "+")
	a.awaitHistory(t, b.ID, "+", "first", "+")
	b.messenger.Send(a.ID, "second")
	a.awaitMessage(t, b, "second")
}

func TestOnlyTheMessageThatIsTooLargeIsDropped(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	arrived, dropped := make(chan int, 10), make(chan int, 10)
	mesh.NewMessenger(a.mesh, "/sizes", func(_ peer.ID, batch []string) {
		for _, message := range batch {
			arrived <- len(message)
		}
	})
	sender := mesh.NewMessenger(b.mesh, "/sizes", func(peer.ID, []string) {})
	sender.OnUnsendable(func(to peer.ID, message string, err error) {
		if to != a.ID || !errors.Is(err, wire.ErrTooLarge) {
			t.Errorf("a message to %s was dropped because of %v", to, err)
		}
		dropped <- len(message)
	})
	const half = wire.MaxFrame/2 + 1 // two of these would not fit in one frame
	for _, size := range []int{1, wire.MaxFrame, half, half, 2} {
		sender.Send(a.ID, strings.Repeat("x", size))
	}
	a.start()
	b.start()
	for _, want := range []int{1, half, half, 2} {
		if got := <-arrived; got != want {
			t.Fatalf("a message of %d bytes came in place of one of %d", got, want)
		}
	}
	if len(dropped) != 1 || <-dropped != wire.MaxFrame {
		t.Error("the sender did not hear of exactly the message that was too large")
	}
	b.awaitHistory(t, a.ID, "+")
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
