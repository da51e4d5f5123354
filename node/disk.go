package node

import (
	"errors"
	"fmt"
	"time"

	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/peer/store"
	"forage/scheduling"
)

// checkRoom refuses new work well before the disk is full, so that the work in hand can finish.
func (n *node) checkRoom() error {
	if err := files.CheckRoom(n.dir.Private(), files.Reserve); errors.Is(err, files.ErrFull) {
		return err
	}
	return nil
}

// commit stores changes. The scheduler is already ahead of the store, so on a full disk the loop
// stands still until they fit; tasks run on, and their workers keep the results.
func (n *node) commit(changes *scheduling.Changes) error {
	err := n.store.Commit(changes, time.Now())
	if store.IsTemporary(err) {
		n.log.Warn("waiting until the store can be written", "error", n.store.Explain(err))
		n.loop.stalled.Store(new(fmt.Errorf("%w, or failing (%w)", files.ErrFull, err)))
		for store.IsTemporary(err) && clock.Sleep(n.ctx, time.Second) {
			err = n.store.Commit(changes, time.Now())
		}
		n.loop.stalled.Store(nil)
	}
	if err == nil {
		n.watchers.Stored(changes)
	}
	return n.store.Explain(err)
}

// tidy removes jobs that ended longer ago than the site keeps them, and then the files that no job
// refers to. Those stay a while, since the next task often wants them and an upload precedes its job.
func (n *node) tidy() {
	for clock.Sleep(n.ctx, min(10*time.Minute, n.settings().Jobs.KeepFor.Duration/2, n.settings().Data.KeepLeftFor.Duration/2)) {
		keep := n.settings().Jobs.KeepFor.Duration
		unfetched, err := n.store.RemoveEnded(n.ctx, time.Now().Add(-keep))
		for _, id := range unfetched {
			n.log.Info("removed a job whose outputs were never fetched", "job", id)
		}
		if err = errors.Join(err, n.data.keeper.Tidy(n.ctx)); err != nil && n.ctx.Err() == nil {
			n.log.Warn("cannot remove old jobs and files", "error", err)
		}
	}
}
