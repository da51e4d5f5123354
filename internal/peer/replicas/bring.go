package replicas

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/files"
	"forage/internal/net/transfer"
	"forage/internal/peer/store"
	"forage/job"
)

// Bring fetches a file for a user of this site. If the cache has the file already, it only makes sure that the
// user may read it. The result says whether the file came from another site. In that case its stream also goes to
// the writer that copyTo returns, unless copyTo is nil.
func (cu *Curator) Bring(ctx context.Context, user, cid string, copyTo func(size int64) io.Writer) (moved bool, err error) {
	want, err := cu.want(ctx, user, cid)
	if err != nil {
		return false, err
	}
	want.Copy = copyTo
	fetched, err := cu.Transfer.Fetch(ctx, want)
	if err != nil {
		return false, cu.refusal(want, err)
	}
	if fetched.Listed {
		cu.List(cid)
	}
	return fetched.Moved, nil
}

// Input fetches an input for a job of a home, which may be this site. The owner is empty for a prefetch. If the
// cache has the file already, it still makes sure that the job has a right to it.
func (cu *Curator) Input(ctx context.Context, home peer.ID, owner, cid string) (err error) {
	who := reader{home, owner, cid}
	if cu.cleared.has(who) && cu.Cache.Has(cid) {
		return nil
	}
	want, owners := transfer.Want{CID: cid, Home: home, User: owner}, []string{owner}
	if home == cu.Self {
		if owner == "" {
			owners, err = cu.Store.Awaiting(ctx, cid)
		}
		if err == nil {
			want, err = cu.anyOf(ctx, owners, cid)
		}
		if err != nil {
			return err
		}
	}
	cu.sets.await(ctx)
	fetched, err := cu.Transfer.Fetch(ctx, want)
	if err != nil {
		return err
	}
	if fetched.Moved {
		cu.Cache.Unprotect(cid) // from here on, the ticket or the loan that names it keeps it
	}
	if fetched.Listed {
		cu.List(cid)
	}
	if home == cu.Self {
		return nil
	}
	cu.cleared.add(who)
	// With a title, the home can send its other lenders to this copy.
	if cu.announcer.has(cid) {
		if err := cu.Store.AddTitle(siteID(home), cid); err != nil {
			cu.Log.Debug("a copy will not serve as a replica", "cid", cid, "error", err)
		}
	}
	return nil
}

// Collect brings a result or a checkpoint from the lender that made it.
func (cu *Curator) Collect(ctx context.Context, lender peer.ID, cid string) error {
	_, err := cu.Transfer.Fetch(ctx, transfer.Want{CID: cid, Holders: []peer.ID{lender}, OnlyHolders: true, Result: true})
	if errors.Is(err, files.ErrRefused) {
		return errors.Join(err, files.ErrMissing) // a result that its lender refuses will never come
	}
	return err
}

// Survey returns the other sites from which a user of this site could get a file.
func (cu *Curator) Survey(ctx context.Context, user, cid string) ([]transfer.Replica, error) {
	want, err := cu.want(ctx, user, cid)
	if err != nil {
		return nil, err
	}
	found, err := cu.Transfer.Survey(ctx, want)
	return found, cu.refusal(want, err)
}

// Locate returns the other sites from which this site's jobs could get a file.
func (cu *Curator) Locate(ctx context.Context, cid string) []transfer.Replica {
	want := transfer.Want{CID: cid, Holders: cu.LeftAt(ctx, cid)}
	owners, err := cu.Store.Awaiting(ctx, cid)
	if len(owners) > 0 { // a job that is only previewed is not in the store, and has none
		want, err = cu.anyOf(ctx, owners, cid)
	}
	if err != nil {
		return nil
	}
	found, _ := cu.Transfer.Survey(ctx, want)
	return found
}

// Pin keeps a file that is here, and announces it.
func (cu *Curator) Pin(owner, name, cid string) error {
	cached, err := cu.Cache.Open(cid)
	if err != nil {
		return err
	}
	defer cached.Close()
	if err := cu.Cache.Sync(cid); err != nil {
		return err
	}
	pin := store.Pin{File: job.File{CID: cid, Size: cached.Size}, Owner: owner, Name: name, MadeAt: time.Now()}
	if err := cu.Store.AddPin(pin); err != nil {
		return err
	}
	cu.Cache.Unprotect(cid)
	cu.List(cid)
	return nil
}

// Abandon gives up an owner's outputs that were left at lenders. It returns the lenders that could not be told,
// which keep the outputs until their keep_left_for runs out.
func (cu *Curator) Abandon(ctx context.Context, owner, cid string) (untold []peer.ID, err error) {
	before := cu.LeftAt(ctx, cid)
	if err := cu.Store.ForgetLeft(owner, cid); err != nil {
		return nil, err
	}
	after := cu.LeftAt(ctx, cid)
	for _, lender := range before {
		if !slices.Contains(after, lender) && cu.Transfer.Release(ctx, lender, cid) != nil {
			untold = append(untold, lender)
		}
	}
	return untold, nil
}
