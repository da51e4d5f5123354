package data

import (
	"errors"
	"log/slog"
	"slices"

	"forage/internal/files"
	"forage/internal/peer/engine"
	"forage/internal/peer/network"
	"forage/internal/peer/replicas"
	"forage/scheduling"
)

// results brings the outputs, logs and checkpoints of this site's tasks home from their lenders.
type results struct {
	work    *background
	engine  *engine.Engine
	curator *replicas.Curator
	cache   *files.Cache
	self    scheduling.SiteID
	log     *slog.Logger
}

// Collect implements engine.Files.
func (r *results) Collect(c scheduling.Collection) {
	r.work.Go(func() {
		err := r.fetchAll(c)
		if err != nil {
			r.log.Debug("cannot collect a result", "attempt", c.Attempt, "error", err)
		}
		lost := errors.Is(err, files.ErrMissing) || errors.Is(err, files.ErrCorrupt)
		r.engine.Post(engine.Collected{Attempt: c.Attempt, Err: err, Lost: lost})
	})
}

// Save implements engine.Files.
func (r *results) Save(saving scheduling.Saving) {
	r.work.Go(func() {
		err := r.fetch(saving.Lender, saving.Checkpoint.CID)
		if err != nil {
			r.log.Debug("cannot collect a checkpoint", "attempt", saving.Attempt, "error", err)
		}
		r.engine.Post(engine.Saved{Saving: saving, Arrived: err == nil})
	})
}

func (r *results) fetchAll(c scheduling.Collection) error {
	cids := slices.Clip(c.Files)
	// A result gives its owner the right to read the outputs. If this site has a file with the CID of outputs that were
	// left at the lender, then the lender must show that it really has that file too. No content moves for that.
	if c.Left != "" && r.cache.Has(c.Left) {
		cids = append(cids, c.Left)
	}
	for _, cid := range cids {
		if err := r.fetch(c.Lender, cid); err != nil {
			return err
		}
	}
	// Nothing keeps the first files in the cache until the result is stored, and the last one may have taken hours.
	if slices.ContainsFunc(c.Files, func(cid string) bool { return !r.cache.Has(cid) }) {
		return errors.New("a file was evicted while the others came")
	}
	return nil
}

func (r *results) fetch(lender scheduling.SiteID, cid string) error {
	switch {
	case lender != r.self:
		return r.curator.Collect(r.work.ctx, network.PeerID(lender), cid)
	case r.cache.Has(cid):
		return nil
	default:
		return files.ErrMissing
	}
}
