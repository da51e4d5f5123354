package api

import (
	"context"
	"encoding/json"
	"net/url"

	"forage/job"
)

// Peer describes the peer, and the caller as the peer sees them.
type Peer struct {
	Name       string `json:"name"`
	ID         string `json:"id"`
	Federation string `json:"federation"`
	User       string `json:"user"`
	Admin      bool   `json:"admin"`
	// NotLending, if set, says why the site starts no other site's task just now.
	NotLending string `json:"not_lending,omitempty"`
	// NotMember, if set, says why the site is no longer a member.
	NotMember string `json:"not_member,omitempty"`
	// Warning, if set, tells the caller of outputs that will soon be removed unread, or of a reservation that lacks cores.
	Warning string `json:"warning,omitempty"`
	// DefaultHome, if set, is the site that `forage submit` leaves jobs with unless it is told otherwise.
	DefaultHome string `json:"default_home,omitempty"`
	// CacheLimit is the size of the site's file cache. No upload can be larger.
	CacheLimit int64 `json:"cache_limit_bytes,omitempty"`
}

// Peer describes the peer and the caller.
func (c *Client) Peer(ctx context.Context) (Peer, error) { return get[Peer](ctx, c, "/peer", nil) }

// Site is a member of the federation, as of its last summary.
type Site struct {
	Name      string `json:"name"`
	ID        string `json:"id"`
	Self      bool   `json:"self"`
	Online    bool   `json:"online"`
	Lending   bool   `json:"lending"`
	Cores     int    `json:"cores"`
	FreeCores int    `json:"free_cores"` // 0 while it is offline
	// LikelyFreeSeconds is set if all free cores are on workstations. Some will probably stay free for at least so long.
	LikelyFreeSeconds float64 `json:"likely_free_seconds,omitempty"`
	// Backlog is the cores that the site's own waiting tasks ask for.
	Backlog int `json:"backlog"`
	// Avoided, if set, says why the caller's tasks are kept from the site.
	Avoided string `json:"avoided,omitempty"`
	// NotApproved, if set, says why this site's jobs do not go there.
	NotApproved string `json:"not_approved,omitempty"`
	// AgeSeconds is null for a site that has not been heard since the peer started.
	AgeSeconds *float64 `json:"age_seconds"`
	Kinds      []Kind   `json:"kinds"`
	// NotMember is set for this site alone, and says why it is no longer a member.
	NotMember string `json:"not_member,omitempty"`
	// Idle is known only of this site. It says that the site has no job, ticket, offer, attempt or loan.
	Idle bool `json:"idle,omitempty"`
}

// Kind describes nodes that are alike. The resources are those of each node.
type Kind struct {
	Name string `json:"name"`
	job.Resources
	Nodes          int     `json:"nodes"`
	MaxTimeSeconds float64 `json:"max_time_seconds"` // 0 for no limit
	// Attributes are texts, numbers, truth values or lists of texts.
	Attributes map[string]json.RawMessage `json:"attributes"`
	// Capabilities name what the nodes can do for another site's task, such as mounts and fuse.
	Capabilities []string `json:"capabilities,omitempty"`
	// UncountedCores add nothing to the site's total: another kind has the same nodes, or the site uses only so many at once.
	UncountedCores int `json:"uncounted_cores,omitempty"`
}

// Sites lists the federation by name. A condition, if not empty, is a CEL expression that they must meet.
func (c *Client) Sites(ctx context.Context, condition string) ([]Site, error) {
	return get[[]Site](ctx, c, "/sites", url.Values{"where": {condition}})
}
