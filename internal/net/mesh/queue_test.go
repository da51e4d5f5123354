package mesh

import (
	"bufio"
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"forage/internal/wire"
)

// narrow is a stream on a link that delivers 100 bytes in half a second.
type narrow struct {
	mu      sync.Mutex
	written bytes.Buffer
}

func (*narrow) Portion() int { return 100 }

func (n *narrow) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.written.Write(p)
}

func (n *narrow) expect(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	var got []string
	for r := bufio.NewReader(&n.written); ; {
		message, err := wire.Read[string](r, wire.MaxFrame)
		if err != nil {
			break
		}
		got = append(got, strings.TrimSpace(message))
	}
	if !slices.Equal(got, want) {
		t.Errorf("sent %q, want %q", got, want)
	}
}

// The test runs on synctest's clock.
func TestRepeatsAndBulkyMessagesHoldUpNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, stream, padding := newQueue[string](), &narrow{}, strings.Repeat(" ", 100)
		q.put("a1", Repeatable{Key: "a", Bulky: true})
		q.put("b1", Repeatable{Key: "b", Bulky: true})
		q.put("b2", Repeatable{Key: "b", Bulky: true})
		q.put("c1", Repeatable{Key: "c"})
		q.put("offer", Repeatable{})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() { _ = q.drain(ctx, stream, nil) }()
		stream.expect(t, "c1", "offer", "a1", "b2")

		for _, key := range []string{"a", "b", "c"} {
			q.put(key+"3"+padding, Repeatable{Key: key})
		}
		stream.expect(t, "a3")
		q.put("offer", Repeatable{})
		stream.expect(t, "offer")
		q.forget("b")
		time.Sleep(3 * repeatPause)
		stream.expect(t, "c3")
	})
}
