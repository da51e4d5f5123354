package identity

import (
	"slices"
	"strings"
	"testing"
)

// signedBy passes a proposal from one site to the next as text.
func (r *realm) signedBy(p *Proposal, signers ...*Credentials) *Proposal {
	r.Helper()
	for _, signer := range signers {
		signed, err := signer.Sign(ok(r, ParseProposal)(r.founder.Federation, p.String()))
		r.check(err)
		p = signed
	}
	return p
}

func (r *realm) enact(p *Proposal, signers ...*Credentials) {
	r.Helper()
	charter := ok(r, OpenCharter)(r.founder.Federation, ok0(r, r.signedBy(p, signers...).Passed).Bytes())
	if !r.known.charter.YieldsTo(charter) {
		r.Fatal("the charter does not yield")
	}
	r.known, _ = charter.NoRevocations().With(r.known.All())
}

func (r *realm) fixQuorum(signers []*Credentials, seats ...*Credentials) {
	r.Helper()
	var lines []Lineage
	for _, seat := range seats {
		lines = append(lines, r.line(seat))
	}
	r.enact(ok(r, r.known.ProposeQuorum)(lines, len(seats)/2+1), signers...)
}

// withQuorum has three inviters, of which any two can replace the founder.
func withQuorum(t testing.TB) (r *realm, a, b, c *Credentials) {
	r = newRealm(t)
	a, b, c = r.invite(r.founder, "a", true), r.invite(r.founder, "b", true), r.invite(r.founder, "c", true)
	r.fixQuorum([]*Credentials{r.founder}, a, b, c)
	return r, a, b, c
}

func (r *realm) replacement(heir *Credentials, remove ...*Credentials) *Proposal {
	r.Helper()
	replacement := Replacement{Old: r.founder.ID, New: heir.Chain}
	for _, c := range r.all {
		replacement.Restore = append(replacement.Restore, r.line(c))
		if !slices.Contains(remove, c) {
			replacement.Keep = append(replacement.Keep, r.line(c))
		}
	}
	p, err := r.known.ProposeReplacement(replacement)
	r.check(err)
	return p
}

func TestAHandoverMovesTheRightToRevokeAndKeepsEarlierRevocations(t *testing.T) {
	r := newRealm(t)
	above := r.invite(r.founder, "above", true)
	heir, other := r.invite(above, "heir", true), r.invite(r.founder, "other", true)
	gone, child := r.invite(heir, "gone", true), r.invite(heir, "child", true)
	r.revoke(r.founder, gone)
	r.enact(ok(r, r.known.ProposeHandover)(heir.Chain, nil), r.founder)
	for _, by := range []*Credentials{r.founder, above} {
		r.forceRevocation(by, heir)
		r.forceRevocation(by, child)
	}
	r.expectMembers(r.founder, above, heir, other, child)
	r.revoke(heir, other)
	r.enact(ok(r, r.known.ProposeHandover)(child.Chain, nil), heir)
	r.expectMembers(r.founder, above, heir, child)
	r.revoke(child, r.founder)
	r.expectMembers(child)
}

func TestAFormerFounderCannotTakeItsRoleBack(t *testing.T) {
	r := newRealm(t)
	heir := r.invite(r.founder, "heir", true)
	before := r.known
	r.enact(ok(r, r.known.ProposeHandover)(heir.Chain, nil), r.founder)
	if _, err := r.founder.Sign(ok(r, r.known.ProposeHandover)(r.founder.Chain, nil)); err == nil {
		t.Error("it may sign the next amendment")
	}
	rival := ok0(r, r.signedBy(ok(r, before.ProposeHandover)(r.invite(r.founder, "rival", true).Chain, nil), r.founder).Passed)
	if r.known.charter.YieldsTo(rival) || !r.known.charter.Conflicts(rival) {
		t.Error("it may sign another first one")
	}
}

func TestAFoundersRetiredKeyCannotEndTheFederation(t *testing.T) {
	r := newRealm(t)
	inviter := r.invite(r.founder, "inviter", true)
	second := r.rotate(r.founder, r.founder)
	late := r.invite(second, "late", true)
	third := r.rotate(second, second)
	for _, old := range []*Credentials{r.founder, second} {
		r.forceRevocation(old, old)
		r.forceRevocation(old, inviter)
		r.invite(old, "stranger", true)
	}
	r.expectMembers(third, inviter, late)
	r.revoke(third, inviter)
	r.expectMembers(third, r.rotate(third, late))
}

func TestAQuorumUndoesAllThatAThiefHasDone(t *testing.T) {
	r, a, b, c := withQuorum(t)
	plain, honest := r.invite(a, "plain", false), r.known
	accomplice := r.invite(r.founder, "accomplice", true)
	for _, victim := range []*Credentials{a, b, c} {
		r.revoke(r.founder, victim)
	}
	stolen := r.rotate(r.founder, r.founder)
	r.enact(ok(r, r.known.ProposeHandover)(accomplice.Chain, nil), stolen)
	r.expectMembers(stolen, accomplice)
	thiefs := r.known.charter

	proposal := r.replacement(a, accomplice)
	if half := r.signedBy(proposal, b, b); half.Missing() != 1 {
		t.Fatalf("after one site has signed twice, %d are missing", half.Missing())
	}
	r.enact(proposal, b, c)
	r.expectMembers(a, b, c, plain)
	if now := r.known.charter; now.FounderSite() != a.ID || !honest.charter.YieldsTo(now) || now.YieldsTo(thiefs) {
		t.Error("the sites do not all come to the quorum's charter")
	}
	r.forceRevocation(r.founder, r.founder)
	r.forceRevocation(stolen, b)
	r.expectMembers(a, b, c, plain)
}

func TestAReplacementKeepsTheRevocationsThatItDoesNotUndo(t *testing.T) {
	r, a, b, c := withQuorum(t)
	r.revoke(r.founder, c)
	p, err := r.known.ProposeReplacement(Replacement{
		Old: r.founder.ID, New: a.Chain,
		Keep: []Lineage{r.line(a), r.line(b), r.line(c)},
	})
	r.check(err)
	r.enact(p, a, b)
	r.expectMembers(a, b)
}

func TestOnlyTheQuorumChangesTheQuorumOrOustsTheFounder(t *testing.T) {
	r, a, b, _ := withQuorum(t)
	outsider := r.invite(r.founder, "outsider", true)
	for _, p := range []*Proposal{ok(r, r.known.ProposeQuorum)([]Lineage{r.line(outsider)}, 1), r.replacement(outsider)} {
		for _, signer := range []*Credentials{r.founder, outsider} {
			if _, err := signer.Sign(p); err == nil {
				t.Errorf("%s has a say", signer.Name)
			}
			// A dishonest site signs all the same.
			signature, _ := signer.Key.Sign(append([]byte(amendmentDomain), p.amendment.Body...))
			p.amendment.Votes = append(p.amendment.Votes, vote{signer.Chain, signature})
		}
		if _, err := r.signedBy(p, a).Passed(); err == nil {
			t.Error("it has passed with one of the quorum")
		}
	}
	// The thief starts again from before the quorum was fixed.
	fresh := &realm{TB: t, founder: r.founder, known: NoRevocations(r.founder.ID), all: r.all}
	fresh.fixQuorum([]*Credentials{r.founder}, outsider)
	fresh.enact(fresh.replacement(outsider), outsider)
	if r.known.charter.YieldsTo(fresh.known.charter) {
		t.Error("a second first quorum has prevailed")
	}
	r.fixQuorum([]*Credentials{r.rotate(r.founder, a), b}, outsider)
}

func TestAThiefCannotFillTheCharter(t *testing.T) {
	r, a, b, _ := withQuorum(t)
	holders := []*Credentials{r.founder, r.invite(r.founder, "accomplice", true)}
	for i := range maxAmendments {
		p := ok(r, r.known.ProposeHandover)(holders[(i+1)%2].Chain, nil)
		if _, err := holders[i%2].Sign(p); err != nil {
			r.enact(r.replacement(a), a, b)
			return
		}
		r.enact(p, holders[i%2])
	}
	t.Error("the founder alone has filled it")
}

func TestAProposalThatIsCutShortOrForeignIsExplained(t *testing.T) {
	r, a, _, _ := withQuorum(t)
	text := r.replacement(a).String()
	if _, err := ParseProposal(r.founder.ID, text[:100]+"\n "+text[100:]); err != nil {
		t.Error(err)
	}
	if _, err := ParseProposal(r.founder.ID, text[:len(text)-9]); err == nil || !strings.Contains(err.Error(), "copy all") {
		t.Error(err)
	}
	if _, err := ParseProposal(a.ID, text); err == nil || !strings.Contains(err.Error(), "another federation") {
		t.Error(err)
	}
}

func FuzzProposal(f *testing.F) {
	r, a, b, _ := withQuorum(f)
	f.Add(r.signedBy(r.replacement(a), b).String())
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := ParseProposal(r.founder.ID, text); err == nil {
			if charter, err := p.Passed(); err == nil && charter.FounderSite() != r.founder.ID && r.known.charter.YieldsTo(charter) {
				t.Error("one signature has replaced the founder")
			}
		}
	})
}
