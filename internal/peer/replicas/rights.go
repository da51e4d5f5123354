package replicas

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/files"
	"forage/internal/net/transfer"
	"forage/scheduling"
)

// Uploaded records that a user has shown that they have a file.
func (cu *Curator) Uploaded(user, cid string) { cu.uploads.add(reader{user: user, cid: cid}) }

// HasUploaded reports whether a user has lately uploaded a file.
func (cu *Curator) HasUploaded(user, cid string) bool {
	return cu.uploads.has(reader{user: user, cid: cid})
}

// MayRead reports whether this site's own records give one of its users a right to a file. They do for what the
// user has uploaded or pinned, their jobs' files, the site's data sets, and what is shared with them here. A share
// that was given at another site is known only to that site.
func (cu *Curator) MayRead(ctx context.Context, user, cid string) (bool, error) {
	if cu.HasUploaded(user, cid) || slices.ContainsFunc(cu.Sets(ctx), func(set Set) bool { return set.CID == cid }) {
		return true, nil
	}
	owns, err := cu.Store.Owns(ctx, user, cid)
	if owns || err != nil || user == "" { // to Sharers, no user means any user
		return owns, err
	}
	sharers, err := cu.Store.Sharers(ctx, siteID(cu.Self), user, cid)
	return len(sharers) > 0, err
}

// want says how to ask other sites for a file on behalf of a user. If this site knows that the user has a right,
// it asks in its own name. Otherwise it names the user, and each site with a copy looks for a share with them.
func (cu *Curator) want(ctx context.Context, user, cid string) (transfer.Want, error) {
	want := transfer.Want{CID: cid, Holders: cu.LeftAt(ctx, cid)}
	known, err := cu.MayRead(ctx, user, cid)
	if !known {
		want.User = user
	}
	return want, err
}

// LeftAt lists the lenders that keep a file as outputs of this site's tasks.
func (cu *Curator) LeftAt(ctx context.Context, cid string) (lenders []peer.ID) {
	const maxLenders = 8
	left, _ := cu.Store.LeftAt(ctx, cid) // after an error the DHT still finds them
	for _, outputs := range left {
		id, err := peer.Decode(string(outputs.Lender))
		if err == nil && len(lenders) < maxLenders && !slices.Contains(lenders, id) {
			lenders = append(lenders, id)
		}
	}
	return lenders
}

// refusal corrects "no other site has it" to a refusal, where this site has the file and the user has no right to
// it.
func (cu *Curator) refusal(want transfer.Want, err error) error {
	if want.User != "" && errors.Is(err, files.ErrMissing) && cu.Cache.Size(want.CID) > 0 {
		return files.ErrRefused
	}
	return err
}

// anyOf finds one of the owners who may read a file, and says how to ask for it on their behalf. It tries this
// site's records for all of them first, and only then asks other sites about shares. It fails if none of them may.
func (cu *Curator) anyOf(ctx context.Context, owners []string, cid string) (want transfer.Want, err error) {
	for _, owner := range owners {
		want, err = cu.want(ctx, owner, cid)
		if want.User == "" || err != nil {
			return want, err
		}
	}
	err = files.ErrMissing
	for _, owner := range owners {
		want.User = owner
		_, err = cu.Transfer.Survey(ctx, want)
		if err == nil {
			break
		}
	}
	return want, cu.refusal(want, err)
}

// Vouch returns nil if a lender may have a file for a job of this site. The lender must hold an attempt or a ticket of
// a job that names the file, and that job's owner must have a right to it. The right of some other user does not count.
// A lender that prefetches names no owner, and any such job then serves.
func (cu *Curator) Vouch(ctx context.Context, lender peer.ID, owner, cid string) error {
	owners, err := cu.Store.Borrowers(ctx, siteID(lender), cid)
	if err != nil {
		return err
	}
	if !slices.Contains(owners, owner) {
		ticketOwners, err := cu.Scheduler.TicketOwners(ctx, siteID(lender), cid)
		if err != nil {
			return err
		}
		owners = append(owners, ticketOwners...)
		slices.Sort(owners)
		owners = slices.Compact(owners)
	}
	if owner != "" {
		owners = slices.DeleteFunc(owners, func(other string) bool { return other != owner })
	}
	if _, err = cu.anyOf(ctx, owners, cid); err == nil {
		cu.recordSending(siteID(lender), owners, cid)
	}
	return err
}

func (cu *Curator) recordSending(site scheduling.SiteID, owners []string, cid string) {
	for _, owner := range owners {
		cu.Audit.SendingFile(site, owner, cid)
	}
}

// Allows reports whether the admin lets this site's users send files to a site.
func (cu *Curator) Allows(site scheduling.SiteID) bool {
	allowed := cu.Settings().Jobs.Sites
	isApproved := cu.Unapproved == nil || cu.Unapproved(site) == ""
	return site == siteID(cu.Self) || isApproved && (len(allowed) == 0 || cu.site(site).In(allowed))
}

// Admits reports whether another site may have this site's copy of a file.
//
// A site that asks in its own name, with no user, may have a copy that is here for its jobs, or one that is shared
// with anyone there. A site that names a user may have only what is shared with that user. The admin's jobs.sites
// bounds the shares that users give, but not those of data sets.
func (cu *Curator) Admits(ctx context.Context, id peer.ID, user, cid string) (bool, error) {
	site := siteID(id)
	if user == "" {
		has, err := cu.Store.HasTitle(ctx, site, cid)
		if has || err != nil {
			return has, err
		}
	}
	if slices.ContainsFunc(cu.Sets(ctx), func(set Set) bool { return set.CID == cid && set.sharedWith(cu.site(site), user) }) {
		return true, nil
	}
	if !cu.Allows(site) {
		return false, nil
	}
	owners, err := cu.Store.Sharers(ctx, site, user, cid)
	cu.recordSending(site, owners, cid)
	return len(owners) > 0, err
}

// Terms returns what this site tells another about a file: whether it is announced, how long it is still kept for
// that site, or else at which lenders it was left.
func (cu *Curator) Terms(ctx context.Context, site peer.ID, cid string) transfer.Terms {
	terms := transfer.Terms{Listed: cu.announcer.has(cid)}
	if !terms.Listed {
		cu.sets.await(ctx)
		terms.LeftAt = cu.LeftAt(ctx, cid)
		return terms
	}
	if since, _ := cu.Store.KeptSince(ctx, siteID(site), cid); !since.IsZero() {
		terms.KeptFor = max(time.Until(since.Add(cu.Settings().Data.KeepLeftFor.Duration)), 0)
	}
	return terms
}

// Release stops keeping outputs that were left here for a home, and evicts them unless something else needs them.
// A site can release only its own.
func (cu *Curator) Release(ctx context.Context, home peer.ID, cid string) error {
	since, err := cu.Store.KeptSince(ctx, siteID(home), cid)
	if err != nil || since.IsZero() {
		return err
	}
	if err := cu.Store.Release(siteID(home), cid); err != nil {
		return err
	}
	cu.Cache.Drop(cid)
	return nil
}
