package mesh

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/identity"
)

// Order asks for the end of a site's membership. Sites are given by name or ID.
type Order struct {
	// Site is empty for this site to leave.
	Site string
	// At most one of these says which of the site's invitees stay.
	Keep              []string
	KeepAll, KeepNone bool
}

// Outcome is what came of an Order.
type Outcome struct {
	Site identity.Member
	// Undecided, if not empty, are invitees that the order said nothing about. Nothing has changed.
	Undecided []identity.Member
	// Removed are the other sites that went with it.
	Kept, Removed []identity.Member
	// Told counts the members that have confirmed the revocation.
	Told int
}

// Revoke signs and stores a revocation, and waits briefly for the connected members to take it.
func (m *Mesh) Revoke(ctx context.Context, order Order) (outcome Outcome, err error) {
	if err := m.Membership(); err != nil {
		return outcome, err
	}
	// Nobody may join between the choice of who stays and its taking effect.
	m.joinMu.Lock()
	defer m.joinMu.Unlock()
	target := m.lineage
	if order.Site != "" {
		if target, err = m.named(order.Site); err != nil {
			return outcome, err
		}
	}
	outcome.Site = m.displayed(target)[0]
	invitees := m.inviteesOf(outcome.Site.Site())
	keep, err := m.toKeep(order, invitees)
	if err != nil {
		return outcome, err
	}
	revocations, err := m.signRevocations(target, keep)
	if err != nil {
		return outcome, err
	}
	if len(invitees) > 0 && len(keep) == 0 && !order.KeepNone {
		outcome.Undecided = m.displayed(invitees...)
		return outcome, nil
	}
	after, news := m.revocations.Load().With(revocations)
	if len(news) == 0 {
		return outcome, fmt.Errorf("this site has issued as many revocations as one may; revoke %s at another", outcome.Site.Name)
	}
	outcome.Kept = m.displayed(keep...)
	outcome.Removed = m.displayed(slices.DeleteFunc(m.Lineages(), func(l identity.Lineage) bool {
		return after.Check(l) == nil || l.Member().ID == outcome.Site.ID
	})...)
	if err := m.issueRevocations(revocations...); err != nil {
		return outcome, err
	}
	outcome.Told = m.spread(ctx, "")
	return outcome, nil
}

// issueRevocations stores this site's own revocations, and then puts them into force.
func (m *Mesh) issueRevocations(revocations ...identity.Revocation) error {
	if _, news := m.revocations.Load().With(revocations); len(news) == 0 {
		return errors.New("this site has issued as many revocations as one may")
	}
	for _, revocation := range revocations {
		if err := m.book.SaveRevocation(revocation); err != nil {
			return fmt.Errorf("cannot store the revocation: %w", err)
		}
	}
	m.enforce(revocations)
	return nil
}

// inviteesOf lists the members that any of a site's keys has invited.
func (m *Mesh) inviteesOf(site peer.ID) []identity.Lineage {
	founder := m.Charter().FounderSite()
	return slices.DeleteFunc(m.Lineages(), func(l identity.Lineage) bool {
		return l.Inviter().Site() != site || l.Member().Site() == site || l.Member().Site() == founder
	})
}

// signRevocations revokes a site's present key. An earlier key is revoked once more if that must now keep fewer of its invitees.
// A site that stays keeps the certificates of all its keys, since its own invitees' chains pass through those.
func (m *Mesh) signRevocations(target identity.Lineage, keep []identity.Lineage) (all []identity.Revocation, err error) {
	site, members := target.Member().Site(), m.Lineages()
	stays := map[peer.ID]bool{site: true, m.Charter().FounderSite(): true}
	for _, invitee := range keep {
		if invitee.Inviter().Site() != site {
			return nil,
				fmt.Errorf("%s did not invite %s; give --keep only sites that it invited", target.Member().Name, invitee.Member().Name)
		}
		stays[invitee.Member().Site()] = true
	}
	var keys []identity.Lineage
	for _, l := range members {
		for i := range len(l) - 1 {
			isListed := func(other identity.Lineage) bool { return other.Member().ID == l[i].ID }
			if target.Replaces(l[i].ID) && !stays[l[i+1].Site()] && !slices.ContainsFunc(keys, isListed) {
				keys = append(keys, l[:i+1])
			}
		}
	}
	// The present key comes last, so that a site which leaves upholds what it has just signed.
	known := m.revocations.Load()
	for _, key := range append(keys, target) {
		kept := slices.DeleteFunc(certificatesBy(key.Member().ID, members), func(l identity.Lineage) bool {
			return !stays[l.Member().Site()]
		})
		revocation, err := m.self.Revoke(key, kept, known)
		if err != nil {
			return nil, err
		}
		all = append(all, revocation)
		known, _ = known.With(all)
	}
	return all, nil
}

func (m *Mesh) toKeep(order Order, invitees []identity.Lineage) (keep []identity.Lineage, err error) {
	if order.KeepAll {
		return invitees, nil
	}
	return m.allNamed(order.Keep, m.named)
}

// named finds the one member that an admin means by a name or an ID.
func (m *Mesh) named(text string) (identity.Lineage, error) {
	var namesakes []string
	for _, l := range m.Lineages() {
		member := l.Member()
		name := m.Name(member.ID)
		if text == name || text == member.Site().String() || text == member.ID.String() {
			return l, nil
		}
		if text == member.Name {
			namesakes = append(namesakes, name)
		}
	}
	if len(namesakes) > 0 {
		return nil, fmt.Errorf("several sites have the name %s; give %s", text, strings.Join(namesakes, " or "))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, s := range m.sites {
		if s.revoked != nil && (text == s.member.Name || text == id.String()) {
			return nil, fmt.Errorf("%w; `forage sites` lists those that are still members", s.revoked)
		}
	}
	return nil, fmt.Errorf("no member has the name or ID %q; `forage sites` lists them", text)
}

// displayed returns members with their names as Name gives them.
func (m *Mesh) displayed(lineages ...identity.Lineage) []identity.Member {
	members := make([]identity.Member, len(lineages))
	for i, l := range lineages {
		members[i] = l.Member()
		members[i].Name = m.Name(members[i].ID)
	}
	return members
}

// Membership returns nil while this site is a member, and else why it is not and what to do.
func (m *Mesh) Membership() error { return membership(m.revocations.Load(), m.lineage) }

// MembershipIn is Membership for a site whose peer need not be running.
func MembershipIn(book Book, self *identity.Credentials) error {
	lineage, revocations, err := loadRevocations(book, self)
	if err != nil {
		return err
	}
	return membership(revocations, lineage)
}

func membership(revocations *identity.Revocations, self identity.Lineage) error {
	if err := revocations.Check(self); err != nil && successorOf(self, revocations) != nil {
		return errors.New("this site's key has been replaced, so it works alone; if its admin began that, `forage rotate-key` " +
			"finishes it; if it was restored from a backup, use one from after the change; otherwise the key was stolen")
	} else if err != nil {
		return fmt.Errorf("%w, so it works alone; "+
			"to be a member again, its admin needs a new invitation and `forage join` in a new directory", err)
	}
	return nil
}

// Excluded reports whether this site may no longer work with a key: that is revoked or replaced, or this site is revoked.
func (m *Mesh) Excluded(id peer.ID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sites[id]
	return id != m.self.ID && (m.out || s != nil && s.revoked != nil)
}

// AllExcluded lists the known sites for whose present keys Excluded holds.
func (m *Mesh) AllExcluded() (ids []peer.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id := range m.keys {
		if s := m.present(id); s != nil && (m.out || s.revoked != nil) {
			ids = append(ids, id)
		}
	}
	return ids
}
