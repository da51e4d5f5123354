package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

// Reloaded says that the peer has taken up its config.
type Reloaded struct {
	Warnings []string `json:"warnings"`
}

// Reload has the peer read config.toml again. A file with a fault changes nothing.
func (c *Client) Reload(ctx context.Context) (Reloaded, error) {
	return call[Reloaded](ctx, c, http.MethodPost, "/reload", nil, nil)
}

// Drain says how far a drain goes.
type Drain struct {
	// All keeps the site's own tasks from starting here too.
	All bool
	// Evict sends other sites' running tasks back to their homes.
	Evict bool
	// Reason is what the tasks' owners are told. It may be empty.
	Reason string
}

// Drain has the site start no more tasks of other sites, until Resume.
func (c *Client) Drain(ctx context.Context, d Drain) (Peer, error) {
	query := url.Values{"all": {strconv.FormatBool(d.All)}, "evict": {strconv.FormatBool(d.Evict)}, "reason": {d.Reason}}
	return call[Peer](ctx, c, http.MethodPost, "/drain", query, nil)
}

// Resume ends a drain.
func (c *Client) Resume(ctx context.Context) (Peer, error) {
	return call[Peer](ctx, c, http.MethodPost, "/resume", nil, nil)
}
