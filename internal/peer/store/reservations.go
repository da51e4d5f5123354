package store

import (
	"context"
	"database/sql"
	"time"

	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

// addReservations stores pledges and reservations. Each keeps the beginning that it was first given, so that no later commit
// can shift it.
func (b *batch) addReservations(changes *scheduling.Changes) {
	for i := range changes.Pledges {
		p := &changes.Pledges[i]
		b.add(`INSERT INTO pledges (home, id, begins_at, record) VALUES (:home, :id, :begins_at, :record)
			ON CONFLICT DO UPDATE SET record = excluded.record`,
			named{{"home", p.Home}, {"id", int64(p.ID)}, {"begins_at", b.now + p.BeginsIn.Milliseconds()}, {"record", wire.Marshal(p)}})
	}
	for i := range changes.PledgesDone {
		p := &changes.PledgesDone[i]
		b.add(`DELETE FROM pledges WHERE home = ? AND id = ?`, p.Home, int64(p.ID))
	}
	for i := range changes.Reservations {
		r := &changes.Reservations[i]
		b.add(`INSERT INTO reservations (id, owner, begins_at, ended_at, record) VALUES (:id, :owner, :begins_at, :ended_at, :record)
			ON CONFLICT DO UPDATE SET record = excluded.record, ended_at = excluded.ended_at`,
			named{
				{"id", r.ID()},
				{"owner", r.Shape.Owner},
				{"begins_at", b.now + r.BeginsIn.Milliseconds()},
				{"ended_at", b.nowIf(r.Ended)},
				{"record", wire.Marshal(r)},
			})
	}
	for _, notice := range changes.Notices {
		b.add(`INSERT INTO bulletins (made_at, owner, subject, body) VALUES (:now, :owner, :subject, :body)`, named{
			{"now", b.now},
			{"owner", notice.Owner},
			{"subject", "your reservation " + notice.Reservation + " has changed"},
			{"body", "Of your reservation " + string(notice.Reservation) + ": " + notice.Text + "."},
		})
	}
}

// scanDated reads a record and the time of its beginning.
func scanDated[T any](rows *sql.Rows) (record T, beginsAt time.Time, err error) {
	var data []byte
	if err = rows.Scan(&data, (*instant)(&beginsAt)); err == nil {
		record, err = wire.Unmarshal[T](data)
	}
	return record, beginsAt, err
}

// Reservation is a stored one.
type Reservation struct {
	scheduling.Reservation
	BeginsAt time.Time
}

func scanReservation(rows *sql.Rows) (Reservation, error) {
	record, beginsAt, err := scanDated[scheduling.Reservation](rows)
	record.BeginsIn = time.Until(beginsAt)
	return Reservation{record, beginsAt}, err
}

func (s *Store) loadReservations(ctx context.Context, saved *scheduling.Saved) (err error) {
	saved.Pledges, err = query(ctx, s, func(rows *sql.Rows) (scheduling.Pledge, error) {
		record, beginsAt, err := scanDated[scheduling.Pledge](rows)
		record.BeginsIn = time.Until(beginsAt)
		return record, err
	}, `SELECT record, begins_at FROM pledges ORDER BY rowid`)
	if err != nil {
		return err
	}
	open, err := query(ctx, s, scanReservation, `SELECT record, begins_at FROM reservations WHERE ended_at IS NULL ORDER BY rowid`)
	for i := range open {
		saved.Reservations = append(saved.Reservations, open[i].Reservation)
	}
	return err
}

// Reservation finds one, or returns ErrNoJob.
func (s *Store) Reservation(ctx context.Context, id job.ID) (Reservation, error) {
	return first(query(ctx, s, scanReservation, `SELECT record, begins_at FROM reservations WHERE id = ?`, id))
}

// Reservations lists those of an owner, or of everyone for "", that are open or have ended after some time. The last to
// begin comes first.
func (s *Store) Reservations(ctx context.Context, owner string, endedAfter time.Time, limit int) ([]Reservation, error) {
	return query(ctx, s, scanReservation, `SELECT record, begins_at FROM reservations
		WHERE (:owner = '' OR owner = :owner) AND coalesce(ended_at > :after, 1) ORDER BY begins_at DESC LIMIT :limit`,
		named{{"owner", owner}, {"after", endedAfter.UnixMilli()}, {"limit", limit}})
}

// RemoveEndedPlans deletes the reservations that ended before a time, and the records of the sent jobs that did.
func (s *Store) RemoveEndedPlans(before time.Time) error {
	const old = `SELECT seq FROM sent_jobs WHERE collected AND unixepoch(seen ->> 'ended_at') < :before / 1000`
	return s.change(named{{"before", before.UnixMilli()}}, `DELETE FROM reservations WHERE ended_at < :before`,
		`DELETE FROM collected_results WHERE job IN (`+old+`)`, `DELETE FROM sent_jobs WHERE seq IN (`+old+`)`)
}
