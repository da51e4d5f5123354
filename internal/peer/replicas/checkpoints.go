package replicas

import (
	"cmp"
	"context"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"forage/internal/clock"
	"forage/job"
	"forage/scheduling"
)

const (
	// maxFollowed bounds each table of checkpoints. One that falls out of them, or that a restart makes the peer forget, is
	// evicted like any other file that nothing needs.
	maxFollowed = 1 << 16
	// unusedFor is how long a superseded checkpoint must have been left alone. Another task may save the very same state, and
	// a moment passes between the look that finds it in the cache and the event that has it recorded.
	unusedFor = 500 * time.Millisecond
)

// checkpoints follows which checkpoints the store's records name, to learn when one is superseded. It is safe for concurrent use.
type checkpoints struct {
	// atHome has each task's checkpoint, and atLender those of its latest loan here.
	atHome   *lru.Cache[task, string]
	atLender *lru.Cache[task, lent]
	// superseded are those that a record has let go of. Another may still name them.
	superseded *lru.Cache[string, struct{}]
	due        clock.Wakeup
}

type task struct {
	job   job.ID
	index int
}

// lent is the checkpoints that one loan names.
type lent struct {
	attempt job.AttemptID
	named   []string
	// resumable is the one from which an evicted task goes on. It outlasts the loan, since the task may well come back here.
	resumable string
}

func newCheckpoints() *checkpoints {
	c := &checkpoints{due: clock.NewWakeup()}
	c.atHome, _ = lru.New[task, string](maxFollowed) // the size is valid
	c.atLender, _ = lru.New[task, lent](maxFollowed)
	c.superseded, _ = lru.New[string, struct{}](maxFollowed)
	return c
}

// Stored hears of each commit, and has the checkpoints removed that it has superseded. It never waits, so the scheduler's
// loop may call it.
func (cu *Curator) Stored(changes *scheduling.Changes) {
	c := cu.checkpoints
	for _, saved := range changes.Checkpoints {
		key := task{saved.Job, saved.Task}
		old, _ := c.atHome.Peek(key)
		c.letGo([]string{old}, saved.CID)
		if saved.CID == "" {
			c.atHome.Remove(key)
		} else {
			c.atHome.Add(key, saved.CID)
		}
	}
	for i := range changes.Loans {
		if loan := &changes.Loans[i]; loan.Task.Checkpoint != nil {
			c.loanChanged(loan)
		}
	}
	for _, id := range changes.LoansDone {
		key := task{id.Job, id.Task}
		if done, found := c.atLender.Peek(key); found && done.attempt == id {
			c.letGo(done.named, done.resumable)
			if done.resumable == "" {
				c.atLender.Remove(key)
			}
		}
	}
}

func (c *checkpoints) loanChanged(loan *scheduling.Loan) {
	now := lent{attempt: loan.Attempt, named: []string{loan.Checkpoint.CID, loan.Task.Resume.CID}}
	if o := loan.Outcome; o != nil {
		now.named = slices.Insert(now.named, 0, o.Checkpoint.CID)
		if o.Cause == job.CauseEvicted {
			now.resumable = cmp.Or(now.named...)
		}
	}
	key := task{loan.Attempt.Job, loan.Attempt.Task}
	old, _ := c.atLender.Peek(key)
	c.letGo(old.named, now.named...)
	c.atLender.Add(key, now)
}

func (c *checkpoints) letGo(cids []string, except ...string) {
	for _, cid := range cids {
		if cid != "" && !slices.Contains(except, cid) {
			c.superseded.Add(cid, struct{}{})
			c.due.Wake()
		}
	}
}

// dropSuperseded removes superseded checkpoints from the cache, until ctx ends.
func (cu *Curator) dropSuperseded(ctx context.Context) {
	c := cu.checkpoints
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.due:
		}
		// Once the scheduler has answered, the store has every checkpoint that was reported before. A stalled one may hold some back.
		since := time.Now().Add(-unusedFor)
		if _, answered := cu.Scheduler.Keeps(nil); !answered {
			c.due.Wake()
		} else {
			cu.dropUnusedSince(ctx, since)
		}
		clock.Sleep(ctx, unusedFor/2)
	}
}

// dropUnusedSince forgets a checkpoint that something else needs, since that comes here again when it lets go. It spares a
// file that a job has as an input or a result, as Tidy does.
func (cu *Curator) dropUnusedSince(ctx context.Context, since time.Time) {
	c := cu.checkpoints
	for _, cid := range c.superseded.Keys() {
		c.superseded.Remove(cid)
		if referred, err := cu.Store.Refers(ctx, cid); !referred && err == nil && cu.Cache.DropUnusedSince(cid, since) {
			c.letGo([]string{cid})
		}
	}
}
