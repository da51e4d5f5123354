// Package api is the local API of a Forage peer: its JSON types, and a client. The peer serves it
// over HTTP on the Unix socket in the site's directory, and takes the caller's identity from the socket.
//
// A [Client] has one method for each thing that can be asked. When the peer refuses, the method returns an [*Error],
// whose code a program can act on. When the peer is not running, the error wraps [ErrUnreachable]. The methods that
// wait, such as Wait and a followed Log, carry on by themselves once the peer is back. Start with [Client.Submit].
package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"forage/internal/clock"
	"forage/internal/net/unixsock"
)

// ErrUnreachable is wrapped by errors that mean the peer is not running, or stopped in mid-call.
var ErrUnreachable = errors.New("cannot reach the peer")

// Client calls one peer. It is safe for concurrent use.
type Client struct {
	http http.Client
	// OnAway, if set, is called when Wait or a followed log has lost the peer and begins to try again.
	OnAway func(error)
}

// NewClient returns a client of the peer that listens on a socket, DIR/forage.sock.
func NewClient(socket string) *Client {
	return NewClientThrough(func(ctx context.Context) (net.Conn, error) { return unixsock.Dial(ctx, socket) })
}

// NewClientThrough returns a client that gets its connections to a peer's socket from dial, as
// through a tunnel.
func NewClientThrough(dial func(context.Context) (net.Conn, error)) *Client {
	return &Client{http: http.Client{Transport: &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		MaxIdleConnsPerHost: 16,
	}}}
}

// Close closes idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// request returns a successful response, whose body the caller closes.
func (c *Client) request(ctx context.Context, method, path string, query url.Values, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://forage/v1"+path+"?"+query.Encode(), body)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, broken(ctx, errors.Unwrap(err))
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer response.Body.Close()
	refusal := &Error{Status: response.StatusCode}
	if json.NewDecoder(response.Body).Decode(refusal) != nil {
		refusal.Message = "the peer answered " + response.Status + "; it may be another version than this program, so restart it"
	}
	if refusal.Status == http.StatusServiceUnavailable {
		return nil, broken(ctx, refusal)
	}
	return nil, refusal
}

func broken(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}

func call[T any](ctx context.Context, c *Client, method, path string, query url.Values, body io.Reader) (result T, err error) {
	response, err := c.request(ctx, method, path, query, body)
	if err != nil {
		return result, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return result, broken(ctx, err)
	}
	err = json.Unmarshal(data, &result)
	return result, err
}

func get[T any](ctx context.Context, c *Client, path string, query url.Values) (T, error) {
	return call[T](ctx, c, http.MethodGet, path, query, nil)
}

// persist repeats a call for as long as the peer cannot be reached.
func (c *Client) persist(ctx context.Context, try func() error) error {
	const pause = 100 * time.Millisecond
	var lastFailure time.Time
	for {
		err := try()
		if !errors.Is(err, ErrUnreachable) {
			return err
		}
		if c.OnAway != nil && time.Since(lastFailure) > 10*pause {
			c.OnAway(err)
		}
		lastFailure = time.Now()
		if !clock.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}
