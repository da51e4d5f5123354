package store

import (
	"context"
	"fmt"
	"time"

	"forage/internal/files"
	"forage/internal/peer/engine"
	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

// ForEngine returns the store as the engine uses it.
func (s *Store) ForEngine() engine.Store { return engineStore{s} }

type engineStore struct{ store *Store }

func (e engineStore) Commit(changes *scheduling.Changes) error {
	return e.explainWrite(e.store.Commit(changes, time.Now()))
}

func (e engineStore) SetDrain(order scheduling.Drain) error {
	return e.explainWrite(e.store.SetDrain(order))
}

func (e engineStore) SetSanctions(sanctions scheduling.Sanctions) error {
	_, err := e.store.writer.Exec(`UPDATE starts SET sanctions = ?`, wire.Marshal(sanctions))
	return e.explainWrite(err)
}

func (e engineStore) LentSince(since time.Time) (uses []scheduling.Usage, err error) {
	sums, err := usageOn(context.Background(), &e.store.loopReader, since, time.Time{})
	for _, sum := range sums {
		if !sum.Lent {
			continue
		}
		for use, hours := range []scheduling.Hours{
			scheduling.UseWork: sum.Work, scheduling.UseEvicted: sum.Evicted,
			scheduling.UseIdle: sum.Idle,
		} {
			uses = append(uses, scheduling.Usage{
				Lent: sum.Lent, Site: sum.Site, Owner: sum.Owner, Organisations: sum.Organisations,
				CoreHours: hours.Cores, GPUHours: hours.GPUs, Use: scheduling.Use(use),
			})
		}
	}
	return uses, e.store.Explain(err)
}

// explainWrite marks the errors after which the same write may succeed, and names the store in every error.
func (e engineStore) explainWrite(err error) error {
	if IsTemporary(err) {
		return &engine.StallError{Cause: fmt.Errorf("%w, or failing (%w)", files.ErrFull, e.store.Explain(err))}
	}
	return e.store.Explain(err)
}

func (e engineStore) States(ids []job.ID) (map[job.ID]job.State, error) {
	return e.store.States(context.Background(), ids)
}

func (e engineStore) TakeNumbers(count int) int64 { return e.store.TakeNumbers(count) }
