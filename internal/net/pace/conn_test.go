package pace

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"

	"forage/internal/clock"
)

// These tests run on synctest's clock, so the real limits pass in no time.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// muxedStream gives a stream of a bare connection the one further method that this package calls.
type muxedStream struct {
	network.MuxedStream
	streamRest
}

// streamRest puts the methods of network.Stream deeper than those of the real stream, which therefore win.
type streamRest struct {
	network.Stream
	conn network.MuxedConn
}

func (s muxedStream) Conn() network.Conn { return bareConn{muxed: s.conn} }

type bareConn struct {
	network.Conn
	muxed network.MuxedConn
}

func (c bareConn) As(target any) bool { return c.muxed.As(target) }

func paced(t *testing.T, socket net.Conn) network.MuxedConn {
	conn, err := Muxer{Yamux: *yamux.DefaultTransport}.NewConn(socket, false, nil)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// pair connects a paced connection to plain yamux, as an earlier version has it.
func pair(t *testing.T) (ours, theirs network.MuxedConn) {
	near, far := net.Pipe()
	theirs, err := yamux.DefaultTransport.NewConn(far, true, nil)
	must(t, err)
	t.Cleanup(func() { _ = theirs.Close() })
	return paced(t, near), theirs
}

func open(t *testing.T, ours, theirs network.MuxedConn, lane Lane) (*Stream, network.MuxedStream) {
	near, err := ours.OpenStream(t.Context())
	must(t, err)
	far, err := theirs.AcceptStream()
	must(t, err)
	return Steady(muxedStream{near, streamRest{conn: ours}}, lane), far
}

func TestAnEarlierVersionReadsAPacedStreamWhileOthersAreNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := pair(t)
		data := make([]byte, 2<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		for range 20 {
			unread, _ := open(t, ours, theirs, LargeFiles)
			go func() { _, _ = unread.Write(data) }()
		}
		synctest.Wait()
		near, far := open(t, ours, theirs, LargeFiles)
		go func() {
			_, _ = near.Write(data)
			_ = near.Close()
		}()
		if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%d of %d bytes came: %v", len(got), len(data), err)
		}
	})
}

func TestAReadIsStuckOnlyWhenNothingElseMoves(t *testing.T) {
	for _, busyFor := range []time.Duration{0, 2 * time.Minute, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			ours, theirs := pair(t)
			silent, _ := open(t, ours, theirs, SmallFiles)
			busy, source := open(t, ours, theirs, LargeFiles)
			began := time.Now()
			go func() { _, _ = io.Copy(io.Discard, busy) }()
			go func() {
				for time.Since(began) < busyFor && clock.Sleep(t.Context(), time.Second) {
					_, _ = source.Write(make([]byte, 4096))
				}
			}()
			_, err := silent.Read(make([]byte, 1))
			if want := min(busyFor+stuckAfter, streamPatience); !errors.Is(err, ErrStuck) || time.Since(began) != want {
				t.Errorf("beside %s of other data, a read ended after %s with %v", busyFor, time.Since(began), err)
			}
		})
	}
}

func TestAConnectionLivesAsLongAsAnythingArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		conn := paced(t, near)
		go func() { _, _ = io.Copy(io.Discard, far) }()
		// One frame of 256 bytes trickles in, and no ping is ever answered.
		_, err := far.Write([]byte{0, typeData, 0, 0, 0, 0, 0, 2, 0, 0, 1, 0})
		for i := 0; i < 100 && err == nil; i++ {
			time.Sleep(silence + pingPatience/2)
			_, err = far.Write([]byte{0})
		}
		must(t, err)
		time.Sleep(silence + pingPatience + time.Second)
		if !conn.IsClosed() {
			t.Error("a silent connection stays open")
		}
	})
}

func TestAnIdleConnectionLives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, _ := pair(t)
		time.Sleep(time.Hour)
		if ours.IsClosed() {
			t.Error("a connection that answers pings was closed")
		}
	})
}

func TestMessagesPassAFullWindowThatNoSiteCanHoldForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		conn := paced(t, near)
		// The other site takes all and shows signs of life, but confirms nothing.
		go func() { _, _ = io.Copy(io.Discard, far) }()
		go func() {
			for err := error(nil); err == nil && clock.Sleep(t.Context(), time.Second); {
				_, err = far.Write(make([]byte, headerBytes))
			}
		}()
		write := func(lane Lane, bytes int) (int, error) {
			stream, err := conn.OpenStream(t.Context())
			if err != nil {
				return 0, err
			}
			return New(muxedStream{stream, streamRest{conn: conn}}, lane).Write(make([]byte, bytes))
		}
		written := make(chan int)
		go func() {
			n, _ := write(LargeFiles, 1<<20)
			written <- n
		}()
		synctest.Wait()
		_, err := write(Messages, 200)
		must(t, err)
		if n := <-written; n != firstWindow || !conn.IsClosed() {
			t.Errorf("%d bytes were written with none confirmed; closed: %t", n, conn.IsClosed())
		}
	})
}

func TestEachLaneGetsATurnHoweverManyWaitInAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, served := NewTurns(), make(chan Lane)
		wait := func(lane Lane, count int) {
			for range count {
				go func() {
					_ = turns.Do(context.Background(), lane, func() error {
						served <- lane
						return nil
					})
				}()
			}
			synctest.Wait()
		}
		wait(FollowedLogs, 50)
		wait(LargeFiles, 2)
		wait(SmallFiles, 1)
		var order []Lane
		for range 53 {
			order = append(order, <-served)
			synctest.Wait()
		}
		if want := []Lane{FollowedLogs, LargeFiles, SmallFiles, FollowedLogs, LargeFiles}; !slices.Equal(order[:len(want)], want) {
			t.Errorf("the lanes were served in the order %v", order)
		}
	})
}
