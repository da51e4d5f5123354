package api

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"

	"forage/job"
)

// clientOf returns a client of a server that gives the listed answers in turn.
func clientOf(t *testing.T, statuses []int, bodies ...string) *Client {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		i := calls.Add(1) - 1
		w.WriteHeader(statuses[i])
		_, _ = io.WriteString(w, bodies[i])
	}))
	t.Cleanup(server.Close)
	client := NewClientThrough(func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	})
	t.Cleanup(client.Close)
	return client
}

func TestARefusalHasItsCodeIfThePeerSendsOne(t *testing.T) {
	for body, want := range map[string]Error{
		`{"code": "no_such_job", "error": "none"}`: {Status: http.StatusNotFound, Code: CodeNoSuchJob, Message: "none"},
		`{"code": "from_later", "error": "none"}`:  {Status: http.StatusNotFound, Code: "from_later", Message: "none"},
		`{"error": "none"}`:                        {Status: http.StatusNotFound, Message: "none"},
	} {
		_, err := clientOf(t, []int{http.StatusNotFound}, body).Job(t.Context(), "x")
		if got, refused := errors.AsType[*Error](err); !refused || *got != want {
			t.Errorf("%s gives %#v", body, err)
		}
	}
}

func TestWaitOutlastsAPeerThatStops(t *testing.T) {
	client := clientOf(t, []int{http.StatusServiceUnavailable, http.StatusOK}, `{"code": "stopping"}`, `{"state": "succeeded"}`)
	var away error
	client.OnAway = func(err error) { away = err }
	if j, err := client.Wait(t.Context(), "x"); err != nil || j.State != job.Succeeded || !errors.Is(away, ErrUnreachable) {
		t.Errorf("got %+v, %v, after %v", j, err, away)
	}
}

func TestAMissingSocketMeansThatThePeerIsUnreachable(t *testing.T) {
	if _, err := NewClient(filepath.Join(t.TempDir(), "none")).Peer(t.Context()); !errors.Is(err, ErrUnreachable) {
		t.Errorf("got %v", err)
	}
}
