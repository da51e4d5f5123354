// Package roster keeps what a site's admin knows and thinks of the other members: when each was first heard of, and whether this
// site's jobs and files may go there. It also announces each new member, key and founder (announce.go).
//
// Being a member lets a site ask for cores, which the admin's rules then judge. Receiving this site's jobs takes approval too.
package roster

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"forage/identity"
	"forage/internal/peer/audit"
	"forage/internal/peer/settings"
	"forage/internal/peer/store"
	"forage/scheduling"
)

// Federation knows the members.
type Federation interface {
	Lineages() []identity.Lineage
	// LineageOf returns nil for a site that is unknown.
	LineageOf(scheduling.SiteID) identity.Lineage
	Charter() *identity.Charter
	Name(scheduling.SiteID) string
}

// Options connect a Roster to the rest of the peer.
type Options struct {
	Self       scheduling.SiteID
	Federation Federation
	Settings   *settings.Live
	Store      *store.Store
	Audit      *audit.Log
	Log        *slog.Logger
	// Reapproved is called when Unapproved may have a new answer for a site, and Announced when a bulletin has been stored.
	Reapproved func(scheduling.SiteID)
	Announced  func()
}

// Roster is safe for concurrent use.
type Roster struct {
	Options
	// mu orders the writers. They replace entries and never change it, so that the engine's loop can read without waiting.
	mu      sync.Mutex
	entries atomic.Pointer[map[scheduling.SiteID]store.Acquaintance]
}

// Open reads the roster. At a site's first start, the members that it already knows are no news.
func Open(ctx context.Context, o Options) (*Roster, error) {
	r := &Roster{Options: o}
	entries, err := o.Store.Roster(ctx)
	if err != nil {
		return nil, err
	}
	r.entries.Store(&entries)
	if len(entries) == 0 {
		changed, _ := r.differences()
		err = r.save(changed, nil)
	}
	return r, err
}

func (r *Roster) entry(site scheduling.SiteID) store.Acquaintance { return (*r.entries.Load())[site] }

// save stores some entries, and perhaps a bulletin with them. The caller must hold mu, unless it is Open.
func (r *Roster) save(changed map[scheduling.SiteID]store.Acquaintance, bulletin *store.Bulletin) error {
	if err := r.Store.UpdateRoster(changed, bulletin); err != nil {
		return err
	}
	entries := maps.Clone(*r.entries.Load())
	maps.Copy(entries, changed)
	r.entries.Store(&entries)
	return nil
}

func siteID(m identity.Member) scheduling.SiteID { return scheduling.SiteID(m.Site().String()) }

// HeardAt returns when this site first heard of another. It is the zero time until that is stored.
func (r *Roster) HeardAt(site scheduling.SiteID) time.Time { return r.entry(site).HeardAt }

// SetApproval stores the admin's word on a member, which takes the place of all that the config says.
func (r *Roster) SetApproval(site scheduling.SiteID, approved bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.announce(); err != nil { // the member may be so new that it has no entry
		return err
	}
	entry := r.entry(site)
	entry.Approval = &approved
	err := r.save(map[scheduling.SiteID]store.Acquaintance{site: entry}, nil)
	r.Reapproved(site)
	return err
}

// Unapproved says why this site's jobs and files may not go to another, or returns "".
func (r *Roster) Unapproved(site scheduling.SiteID) string {
	approval := r.entry(site).Approval
	switch {
	case site == r.Self, approval != nil && *approval, approval == nil && !r.Settings.Current().Jobs.ApproveMembers:
		return ""
	case approval != nil:
		return fmt.Sprintf("this site's admin has withdrawn its approval; `forage members approve %s` gives it again",
			r.Federation.Name(site))
	}
	l := r.Federation.LineageOf(site)
	switch {
	case l == nil:
		return "it is not known as a member"
	case r.Federation.Charter().HasLed(l.Member().Site()) || !l.IsAdopted() && r.trusts(l.Inviter()):
		return ""
	}
	return fmt.Sprintf("%s, and this site's admin has yet to run `forage members approve %s`", r.describeInviter(l),
		r.Federation.Name(site))
}

func (r *Roster) trusts(inviter identity.Member) bool {
	id := siteID(inviter)
	return id == r.Self || r.Federation.Charter().HasLed(inviter.Site()) ||
		identity.Site{ID: string(id), Name: r.Federation.Name(id)}.In(r.Settings.Current().Jobs.TrustedInviters)
}

// InviterOf names the site that has invited a member. It returns "" for the first founder, and for a site that was adopted.
func (r *Roster) InviterOf(l identity.Lineage) string {
	// A founder certifies its own next keys.
	for len(l) > 1 && l.Inviter().Site() == l.Member().Site() {
		l = l[:len(l)-1]
	}
	if len(l) == 1 || l.IsAdopted() || l.Member().Site() == l[0].ID {
		return ""
	}
	if id := siteID(l.Inviter()); r.Federation.LineageOf(id) != nil {
		return r.Federation.Name(id)
	}
	return l.Inviter().Name
}

func (r *Roster) describeInviter(l identity.Lineage) string {
	if inviter := r.InviterOf(l); inviter != "" {
		return inviter + " invited it"
	} else if l.IsAdopted() {
		return "a former member invited it"
	}
	return "it founded the federation"
}
