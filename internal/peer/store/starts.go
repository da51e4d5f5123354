package store

import (
	"context"
	"database/sql"
	"time"

	"forage/internal/wire"
	"forage/scheduling"
)

// FirstSummarySeq returns a number above that of every summary sent since any earlier start. It takes the greater
// of two: the stored number plus a large step, in case the clock went back, and a number made from the clock, in
// case the store was restored from a backup.
func (s *Store) FirstSummarySeq(now time.Time) (uint64, error) {
	const perStart = 1 << 36
	var seq int64
	err := s.transact(func(tx *sql.Tx) error {
		return tx.QueryRow(`UPDATE starts SET first_seq = max(first_seq + ?, ?) RETURNING first_seq`,
			int64(perStart), now.UnixMilli()<<20).Scan(&seq)
	})
	return uint64(seq), s.Explain(err)
}

// Drain returns the admin's order to drain the site, which outlasts a restart.
func (s *Store) Drain(ctx context.Context) (scheduling.Drain, error) {
	return first(query(ctx, s, scanRecord[scheduling.Drain], `SELECT drain FROM starts`))
}

// SetDrain replaces the order to drain.
func (s *Store) SetDrain(drain scheduling.Drain) error {
	_, err := s.writer.Exec(`UPDATE starts SET drain = ?`, wire.Marshal(drain))
	return s.Explain(err)
}
