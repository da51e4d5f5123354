package replicas

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/files"
	"forage/internal/net/transfer"
	"forage/scheduling"
)

// Uploaded records that a user has shown that they have a file.
func (k *Keeper) Uploaded(user, cid string) { k.uploads.add(reader{user: user, cid: cid}) }

// HasUploaded reports whether Uploaded was lately called.
func (k *Keeper) HasUploaded(user, cid string) bool {
	return k.uploads.has(reader{user: user, cid: cid})
}

// MayRead reports whether this site's own records give one of its users a right to a file.
func (k *Keeper) MayRead(ctx context.Context, user, cid string) (bool, error) {
	if k.HasUploaded(user, cid) || slices.ContainsFunc(k.Sets(ctx), func(set Set) bool { return set.CID == cid }) {
		return true, nil
	}
	owns, err := k.Store.Owns(ctx, user, cid)
	if owns || err != nil || user == "" { // to HasShare, no user means any user
		return owns, err
	}
	return k.Store.HasShare(ctx, siteID(k.Self), user, cid)
}

// want asks in the site's own right if it knows of the user's, and else leaves that to the replicas.
func (k *Keeper) want(ctx context.Context, user, cid string) (transfer.Want, error) {
	want := transfer.Want{CID: cid, Holders: k.leftAt(ctx, cid)}
	known, err := k.MayRead(ctx, user, cid)
	if !known {
		want.User = user
	}
	return want, err
}

func (k *Keeper) leftAt(ctx context.Context, cid string) (lenders []peer.ID) {
	const most = 8
	left, _ := k.Store.LeftAt(ctx, cid) // the DHT has them too
	for _, outputs := range left {
		if id, err := peer.Decode(string(outputs.Lender)); err == nil && len(lenders) < most && !slices.Contains(lenders, id) {
			lenders = append(lenders, id)
		}
	}
	return lenders
}

// refusal turns "no other site has it" into a refusal, where this site has it and the user no right.
func (k *Keeper) refusal(want transfer.Want, err error) error {
	if want.User != "" && errors.Is(err, files.ErrMissing) && k.Cache.Size(want.CID) > 0 {
		return files.ErrRefused
	}
	return err
}

// anyOf returns what to ask for in the right of the first owner who has one.
func (k *Keeper) anyOf(ctx context.Context, owners []string, cid string) (want transfer.Want, err error) {
	for _, owner := range owners {
		if want, err = k.want(ctx, owner, cid); want.User == "" || err != nil {
			return want, err
		}
	}
	err = files.ErrMissing
	for _, want.User = range owners {
		if _, err = k.Transfer.Survey(ctx, want); err == nil {
			break
		}
	}
	return want, k.refusal(want, err)
}

// Vouch returns nil if a lender may have a file for a job of this site. The lender must hold an attempt or a ticket of
// a job that names the file, and that job's owner must have a right to it. The right of some other user does not count.
// A lender that prefetches names no owner, and any such job then serves.
func (k *Keeper) Vouch(ctx context.Context, lender peer.ID, owner, cid string) error {
	owners, err := k.Store.Borrowers(ctx, siteID(lender), cid)
	if err != nil {
		return err
	}
	if !slices.Contains(owners, owner) {
		ticketOwners, err := k.Scheduler.TicketOwners(ctx, siteID(lender), cid)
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
	_, err = k.anyOf(ctx, owners, cid)
	return err
}

// Allows reports whether the admin lets this site's users send files to a site.
func (k *Keeper) Allows(site scheduling.SiteID) bool {
	allowed := k.Settings().Jobs.Sites
	return len(allowed) == 0 || site == siteID(k.Self) || k.site(site).In(allowed)
}

// Admits implements transfer.Rules.
func (k *Keeper) Admits(ctx context.Context, id peer.ID, user, cid string) (bool, error) {
	site := siteID(id)
	if user == "" {
		if has, err := k.Store.HasTitle(ctx, site, cid); has || err != nil {
			return has, err
		}
	}
	if slices.ContainsFunc(k.Sets(ctx), func(set Set) bool { return set.CID == cid && set.sharedWith(k.site(site), user) }) {
		return true, nil
	}
	if !k.Allows(site) {
		return false, nil
	}
	return k.Store.HasShare(ctx, site, user, cid)
}

// Terms implements transfer.Rules.
func (k *Keeper) Terms(ctx context.Context, site peer.ID, cid string) transfer.Terms {
	terms := transfer.Terms{Listed: k.announcer.has(cid)}
	if !terms.Listed {
		k.sets.await(ctx)
		terms.LeftAt = k.leftAt(ctx, cid)
	} else if since, _ := k.Store.KeptSince(ctx, siteID(site), cid); !since.IsZero() {
		terms.KeptFor = max(time.Until(since.Add(k.Settings().Data.KeepLeftFor.Duration)), 0)
	}
	return terms
}

// Release implements transfer.Rules.
func (k *Keeper) Release(ctx context.Context, home peer.ID, cid string) error {
	since, err := k.Store.KeptSince(ctx, siteID(home), cid)
	if err == nil && !since.IsZero() {
		if err = k.Store.Release(siteID(home), cid); err == nil {
			k.Cache.Drop(cid)
		}
	}
	return err
}

// recent is a set whose members expire.
type recent struct {
	lasts time.Duration

	mu      sync.Mutex
	members map[reader]time.Time
	pruneAt int
}

// reader is a user of a site, with a file.
type reader struct {
	site      peer.ID
	user, cid string
}

func (r *recent) add(member reader) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.members) >= r.pruneAt {
		current := map[reader]time.Time{}
		for old, added := range r.members {
			if time.Since(added) < r.lasts {
				current[old] = added
			}
		}
		r.members, r.pruneAt = current, 2*len(current)+1000
	}
	r.members[member] = time.Now()
}

func (r *recent) has(member reader) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.members[member]) < r.lasts
}
