package mesh

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/identity"
)

// Motion asks for a change of the charter. Sites are given by name or ID. One of the first four fields is set.
type Motion struct {
	HandOverTo string
	Quorum     []string
	Replace    string
	// Proposal is one that another site has signed.
	Proposal string

	// Needed goes with Quorum. 0 means more than half.
	Needed int
	// With goes with Replace, and is the new founder. Remove are sites that the old one has invited and that do not stay.
	// Restore are sites that it has revoked and that come back.
	With            string
	Remove, Restore []string
	RestoreAll      bool

	// Sign adds this site's signature. Without it nothing changes.
	Sign bool
}

// Verdict is what a motion would do, as this site works it out, and how far it has come.
type Verdict struct {
	Founder identity.Member
	Quorum  []identity.Member
	Needed  int
	// Members are those afterwards. Removed and Restored are the differences from now.
	Members, Removed, Restored []identity.Member
	// Proposal is for the next admin to sign, while signatures are Missing.
	Proposal string
	Missing  int
	InForce  bool
	// Told counts the members that have confirmed it.
	Told int
}

// Amend works out what a motion would do. If this site signs it and no further signature is missing, it is put into force.
// That works even at a site that has been revoked.
func (m *Mesh) Amend(ctx context.Context, motion *Motion) (verdict Verdict, err error) {
	m.joinMu.Lock()
	defer m.joinMu.Unlock()
	proposal, err := m.propose(motion)
	if err != nil {
		return verdict, err
	} else if !m.Charter().YieldsTo(proposal.Outcome()) {
		return verdict, errOutdated
	}
	if verdict, err = m.foresee(proposal); err != nil {
		return verdict, err
	}
	// A site that has no say learns so before it is asked to confirm.
	signed, err := m.self.Sign(proposal)
	if err != nil || !motion.Sign {
		verdict.Missing = proposal.Missing()
		return verdict, err
	}
	verdict.Missing = signed.Missing()
	if verdict.Missing > 0 {
		verdict.Proposal = signed.String()
		return verdict, nil
	}
	if err := m.enact(signed); err != nil {
		return verdict, err
	}
	verdict.InForce, verdict.Told = true, m.spread(ctx, "")
	return verdict, nil
}

func (m *Mesh) propose(motion *Motion) (*identity.Proposal, error) {
	known := m.revocations.Load()
	switch {
	case motion.Proposal != "":
		return identity.ParseProposal(m.self.Federation, motion.Proposal)
	case motion.Replace != "":
		return m.proposeReplacement(motion)
	case motion.HandOverTo != "":
		heir, err := m.named(motion.HandOverTo)
		if err != nil {
			return nil, err
		} else if heir.Member().Site() == known.Charter().FounderSite() {
			return nil, fmt.Errorf("%s is the founder already; name another inviter", motion.HandOverTo)
		}
		return known.ProposeHandover(m.chainOf(heir), nil)
	}
	inviters, err := m.allNamed(motion.Quorum, m.named)
	if err != nil {
		return nil, err
	}
	return known.ProposeQuorum(inviters, cmp.Or(motion.Needed, len(inviters)/2+1))
}

func (m *Mesh) proposeReplacement(motion *Motion) (*identity.Proposal, error) {
	both, err := m.allNamed([]string{motion.Replace, motion.With}, m.everNamed)
	if err != nil {
		return nil, err
	}
	old := both[0].Member().Site()
	if both[1].Member().Site() == old {
		return nil, fmt.Errorf("%s cannot replace itself; name another inviter with --with", motion.With)
	}
	removed, err := m.allNamed(motion.Remove, m.everNamed)
	if err != nil {
		return nil, err
	}
	replacement := identity.Replacement{Old: old, New: m.chainOf(both[1])}
	if replacement.Restore, err = m.allNamed(motion.Restore, m.everNamed); err != nil {
		return nil, err
	} else if motion.RestoreAll {
		replacement.Restore = m.everyLineage()
	}
	isRemoved := map[peer.ID]bool{}
	for _, l := range removed {
		if l.Inviter().Site() != old {
			return nil, fmt.Errorf("%s did not invite %s; revoke that site once the founder is replaced", motion.Replace, l.Member().Name)
		}
		isRemoved[l.Member().Site()] = true
	}
	replacement.Keep = slices.DeleteFunc(m.everyLineage(), func(l identity.Lineage) bool {
		for _, above := range l {
			if isRemoved[above.Site()] {
				return true
			}
		}
		return false
	})
	return m.revocations.Load().ProposeReplacement(replacement)
}

// foresee judges every site that this one has heard of under a proposal. So a signer relies on no word of the proposer's.
func (m *Mesh) foresee(proposal *identity.Proposal) (verdict Verdict, err error) {
	charter := proposal.Outcome()
	after, err := m.revocationsUnder(charter)
	if err != nil {
		return verdict, err
	}
	before, next := m.membersUnder(m.revocations.Load()), m.membersUnder(after)
	for _, l := range sortedByName(slices.Collect(maps.Values(next))) {
		member := m.displayed(l)[0]
		verdict.Members = append(verdict.Members, member)
		if before[member.Site()] == nil {
			verdict.Restored = append(verdict.Restored, member)
		}
		if charter.InQuorum(l) {
			verdict.Quorum = append(verdict.Quorum, member)
		}
		if member.Site() == charter.FounderSite() {
			verdict.Founder = member
		}
	}
	for _, l := range sortedByName(slices.Collect(maps.Values(before))) {
		if next[l.Member().Site()] == nil {
			verdict.Removed = append(verdict.Removed, m.displayed(l)[0])
		}
	}
	seats, needed := charter.Quorum()
	verdict.Needed = needed
	switch {
	case verdict.Founder.ID == "":
		return verdict, fmt.Errorf("the founder would be %s, which would be no member; restore it, or choose another",
			m.Name(charter.FounderSite()))
	case charter.ChangesQuorum(m.Charter()) && len(verdict.Quorum) < seats:
		return verdict,
			fmt.Errorf("only %d of the %d sites of that quorum are members that this site knows", len(verdict.Quorum), seats)
	}
	return verdict, nil
}

// membersUnder returns the known sites that some revocations leave as members, by their IDs.
func (m *Mesh) membersUnder(revocations *identity.Revocations) map[peer.ID]identity.Lineage {
	members := map[peer.ID]identity.Lineage{}
	for _, l := range m.everyLineage() {
		site := l.Member().Site()
		if revocations.Check(l) == nil && (members[site] == nil || l.Replaces(members[site].Member().ID)) {
			members[site] = l
		}
	}
	return members
}

// everyLineage lists every key that this site has heard of, its own and the revoked included.
func (m *Mesh) everyLineage() []identity.Lineage {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := []identity.Lineage{m.lineage}
	for _, s := range m.sites {
		all = append(all, s.lineage)
	}
	return sortedByName(all)
}

// everNamed is like named, and also finds a site that has been revoked. A thief can give a revoked site's name to one of its own,
// so a name that two sites have had is refused.
func (m *Mesh) everNamed(text string) (identity.Lineage, error) {
	var found identity.Lineage
	for _, l := range m.everyLineage() {
		member := l.Member()
		switch {
		case text != member.Name && text != member.Site().String() && text != m.Name(member.ID):
		case found != nil && found.Member().Site() != member.Site():
			return nil, fmt.Errorf("several sites have had the name %s; give %s or %s", text, found.Member().Site(), member.Site())
		case found == nil || l.Replaces(found.Member().ID):
			found = l
		}
	}
	if found == nil {
		return nil, fmt.Errorf("no site has had the name or ID %.100q; `forage members --all` lists them", text)
	}
	return found, nil
}

func (m *Mesh) allNamed(texts []string, find func(string) (identity.Lineage, error)) (all []identity.Lineage, err error) {
	for _, text := range texts {
		l, err := find(text)
		if err != nil {
			return nil, err
		}
		all = append(all, l)
	}
	return all, nil
}

// chainOf returns the chain of a lineage that this site has heard of.
func (m *Mesh) chainOf(l identity.Lineage) identity.Chain {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.sites[l.Member().ID]; s != nil {
		return s.chain
	}
	return m.self.Chain
}
