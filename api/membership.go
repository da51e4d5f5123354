package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

// Keep says which of the sites that a departing site invited stay members. Set one field at most.
type Keep struct {
	// Sites are names or IDs.
	Sites     []string
	All, None bool
}

// Member names a site.
type Member struct {
	Name string `json:"name"`
	ID   string `json:"id"`
}

// Departure is what came of Revoke or Leave.
type Departure struct {
	Member
	// Undecided lists the sites that the departing site has invited, if Keep did not say what becomes of them.
	// In that case nothing has changed.
	Undecided []Member `json:"undecided"`
	Kept      []Member `json:"kept"`
	// Removed are the other sites that are no longer members.
	Removed []Member `json:"removed"`
	// Told counts the members that have confirmed the departure so far.
	Told int `json:"told"`
}

// Revoke ends the membership of another site, given by name or ID.
func (c *Client) Revoke(ctx context.Context, site string, keep Keep) (Departure, error) {
	query := keep.query()
	query.Set("site", site)
	return call[Departure](ctx, c, http.MethodPost, "/revoke", query, nil)
}

// Leave ends this site's membership.
func (c *Client) Leave(ctx context.Context, keep Keep) (Departure, error) {
	return call[Departure](ctx, c, http.MethodPost, "/leave", keep.query(), nil)
}

func (k Keep) query() url.Values {
	return url.Values{"keep": k.Sites, "keep_all": {strconv.FormatBool(k.All)}, "keep_none": {strconv.FormatBool(k.None)}}
}
