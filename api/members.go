package api

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// Membership is how a site has come to be a member, and what this site makes of it.
type Membership struct {
	Name string `json:"name"`
	// ID stays the same when the site replaces its Key.
	ID   string `json:"id"`
	Key  string `json:"key"`
	Self bool   `json:"self"`
	// Role is "founder", "inviter", "member" or "former".
	Role     string `json:"role"`
	InQuorum bool   `json:"in_quorum"`
	// InvitedBy is empty for the first founder, and for a site that has replaced its key since its inviter went.
	InvitedBy string `json:"invited_by"`
	// JoinedAt is by the inviter's clock. If that has not said, it is when this site first heard of the member.
	JoinedAt time.Time `json:"joined_at"`
	// Version is that of the site's program. It is "first release" for one that sends none, and empty until the site is heard.
	Version string `json:"version"`
	// Approved says that this site's jobs and files may go there. Otherwise NotApproved says why.
	Approved    bool   `json:"approved"`
	NotApproved string `json:"not_approved,omitempty"`
}

// Members lists the federation by name. With former, the sites that are no longer members follow.
func (c *Client) Members(ctx context.Context, former bool) ([]Membership, error) {
	return get[[]Membership](ctx, c, "/members", url.Values{"all": {strconv.FormatBool(former)}})
}

// Approve lets this site's jobs and files go to a member, which is given by name or ID.
func (c *Client) Approve(ctx context.Context, site string) (Membership, error) {
	return call[Membership](ctx, c, http.MethodPost, "/members/approve", url.Values{"site": {site}}, nil)
}

// Unapprove takes this site's tasks back from a member, and sends it no further job or file, whoever has invited it.
func (c *Client) Unapprove(ctx context.Context, site string) (Membership, error) {
	return call[Membership](ctx, c, http.MethodPost, "/members/unapprove", url.Values{"site": {site}}, nil)
}

// NewKey says that a site has replaced its key. Its peer then starts again by itself.
type NewKey struct {
	Member
	Key      string   `json:"key"`
	Warnings []string `json:"warnings"`
}

// RotateKey gives the site a new key. With forWorkers, the key by which its workers know the peer is replaced too.
func (c *Client) RotateKey(ctx context.Context, forWorkers bool) (NewKey, error) {
	return call[NewKey](ctx, c, http.MethodPost, "/key", url.Values{"workers": {strconv.FormatBool(forWorkers)}}, nil)
}

// Charter says who has the founder's role, and which inviters can give it to another.
type Charter struct {
	Founder Member   `json:"founder"`
	Quorum  []Member `json:"quorum"`
	// Needed is how many of the quorum must sign. It is 0 until a quorum is fixed.
	Needed int `json:"needed"`
}

// Charter returns the one in force at this site.
func (c *Client) Charter(ctx context.Context) (Charter, error) {
	return get[Charter](ctx, c, "/charter", nil)
}

// Motion asks for a change of the charter. Sites are given by name or ID. Set one of HandOverTo, Quorum, Replace and Proposal.
type Motion struct {
	HandOverTo string   `json:"hand_over_to,omitempty"`
	Quorum     []string `json:"quorum,omitempty"`
	// Replace is a founder whose key is lost or stolen.
	Replace string `json:"replace,omitempty"`
	// Proposal is from another site's Amendment.
	Proposal string `json:"proposal,omitempty"`
	// Needed goes with Quorum. 0 means more than half.
	Needed int `json:"needed,omitempty"`
	// With goes with Replace, and is the new founder.
	With string `json:"with,omitempty"`
	// Remove are sites that the old founder has invited, and that do not stay.
	Remove []string `json:"remove,omitempty"`
	// Restore are sites that the old founder has revoked, and that come back.
	Restore    []string `json:"restore,omitempty"`
	RestoreAll bool     `json:"restore_all,omitempty"`
	// Sign adds this site's signature. Without it nothing changes.
	Sign bool `json:"sign,omitempty"`
}

// Amendment is what a Motion would do, as this site works it out, and how far it has come.
type Amendment struct {
	Charter
	// Members are those afterwards.
	Members  []Member `json:"members"`
	Removed  []Member `json:"removed"`
	Restored []Member `json:"restored"`
	// Missing counts the signatures that are still needed.
	Missing int `json:"missing"`
	// Proposal is for the next site to sign, once this one has and while some are missing.
	Proposal string `json:"proposal,omitempty"`
	InForce  bool   `json:"in_force"`
	// Told counts the members that have confirmed it so far.
	Told     int      `json:"told"`
	Warnings []string `json:"warnings"`
}

// Amend works out what a motion would do, and signs it if it says so.
func (c *Client) Amend(ctx context.Context, motion *Motion) (Amendment, error) {
	body, err := json.Marshal(motion)
	if err != nil {
		return Amendment{}, err
	}
	return call[Amendment](ctx, c, http.MethodPost, "/charter", nil, bytes.NewReader(body))
}
