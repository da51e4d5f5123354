package store

import (
	"context"
	"fmt"
	"time"

	"forage/internal/files"
	"forage/internal/peer/engine"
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
