package keepers

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"forage/api"
	"forage/internal/peer/store"
	"forage/job"
)

const (
	// unsentAfter is how long a job whose submit was cut short may still turn up at its keeper.
	unsentAfter = 10 * time.Minute
	// answerPatience bounds a question to a keeper, though not the transfer of a result.
	answerPatience      = 30 * time.Second
	pageSize, mostPages = 1000, 1000
)

// byVisitor lists the jobs that have yet to be collected, for each user and keeper.
func (k *Keepers) byVisitor(ctx context.Context) (map[visitorKey][]store.SentJob, error) {
	jobs, err := k.Store.Uncollected(ctx)
	groups := map[visitorKey][]store.SentJob{}
	for _, j := range jobs {
		key := visitorKey{j.Keeper, j.Owner}
		groups[key] = append(groups[key], j)
	}
	return groups, err
}

// collectAll returns how many users and keepers have jobs left, and whether any job has come further.
func (k *Keepers) collectAll(ctx context.Context) (open int, hasNews bool, err error) {
	groups, err := k.byVisitor(ctx)
	var news atomic.Bool
	var all sync.WaitGroup
	for key, jobs := range groups {
		all.Go(func() {
			v := k.Visit(key.keeper, key.user)
			err := k.look(ctx, v, jobs)
			for i := 0; err == nil && i < len(jobs); i++ {
				if j := &jobs[i]; j.Workflow == "" && j.Seen != nil {
					var wrote bool
					wrote, err = k.collectIfChanged(ctx, j)
					news.CompareAndSwap(false, wrote)
				}
			}
			if err != nil && ctx.Err() == nil {
				k.Log.Debug("cannot collect the results of kept jobs", "user", key.user, "error", err)
			}
		})
	}
	all.Wait()
	return len(groups), news.Load(), err
}

// Refresh asks the keepers about an owner's open jobs, or about everyone's for "". One that does not answer soon is passed over.
func (k *Keepers) Refresh(ctx context.Context, owner string) {
	const patience = 2 * time.Second
	groups, _ := k.byVisitor(ctx) // the caller reads the store next, and reports its errors
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var all sync.WaitGroup
	for key, jobs := range groups {
		if owner == "" || owner == key.user {
			all.Go(func() { _ = k.look(ctx, k.Visit(key.keeper, key.user), jobs) })
		}
	}
	all.Wait()
}

// look brings what is known of some jobs up to date, from the keeper's list of all that the user has there.
func (k *Keepers) look(ctx context.Context, v *Visitor, jobs []store.SentJob) error {
	ctx, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	missing := map[job.ID]*store.SentJob{}
	for i := range jobs {
		if jobs[i].Workflow == "" {
			missing[jobs[i].ID] = &jobs[i]
		}
	}
	filter := api.Filter{Limit: min(2*len(missing)+10, pageSize)}
	for pages := 0; len(missing) > 0 && pages < mostPages; pages++ {
		page, err := v.Jobs(ctx, filter)
		if err != nil {
			return err
		}
		for i := range page {
			if j := missing[page[i].ID]; j != nil {
				delete(missing, j.ID)
				err = errors.Join(err, k.see(j, &page[i]))
			}
		}
		if err != nil {
			return err
		} else if len(page) < filter.Limit {
			break
		}
		filter = api.Filter{Limit: pageSize, Before: page[len(page)-1].ID}
	}
	var err error
	for _, j := range missing {
		err = errors.Join(err, k.giveUp(j))
	}
	return err
}

// see stores what a keeper says of a job, if that is news.
func (k *Keepers) see(j *store.SentJob, now *api.Job) error {
	old := j.Seen
	j.Seen = now
	if old != nil && old.State == now.State && old.Tasks == now.Tasks && old.Held == now.Held && old.Name == now.Name {
		return nil
	}
	return k.Store.SeeSent(j.ID, now)
}

// giveUp deals with a job that its keeper does not list.
func (k *Keepers) giveUp(j *store.SentJob) error {
	if j.Seen == nil && time.Since(j.SubmittedAt) > unsentAfter {
		return k.Store.DropUnsent(j.ID)
	} else if j.Seen == nil {
		return nil
	}
	gone := *j.Seen
	if !gone.State.Ended() {
		gone.State, gone.EndedAt = job.Failed, new(time.Now())
		gone.Reason = "its home no longer has it, as when it ended longer ago than that site keeps jobs"
	}
	j.Seen = nil // nothing is left to collect
	return errors.Join(k.Store.SeeSent(j.ID, &gone), k.Store.FinishSent(j.ID))
}
