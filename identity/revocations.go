package identity

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
)

// These bound what one member can make all the others store.
const (
	maxRevocationsByAdmin = 1024
	maxLeavings           = 4
)

// Revocations is the set of revocations that are in force in a federation. Which of two prevails does not depend
// on the order in which they arrived, so sites that exchange their sets come to agree. A value never changes once
// made.
type Revocations struct {
	federation peer.ID
	charter    *Charter
	valid      []*revocation // in the order of precedence
}

// NoRevocations returns the empty set, with which a federation starts.
func NoRevocations(federation peer.ID) *Revocations { return firstCharter(federation).NoRevocations() }

// NoRevocations returns the empty set under a charter. Revocations that are added to it are judged by that charter.
func (c *Charter) NoRevocations() *Revocations {
	return &Revocations{federation: c.federation, charter: c}
}

// Charter returns the one that the set is under.
func (s *Revocations) Charter() *Charter { return s.charter }

// With returns the set that is in force once more revocations are known, and lists those that it gained. It
// ignores any that is forged, void or of another federation.
func (s *Revocations) With(more []Revocation) (next *Revocations, news []Revocation) {
	known, seen := map[string]bool{}, map[digest]bool{}
	for _, r := range s.valid {
		known[string(r.encoded)], seen[r.id] = true, true
	}
	all := slices.Clone(s.valid)
	for _, encoded := range more {
		if known[string(encoded)] {
			continue
		}
		if r, err := openRevocation(encoded, s.federation); err == nil && !seen[r.id] {
			r.founder, r.charter = cmp.Or(s.charter.judgedUnder[r.id], s.charter.founder), s.charter
			all, seen[r.id] = append(all, r), true
		}
	}
	if len(all) == len(s.valid) {
		return s, nil
	}
	slices.SortFunc(all, byPrecedence)
	next = s.charter.NoRevocations()
	issued := map[peer.ID]int{}
	for _, r := range all {
		by, limit := r.issuer.Member().ID, maxRevocationsByAdmin
		if r.isLeaving() {
			limit = maxLeavings
		}
		isOusted := slices.ContainsFunc(s.charter.ousted, func(o ousting) bool { return o.voids(r) })
		if issued[by] >= limit || isOusted ||
			slices.ContainsFunc(next.valid, func(earlier *revocation) bool { return earlier.voids(r) }) {
			continue
		}
		issued[by]++
		if r.isLeaving() && issued[by] == limit {
			// A site could push its first leaving out of the set with further ones that keep more invitees.
			// So the last one that is allowed keeps none.
			last := *r
			last.Keep = nil
			r = &last
		}
		next.valid = append(next.valid, r)
		if !known[string(r.encoded)] {
			news = append(news, r.encoded)
		}
	}
	return next, news
}

// byPrecedence sorts each revocation after all that could void it. Only the founder and the sites above its issuer can do
// that, or the issuer itself by leaving. So the founder comes first, then shorter chains, and a site's leaving comes before
// its other revocations.
func byPrecedence(a, b *revocation) int {
	rank := func(r *revocation) int {
		depth := len(r.issuer.sites())
		if by := r.issuer.Member().ID; by == r.charter.founder {
			depth = 0
		} else if by == r.founder {
			depth = 1
		}
		if r.isLeaving() {
			return 2 * depth
		}
		return 2*depth + 1
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), bytes.Compare(a.id[:], b.id[:]))
}

// Check returns a *RevokedError if a lineage's last site is no longer a member, and else nil.
func (s *Revocations) Check(l Lineage) error {
	for _, r := range s.valid {
		if r.removes(l) {
			revoked := &RevokedError{
				site: l.Member(), revoked: l[l.index(peer.ID(r.Site))].Member, by: r.issuer.Member(),
				Proof: r.encoded,
			}
			if r.Successor != nil {
				revoked.how = "has replaced that key"
			}
			return revoked
		}
	}
	for _, o := range s.charter.ousted {
		if o.removes(l) {
			return &RevokedError{site: l.Member(), revoked: l[l.index(peer.ID(o.Key))].Member, how: "has been replaced as the founder"}
		}
	}
	if l.isSelfIssued(s.charter) {
		return &RevokedError{site: l.Member(), revoked: l.Member(), how: "has a key in its chain that no inviter has certified"}
	}
	return nil
}

func (o *ousting) removes(l Lineage) bool {
	at := l.index(peer.ID(o.Key))
	return at >= 0 && (at == len(l)-1 || !slices.Contains(o.Keep, l[at+1].certificate))
}

func (o *ousting) voids(r *revocation) bool {
	return o.removes(r.issuer) && !slices.Contains(o.Uphold, r.id)
}

// All lists the revocations, each after those that decide whether it counts.
func (s *Revocations) All() []Revocation {
	all := make([]Revocation, len(s.valid))
	for i, r := range s.valid {
		all[i] = r.encoded
	}
	return all
}

// Digest is equal at sites that hold the same revocations, and empty if there are none.
func (s *Revocations) Digest() []byte {
	if len(s.valid) == 0 {
		return nil
	}
	sum := sha256.New()
	for _, r := range s.valid {
		sum.Write(r.id[:])
	}
	return sum.Sum(nil)
}
