package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"forage/job"
)

// Mounts says what the caller's jobs can take along from this site.
type Mounts struct {
	// Standing are the mounts that the caller has allowed for all of their scripts. A task gets those of its own job.
	Standing []job.Mount `json:"standing"`
	// NotServed, if set, says why the site cannot read the caller's files. Mounts must then be copied at submit.
	NotServed string `json:"not_served,omitempty"`
	// System is set if the site's admin offers its system.
	System *System `json:"system,omitempty"`
}

// System is what a site lets its users' tasks take along of its operating system and modules.
type System struct {
	Paths   []string `json:"paths"`
	Modules []string `json:"modules"`
	// Condition is a CEL expression, which holds for the nodes that can run all of it.
	Condition string `json:"condition"`
}

// Mounts returns the caller's standing mounts, and what else the site can serve.
func (c *Client) Mounts(ctx context.Context) (Mounts, error) {
	return get[Mounts](ctx, c, "/mounts", nil)
}

// AddMount adds a standing mount, or replaces the one with its path. Only its Path, Writable and Sites count.
func (c *Client) AddMount(ctx context.Context, m job.Mount) (Mounts, error) {
	query := url.Values{"path": {m.Path}, "writable": {strconv.FormatBool(m.Writable)}, "site": m.Sites}
	return call[Mounts](ctx, c, http.MethodPost, "/mounts", query, nil)
}

// RemoveMount removes a standing mount. The jobs that have it already keep it.
func (c *Client) RemoveMount(ctx context.Context, path string) (Mounts, error) {
	return call[Mounts](ctx, c, http.MethodDelete, "/mounts", url.Values{"path": {path}}, nil)
}
