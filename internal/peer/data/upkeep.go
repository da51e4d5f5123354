package data

import (
	"errors"
	"log/slog"
	"time"

	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/peer/engine"
	"forage/internal/peer/replicas"
	"forage/internal/peer/settings"
	"forage/internal/peer/store"
	"forage/scheduling"
)

// upkeep looks after the cache.
type upkeep struct {
	work     *background
	engine   *engine.Engine
	curator  *replicas.Curator
	cache    *files.Cache
	store    *store.Store
	settings *settings.Live
	log      *slog.Logger
	// cacheChanged says that the cache may have more or less room than before.
	cacheChanged clock.Wakeup
}

// stored runs on the engine's loop. The cache protects a new file until the store refers to it, and this ends that
// protection for the files that a commit has named. From then on the store's records decide whether they are kept.
func (u *upkeep) stored(changes *scheduling.Changes) {
	for _, jobs := range [...][]*scheduling.Job{changes.Jobs, changes.Gathered, changes.Revised} {
		for _, j := range jobs {
			u.cache.Unprotect(j.Spec.Files()...)
		}
	}
	for _, saved := range changes.Checkpoints {
		u.cache.Unprotect(saved.CID)
	}
	for i := range changes.Attempts {
		if outcome := changes.Attempts[i].Outcome; outcome != nil {
			u.cache.Unprotect(outcome.Files()...)
		}
	}
	for i := range changes.Loans {
		u.cache.Unprotect(changes.Loans[i].Checkpoint.CID)
		if outcome := changes.Loans[i].Outcome; outcome != nil {
			u.cache.Unprotect(outcome.Files()...)
			if cid := outcome.Outputs; outcome.Left {
				u.work.Go(func() { u.curator.List(cid) })
			}
		}
	}
	u.curator.Stored(changes)
	if len(changes.Jobs)+len(changes.Tallies)+len(changes.Loans)+len(changes.LoansDone) > 0 {
		u.cacheChanged.Wake()
	}
}

// watchRoom holds the cache to its limit, and tells the scheduler how much more it could take.
func (u *upkeep) watchRoom() {
	ctx := u.work.ctx
	for ctx.Err() == nil {
		began := time.Now()
		u.cache.Trim()
		_ = u.engine.SetRoom(ctx, u.cache.Room()) // After a stall the next round tells it again.
		// A large cache takes long to look over, so the pause keeps this work to a fiftieth of the time.
		clock.Sleep(ctx, min(max(50*time.Since(began), 50*time.Millisecond), time.Minute))
		select {
		case <-u.cacheChanged:
		case <-time.After(2 * time.Second):
		case <-ctx.Done():
		}
	}
}

// removeOld removes the jobs that ended longer ago than the site keeps them, and then the files that no job refers to.
func (u *upkeep) removeOld() {
	ctx := u.work.ctx
	for {
		config := u.settings.Current()
		if !clock.Sleep(ctx, min(10*time.Minute, config.Jobs.KeepFor.Duration/2, config.Data.KeepLeftFor.Duration/2)) {
			return
		}
		before := time.Now().Add(-u.settings.Current().Jobs.KeepFor.Duration)
		unfetched, err := u.store.RemoveEnded(ctx, before)
		for _, id := range unfetched {
			u.log.Info("removed a job whose outputs were never fetched", "job", id)
		}
		if err = errors.Join(err, u.store.RemoveEndedPlans(before), u.curator.Tidy(ctx)); err != nil && ctx.Err() == nil {
			u.log.Warn("cannot remove old jobs and files", "error", err)
		}
	}
}
