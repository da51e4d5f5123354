package replicas

import (
	"context"
	"time"

	"forage/internal/peer/store"
)

// RetryWithin is how long the inputs of a job that did not succeed are kept, so that `forage retry` finds them.
const RetryWithin = 24 * time.Hour

// Keep says which of some cached files must not be evicted. It is the whole rule, and serves as the cache's Keep.
//
// It asks the scheduler before the store, because the need for a file moves from a ticket to a stored record and never
// back. In the other order a file could move between the two questions, and neither answer would keep it.
//
// A scheduler that is stalled on a full disk does not answer. Then the store alone decides, since eviction is what
// frees the disk. A file about which the store cannot answer is kept.
func (cu *Curator) Keep(cids []string) map[string]bool {
	keptByScheduler, answered := cu.Scheduler.Keeps(cids)
	kept := make(map[string]bool, len(cids))
	for i, cid := range cids {
		if answered && keptByScheduler[i] {
			kept[cid] = true
			continue
		}
		needed, err := cu.Store.AnyUse(context.Background(), cid, time.Now().Add(-RetryWithin), needsCopy)
		kept[cid] = needed || err != nil
	}
	return kept
}

// needsCopy reports whether a use of a file needs this site's copy to stay.
func needsCopy(use store.Use) bool {
	switch use.Role {
	case store.RoleInput, store.RoleAway:
		return use.JobOpen || (use.JobEndedLately && !use.JobSucceeded)
	case store.RoleOutputs:
		return use.JobOpen || use.Unfetched || use.Awaited || use.Unsettled
	case store.RoleLeft:
		return false // the lender keeps the copy that counts
	default:
		return true // pins, checkpoints, logs, the files of loans, and outputs that are left here
	}
}
