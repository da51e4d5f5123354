package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"forage/api"
	"forage/identity"
	"forage/internal/net/mesh"
	"forage/internal/peer/audit"
	"forage/internal/peer/engine"
	"forage/internal/site/sitedir"
	"forage/internal/version"
	"forage/scheduling"
)

// firstRelease stands for the version of a site that sends none.
const firstRelease = "first release"

// Keys knows the members' chains and the charter, and replaces this site's key.
type Keys interface {
	Lineages() []identity.Lineage
	Former() []identity.Lineage
	Charter() *identity.Charter
	Amend(context.Context, *mesh.Motion) (mesh.Verdict, error)
	ReplaceKey(ctx context.Context, dir sitedir.Dir, forWorkers bool) (identity.Member, error)
}

// Roster knows what this site makes of each member.
type Roster interface {
	// Unapproved says why this site's jobs may not go to another, or returns "".
	Unapproved(scheduling.SiteID) string
	SetApproval(site scheduling.SiteID, approved bool) error
	InviterOf(identity.Lineage) string
	HeardAt(scheduling.SiteID) time.Time
}

// Members shows who is in the federation and why, approves newcomers, and replaces keys and founders.
type Members struct {
	*thisSite
	engine *engine.Engine
	keys   Keys
	roster Roster
}

// List gives the members by name, and with former also the sites that no longer are.
func (m *Members) List(ctx context.Context, c Caller, former bool) ([]api.Membership, error) {
	if err := c.Require(User); err != nil {
		return nil, err
	}
	heard, err := m.engine.Members(ctx, "", c.user)
	versions := map[scheduling.SiteID]string{}
	for _, member := range heard {
		versions[member.Site] = cmp.Or(member.Version, firstRelease)
	}
	versions[m.id] = version.String()
	var all []api.Membership
	for _, l := range m.keys.Lineages() {
		described := m.describe(l)
		described.Version = versions[scheduling.SiteID(described.ID)]
		if described.Self && m.notMember() != "" {
			described.Role = "former"
		}
		all = append(all, described)
	}
	for _, l := range m.keys.Former() {
		if described := m.describe(l); former {
			described.Role, described.Approved, described.NotApproved = "former", false, "it is no longer a member"
			all = append(all, described)
		}
	}
	return all, err
}

func (m *Members) describe(l identity.Lineage) api.Membership {
	member, charter := l.Member(), m.keys.Charter()
	id := scheduling.SiteID(member.Site().String())
	described := api.Membership{
		Name: m.federation.Name(id), ID: string(id), Key: member.ID.String(), Self: id == m.id, Role: "member",
		InQuorum: charter.InQuorum(l), InvitedBy: m.roster.InviterOf(l), JoinedAt: cmp.Or(l.Joined(), m.roster.HeardAt(id), time.Now()),
		NotApproved: m.roster.Unapproved(id),
	}
	described.Approved = described.NotApproved == ""
	if member.Site() == charter.FounderSite() {
		described.Role = "founder"
	} else if member.Admin {
		described.Role = "inviter"
	}
	return described
}

// SetApproval says whether this site's jobs and files may go to a member.
func (m *Members) SetApproval(ctx context.Context, c Caller, site string, approved bool) (api.Membership, error) {
	if err := c.Require(Admin); err != nil {
		return api.Membership{}, err
	}
	id, err := m.findMember(site)
	if err != nil {
		return api.Membership{}, err
	} else if id == m.id {
		return api.Membership{}, Refuse(api.CodeBadRequest, "%s is this site, which needs no approval; name another", m.name)
	}
	if err := m.roster.SetApproval(id, approved); err != nil {
		return api.Membership{}, err
	}
	line := audit.Line{Event: audit.Unapproved, Site: m.federation.Name(id), SiteID: string(id), By: c.user}
	if approved {
		line.Event = audit.Approved
	}
	m.audit.Record(line)
	// The engine answers in order, so it has heard of the change by the time that this returns.
	all, err := m.List(ctx, c, true)
	if err != nil {
		return api.Membership{}, err
	}
	return all[slices.IndexFunc(all, func(member api.Membership) bool { return member.ID == string(id) })], nil
}

// RotateKey gives the site a new key.
func (m *Members) RotateKey(ctx context.Context, c Caller, forWorkers bool) (api.NewKey, error) {
	if err := c.Require(Admin); err != nil {
		return api.NewKey{}, err
	}
	warnings, err := m.warnOfFirstRelease(ctx, c, "they take the new key for a new site of the same name: "+
		"their tasks with this site start again, and their balances with it start from nothing")
	if err != nil {
		return api.NewKey{}, err
	}
	member, err := m.keys.ReplaceKey(context.WithoutCancel(ctx), m.settings.Dir, forWorkers)
	if err != nil {
		return api.NewKey{}, Refuse(api.CodeNotAmended, "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return api.NewKey{Member: describeMembers(member)[0], Key: member.ID.String(), Warnings: warnings}, nil
}

// warnOfFirstRelease says what a change means for the members that run the first release, since those cannot say so themselves.
func (m *Members) warnOfFirstRelease(ctx context.Context, c Caller, consequence string) ([]string, error) {
	all, err := m.List(ctx, c, false)
	var names []string
	for _, member := range all {
		if member.Version == firstRelease {
			names = append(names, member.Name)
		}
	}
	if len(names) == 0 {
		return []string{}, err
	}
	return []string{"these members run the first release: " + strings.Join(names, ", ") + ". Until they upgrade, " + consequence},
		err
}

// Charter says who the founder is, and which quorum can replace it.
func (m *Members) Charter(c Caller) (api.Charter, error) {
	if err := c.Require(User); err != nil {
		return api.Charter{}, err
	}
	charter := m.keys.Charter()
	founder := charter.FounderSite().String()
	described := api.Charter{
		Founder: api.Member{Name: m.federation.Name(scheduling.SiteID(founder)), ID: founder},
		Quorum:  []api.Member{},
	}
	_, described.Needed = charter.Quorum()
	for _, l := range slices.Concat(m.keys.Lineages(), m.keys.Former()) {
		if member := m.describe(l); member.InQuorum {
			described.Quorum = append(described.Quorum, api.Member{Name: member.Name, ID: member.ID})
		}
	}
	return described, nil
}

// Amend says what a change of the charter would do, and signs it if the motion asks for that.
func (m *Members) Amend(ctx context.Context, c Caller, motion *api.Motion) (api.Amendment, error) {
	if err := cmp.Or(c.Require(Admin), checkMotion(motion)); err != nil {
		return api.Amendment{}, err
	}
	warnings, err := m.warnOfFirstRelease(ctx, c, "they go on working, but know of no other founder than the first, "+
		"and obey that one's key even if it is stolen")
	if err != nil {
		return api.Amendment{}, err
	}
	before := m.keys.Charter()
	verdict, err := m.keys.Amend(context.WithoutCancel(ctx), (*mesh.Motion)(motion))
	if err != nil {
		return api.Amendment{}, Refuse(api.CodeNotAmended, "%v", err)
	}
	return api.Amendment{
		Charter: api.Charter{
			Founder: describeMembers(verdict.Founder)[0], Quorum: describeMembers(verdict.Quorum...),
			Needed: verdict.Needed,
		},
		Members: describeMembers(verdict.Members...), Removed: describeMembers(verdict.Removed...),
		Restored: describeMembers(verdict.Restored...),
		Missing:  verdict.Missing, Proposal: verdict.Proposal, InForce: verdict.InForce, Told: verdict.Told,
		Warnings: append(warnings, m.warnOfInvitees(before, &verdict)...),
	}, nil
}

// warnOfInvitees names the sites that get every member's jobs by the word of a founder that comes or goes. A signer must not
// overlook a thief's accomplice among them.
func (m *Members) warnOfInvitees(charter *identity.Charter, verdict *mesh.Verdict) (warnings []string) {
	var inviters []identity.Member
	if verdict.Founder.Site() != charter.FounderSite() {
		inviters = append(inviters, verdict.Founder)
	}
	for _, removed := range verdict.Removed {
		if charter.HasLed(removed.Site()) {
			inviters = append(inviters, removed)
		}
	}
	for _, inviter := range inviters {
		var invitees []string
		for _, l := range m.keys.Lineages() {
			isIt := func(member identity.Member) bool { return member.Site() == l.Member().Site() }
			if l.Inviter().Site() == inviter.Site() && slices.ContainsFunc(verdict.Members, isIt) {
				invitees = append(invitees, l.Member().Name)
			}
		}
		if len(invitees) > 0 {
			warnings = append(warnings, fmt.Sprintf("%s has invited %s, to which every member then sends jobs without an approval; "+
				"check each in `forage members`", inviter.Name, strings.Join(invitees, ", ")))
		}
	}
	return warnings
}

func checkMotion(m *api.Motion) error {
	const mostNames = 2000
	kinds := slices.DeleteFunc([]bool{m.HandOverTo != "", len(m.Quorum) > 0, m.Replace != "", m.Proposal != ""},
		func(set bool) bool { return !set })
	switch {
	case len(kinds) != 1:
		return Refuse(api.CodeBadRequest, "give one of hand_over_to, quorum, replace and proposal")
	case (m.Replace == "") != (m.With == ""), m.Replace == "" && (len(m.Remove)+len(m.Restore) > 0 || m.RestoreAll):
		return Refuse(api.CodeBadRequest, "replace needs with, and only replace takes with, remove and restore")
	case len(m.Quorum)+len(m.Remove)+len(m.Restore) > mostNames:
		return Refuse(api.CodeBadRequest, "a motion may name %d sites; name fewer", mostNames)
	}
	return nil
}
