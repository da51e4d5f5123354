package identity

import (
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
)

// This file decides who may revoke whom. The founder is the key that has that role by the Charter.

// belowFounder cuts off the part of a lineage above the founder. Whoever invited the founder has no say over it, nor over the
// sites that it has invited.
func (l Lineage) belowFounder(founder peer.ID) Lineage { return l[max(l.index(founder), 0):] }

// mayBeRevokedBy reports whether a member may revoke the lineage's last site. A site may revoke itself, which is leaving.
// So may the founder, and any site above it in its chain. Any other admin may too, unless the site is itself an admin.
func (l Lineage) mayBeRevokedBy(by Lineage, founder peer.ID, charter *Charter) bool {
	revoker := by.Member()
	if revoker.ID == founder || l.belowFounder(founder).index(revoker.ID) >= 0 || revoker.Admin && !l.Member().Admin {
		return true
	}
	// A site keeps its say when it replaces its key.
	for i := max(l.index(founder), 0); i < len(l); i++ {
		if l[i].ID != founder && by.Replaces(l[i].ID) && (charter.hasLedWith(by.Inviter().ID) || by.isIssuedWithin(l[:i+1])) {
			return true
		}
	}
	return false
}

// isIssuedWithin reports whether every site of a lineage is in another too. An inviter from elsewhere that has got hold of a
// retired key thus gains none of that key's rights.
func (l Lineage) isIssuedWithin(other Lineage) bool {
	sites := other.sites()
	for _, site := range l.sites() {
		at := slices.Index(sites, site)
		if at < 0 {
			return false
		}
		sites = sites[at+1:]
	}
	return true
}

// sites lists the sites of a lineage. A founder that has certified its own next key is listed once.
func (l Lineage) sites() []peer.ID {
	sites := make([]peer.ID, len(l))
	for i := range l {
		sites[i] = l[i].Site()
	}
	return slices.Compact(sites)
}

// isSelfIssued reports whether a site of the lineage has got its new key certified by itself, or by a site that it invited.
// A thief could then replace a stolen key unseen by any site that may revoke it. Only the charter can allow that.
func (l Lineage) isSelfIssued(charter *Charter) bool {
	for i, c := range l {
		if c.First == "" || !slices.ContainsFunc(l[:i], func(above certified) bool { return above.Site() == c.First }) {
			continue
		}
		if issuer := l[i-1]; !charter.hasLedWith(issuer.ID) || issuer.Site() == c.First && !charter.hasLedWith(c.ID) {
			return true
		}
	}
	return false
}
