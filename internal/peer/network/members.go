package network

import (
	"context"

	"forage/identity"
	"forage/internal/net/mesh"
	"forage/internal/site/setup"
	"forage/internal/site/sitedir"
	"forage/scheduling"
)

// This file has what the rest of the peer may know of the federation's members, and do to them.

// Members lists the federation, this site included.
func (n *Network) Members() []identity.Member { return n.Mesh.Members() }

// Lineages is like Members, with the sites that invited each.
func (n *Network) Lineages() []identity.Lineage { return n.Mesh.Lineages() }

// Former lists the sites that are no longer members.
func (n *Network) Former() []identity.Lineage { return n.Mesh.Former() }

// LineageOf returns nil for a site that is unknown.
func (n *Network) LineageOf(site scheduling.SiteID) identity.Lineage {
	return n.Mesh.LineageOf(n.peerID(site))
}

// Charter says who the founder is.
func (n *Network) Charter() *identity.Charter { return n.Mesh.Charter() }

// NotMember says why this site's own membership has ended. It returns nil while the site is a member.
func (n *Network) NotMember() error { return n.Mesh.Membership() }

// Revoke ends a site's membership, or this site's own.
func (n *Network) Revoke(ctx context.Context, order mesh.Order) (mesh.Outcome, error) {
	return n.Mesh.Revoke(ctx, order)
}

// Amend changes the charter, or says what a change would do.
func (n *Network) Amend(ctx context.Context, motion *mesh.Motion) (mesh.Verdict, error) {
	return n.Mesh.Amend(ctx, motion)
}

// ReplaceKey gives the site in dir a new key, and then wakes Rekeyed, since the peer must start again to use it. With
// forWorkers, the key by which workers know the peer is replaced too.
func (n *Network) ReplaceKey(ctx context.Context, dir sitedir.Dir, forWorkers bool) (identity.Member, error) {
	n.replacing.Lock()
	defer n.replacing.Unlock()
	if n.replaced != nil {
		return n.replaced.Member, nil
	}
	// Until now, a site of the first release has used its own key for its workers too.
	if err := setup.SeparateWorkersKey(dir, n.options.Credentials); err != nil {
		return identity.Member{}, err
	}
	key, err := identity.NextKey(string(dir))
	if err != nil {
		return identity.Member{}, err
	}
	credentials, err := n.Mesh.ReplaceKey(ctx, key)
	if err == nil && forWorkers {
		err = setup.NewWorkersKey(dir)
	}
	if err == nil {
		err = credentials.Replace(string(dir))
	}
	if err != nil {
		return identity.Member{}, err
	}
	n.replaced = credentials
	n.Rekeyed.Wake()
	return credentials.Member, nil
}
