package identity

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/wire"
)

const proposalPrefix = "forage-proposal1_"

// Proposal is an amendment of the charter that may still lack signatures. It travels as text from one admin to the next, so
// that a quorum can act even when a thief has revoked all of its sites. A value never changes once made.
type Proposal struct {
	base      *Charter
	amendment amendment
	outcome   *Charter
}

func (c *Charter) propose(body amendmentBody) (*Proposal, error) {
	body.Federation, body.Previous = string(c.federation), c.Digest()
	a := amendment{Body: wire.Marshal(body)}
	outcome, err := c.applied(a, &body)
	return &Proposal{c, a, outcome}, err
}

// ProposeQuorum proposes some inviters as the quorum, of which so many must sign.
func (s *Revocations) ProposeQuorum(inviters []Lineage, needed int) (*Proposal, error) {
	q := &quorum{Needed: needed}
	for _, inviter := range inviters {
		switch member := inviter.Member(); {
		case !member.Admin:
			return nil,
				fmt.Errorf("%s may not invite, so it cannot be in the quorum; choose sites that were invited with --admin", member.Name)
		case member.ID == s.charter.founder:
			return nil, fmt.Errorf("%s is the founder, which the quorum is there to replace; leave it out", member.Name)
		case slices.Contains(q.Seats, string(member.ID)):
			return nil, fmt.Errorf("%s is named twice; give each site once", member.Name)
		default:
			q.Seats = append(q.Seats, string(member.ID))
		}
	}
	return s.charter.propose(amendmentBody{Quorum: q})
}

// ProposeHandover proposes that the founder's role goes to the key of a chain. If that is the founder's own next key, the
// present one is ousted, and the certificates in keep stay valid.
func (s *Revocations) ProposeHandover(to Chain, keep []Lineage) (*Proposal, error) {
	successor, err := to.Lineage(s.federation)
	if err != nil {
		return nil, err
	}
	body := amendmentBody{Founder: to, Settled: s.unsettledIn(s.charter)}
	if old := s.charter.founder; successor.Replaces(old) {
		body.Ousted = []ousting{s.oust(old, successor.Member().Site(), append(slices.Clone(keep), successor),
			func(*revocation) bool { return true })}
	}
	return s.charter.propose(body)
}

// Replacement is what a quorum wants in the place of a founder whose key is lost or stolen.
type Replacement struct {
	// Old is the site whose keys are all ousted. What it has done to the charter is undone.
	Old peer.ID
	New Chain
	// Keep are the members that stay, of those that have joined by way of Old.
	Keep []Lineage
	// Restore are the sites whose revocation by Old is void.
	Restore []Lineage
}

// ProposeReplacement proposes that a quorum ousts a founder.
func (s *Revocations) ProposeReplacement(r Replacement) (*Proposal, error) {
	base := s.charter
	if base.quorum == nil {
		return nil, errors.New("no quorum was fixed while the founder could do so, and nobody else can replace it; " +
			"the members go on working, and if the key was stolen they must found a new federation")
	}
	for count := base.anchored; count <= len(s.charter.amendments); count++ {
		base, _ = replay(s.federation, s.charter.amendments[:count])
		if base.FounderSite() == r.Old { // they have been checked
			break
		}
	}
	if base.FounderSite() != r.Old {
		return nil, errors.New("that site has not been the founder since the quorum last acted; `forage founder` shows who is")
	}
	isUpheld := func(revoked *revocation) bool {
		return !revoked.isLeaving() && !slices.ContainsFunc(r.Restore, revoked.removes)
	}
	body := amendmentBody{Founder: r.New, Settled: s.unsettledIn(base)}
	for key, site := range s.charter.leaders {
		if site == r.Old {
			body.Ousted = append(body.Ousted, s.oust(key, site, r.Keep, isUpheld))
		}
	}
	slices.SortFunc(body.Ousted, func(a, b ousting) int { return strings.Compare(a.Key, b.Key) })
	return base.propose(body)
}

// unsettledIn lists the revocations that a charter does not yet tie to an earlier founder.
func (s *Revocations) unsettledIn(c *Charter) (ids []digest) {
	for _, r := range s.valid {
		if _, settled := c.judgedUnder[r.id]; !settled {
			ids = append(ids, r.id)
		}
	}
	return ids
}

// oust keeps each certificate of a key's that is in one of some lineages.
func (s *Revocations) oust(key, site peer.ID, keep []Lineage, isUpheld func(*revocation) bool) ousting {
	o := ousting{Key: string(key), Site: string(site)}
	for _, l := range keep {
		if at := l.index(key); at >= 0 && at+1 < len(l) && !slices.Contains(o.Keep, l[at+1].certificate) {
			o.Keep = append(o.Keep, l[at+1].certificate)
		}
	}
	for _, r := range s.valid {
		if r.issuer.Member().ID == key && isUpheld(r) {
			o.Uphold = append(o.Uphold, r.id)
		}
	}
	return o
}

// Sign returns the proposal with this site's signature.
func (c *Credentials) Sign(p *Proposal) (*Proposal, error) {
	own, err := c.Chain.open()
	if err != nil {
		return nil, err
	}
	signature, err := c.Key.Sign(append([]byte(amendmentDomain), p.amendment.Body...))
	if err != nil {
		return nil, fmt.Errorf("cannot sign with the site's key: %w", err)
	}
	next := *p
	next.amendment.Votes = slices.DeleteFunc(slices.Clone(p.amendment.Votes), func(v vote) bool {
		return string(v.Voter) == string(c.Chain)
	})
	next.amendment.Votes = append(next.amendment.Votes, vote{c.Chain, signature})
	if _, err := next.Passed(); !p.base.InQuorum(own) && (c.ID != p.base.founder || err != nil) {
		return nil, errors.New("this site has no say in that; `forage founder` shows the founder, and the quorum that can overrule it")
	}
	return &next, nil
}

// Passed returns the amended charter, or else why the proposal is not yet one.
func (p *Proposal) Passed() (*Charter, error) { return p.base.amended(p.amendment) }

// Missing is how many more of the quorum must sign.
func (p *Proposal) Missing() int {
	if _, err := p.Passed(); !errors.Is(err, errTooFewVotes) {
		return 0
	}
	_, seats := p.base.count(p.amendment)
	_, needed := p.base.Quorum()
	return max(needed-len(seats), 1)
}

// Outcome is the charter that the proposal would give if a quorum signed it. It serves only to show that.
func (p *Proposal) Outcome() *Charter {
	outcome := *p.outcome
	outcome.overruled = len(outcome.amendments)
	return &outcome
}

// String returns one word that is safe in a shell.
func (p *Proposal) String() string {
	return proposalPrefix + base64.RawURLEncoding.EncodeToString(wire.Marshal(append(slices.Clone(p.base.amendments), p.amendment)))
}

// ParseProposal reads what String wrote. White space is ignored, since mail programs wrap long lines.
func ParseProposal(federation peer.ID, text string) (*Proposal, error) {
	text, prefixed := strings.CutPrefix(strings.Join(strings.Fields(text), ""), proposalPrefix)
	encoded, badText := base64.RawURLEncoding.DecodeString(text)
	amendments, err := decodeAmendments(encoded)
	if !prefixed || badText != nil || err != nil || len(amendments) == 0 {
		return nil, fmt.Errorf("that is not a whole proposal; copy all of the word that starts with %q", proposalPrefix)
	}
	p := &Proposal{amendment: amendments[len(amendments)-1]}
	body, err := wire.Unmarshal[amendmentBody](p.amendment.Body)
	if err == nil {
		p.base, err = replay(federation, amendments[:len(amendments)-1])
	}
	if err == nil {
		p.outcome, err = p.base.applied(p.amendment, &body)
	}
	if err != nil {
		return nil, fmt.Errorf("the proposal was altered, or is another federation's: %w; ask its author for it again", err)
	}
	return p, nil
}
