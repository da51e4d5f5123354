package identity

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/signed"
	"forage/internal/wire"
)

// MaxRevocationBytes bounds a revocation. It has room for some 1,700 invitees that stay.
const MaxRevocationBytes = 64 << 10

const revocationDomain signed.Domain = "forage revocation 1\x00"

type digest = [sha256.Size]byte

// Revocation is a signed statement that a site is no longer a member, as it is stored and sent.
type Revocation []byte

type revocationBody struct {
	Issuer Chain  `cbor:"1,keyasint"`
	Site   string `cbor:"2,keyasint"`
	// Keep lists the site's invitees that stay members. It names their certificates and not their keys, so that
	// the revoked site cannot issue a kept key a new name or right.
	Keep []digest `cbor:"3,keyasint,omitempty"`
	// Uphold lists the earlier revocations that stay in force, among those issued by the sites that this one
	// removes. No clock can tell which were issued before it, so all that it does not list are void.
	Uphold []digest `cbor:"4,keyasint,omitempty"`
	// Successor is the chain of the site's next key, if only its key is revoked. The first release ignores it.
	Successor Chain `cbor:"5,keyasint,omitempty"`
}

// revocation is a Revocation whose signature has been checked. Whether its issuer had the right depends on the
// chain of the site in question, which removes checks.
type revocation struct {
	revocationBody
	issuer  Lineage
	id      digest
	encoded Revocation
	// founder is the key that had the role when the revocation was issued, as far as the charter tells.
	founder peer.ID
	charter *Charter
}

func openRevocation(encoded Revocation, federation peer.ID) (*revocation, error) {
	if len(encoded) > MaxRevocationBytes {
		return nil, fmt.Errorf("the revocation has %d bytes, and the limit is %d", len(encoded), MaxRevocationBytes)
	}
	envelope, err := wire.Unmarshal[signed.Statement](encoded)
	if err != nil {
		return nil, err
	}
	r := &revocation{id: sha256.Sum256(envelope.Body), encoded: encoded}
	if r.revocationBody, err = wire.Unmarshal[revocationBody](envelope.Body); err != nil {
		return nil, err
	}
	if r.issuer, err = r.Issuer.Lineage(federation); err != nil {
		return nil, err
	}
	switch by := r.issuer.Member(); {
	case !envelope.IsBy(by.ID, revocationDomain):
		return nil, errors.New("the revocation's issuer did not sign it")
	case !by.Admin && !r.isLeaving():
		return nil, errors.New("the revocation's issuer has no right to revoke")
	}
	return r, nil
}

// isLeaving reports whether the site has revoked itself.
func (r *revocation) isLeaving() bool { return peer.ID(r.Site) == r.issuer.Member().ID }

// removes reports whether r ends the membership of a lineage's last site.
func (r *revocation) removes(l Lineage) bool {
	at := l.index(peer.ID(r.Site))
	if at < 0 || at < l.index(r.founder) || !l[:at+1].mayBeRevokedBy(r.issuer, r.founder, r.charter) {
		return false
	}
	return at == len(l)-1 || !slices.Contains(r.Keep, l[at+1].certificate)
}

// voids reports whether r takes away the right by which other was issued.
func (r *revocation) voids(other *revocation) bool {
	// A site that leaves twice keeps only the invitees that it named both times.
	leavesAgain := r.isLeaving() && other.isLeaving() && r.Site == other.Site
	return !leavesAgain && r.removes(other.issuer) && !slices.Contains(r.Uphold, other.id)
}

// RevokedError says why a valid chain no longer makes a member.
type RevokedError struct {
	// Proof is the signed revocation, with which the revoked site can check this for itself. It is nil if
	// the charter is the reason.
	Proof Revocation

	// site is the chain's own. revoked is that site, or an inviter of it that did not keep it.
	site, revoked, by Member
	// how, if set, takes the place of "was revoked by".
	how string
}

func (e *RevokedError) Error() string {
	what := "was revoked by " + e.by.Name
	if e.how != "" {
		what = e.how
	} else if e.by.ID == e.revoked.ID {
		what = "has left the federation"
	}
	if e.site.ID == e.revoked.ID {
		return fmt.Sprintf("the site %s %s", e.site.Name, what)
	}
	return fmt.Sprintf("the site %s is no longer a member: it joined by way of %s, which %s, and it was not kept",
		e.site.Name, e.revoked.Name, what)
}

// Revoke signs the end of a site's membership. That may be this site's own. The sites that it invited lose their
// membership too, except those in keep, which stay together with their own invitees.
func (c *Credentials) Revoke(site Lineage, keep []Lineage, known *Revocations) (Revocation, error) {
	return c.revoke(site, keep, known, nil)
}

func (c *Credentials) revoke(site Lineage, keep []Lineage, known *Revocations, successor Chain) (Revocation, error) {
	own, err := c.Chain.open()
	if err != nil {
		return nil, err
	}
	target, charter := site.Member(), known.charter
	switch {
	case site.mayBeRevokedBy(own, charter.founder, charter):
	case !c.Admin:
		return nil, errors.New("this site has no right to revoke; " +
			"run `forage revoke` at the founder, or at a site that was invited with --admin")
	case target.ID == charter.founder && len(site) > 1:
		return nil,
			fmt.Errorf("%s has the founder's role, so no site may revoke it; its quorum can use `forage founder replace`", target.Name)
	case len(site) == 1 && target.ID != charter.founder:
		return nil,
			fmt.Errorf("%s was the first founder, so only the present one may revoke it; `forage founder` names that", target.Name)
	case len(site) == 1:
		return nil, fmt.Errorf("%s founded the federation, so no site may revoke it; it can go with `forage leave`", target.Name)
	default:
		return nil, fmt.Errorf("%s may invite, so only a site that it joined by way of may revoke it; run `forage revoke` at %s",
			target.Name, site.Inviter().Name)
	}
	body := revocationBody{Issuer: c.Chain, Site: string(target.ID), Successor: successor}
	for _, invitee := range keep {
		if invitee.Inviter().ID != target.ID {
			return nil, fmt.Errorf("%s did not invite %s; give --keep only sites that it invited", target.Name, invitee.Member().Name)
		}
		body.Keep = append(body.Keep, invitee[len(invitee)-1].certificate)
	}
	for _, earlier := range known.valid {
		if earlier.issuer.index(target.ID) >= 0 {
			body.Uphold = append(body.Uphold, earlier.id)
		}
	}
	envelope, err := signed.New(c.Key, revocationDomain, body)
	if err != nil {
		return nil, err
	}
	encoded := wire.Marshal(envelope)
	if len(encoded) > MaxRevocationBytes {
		return nil, fmt.Errorf("a revocation cannot name %d sites that stay and %d earlier revocations; keep fewer",
			len(keep), len(body.Uphold))
	}
	return encoded, nil
}
