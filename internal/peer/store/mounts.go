package store

import (
	"context"
	"database/sql"
	"encoding/json"

	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

// StandingMounts lists a user's, in the order of their paths.
func (s *Store) StandingMounts(ctx context.Context, owner string) ([]job.Mount, error) {
	return query(ctx, s, func(rows *sql.Rows) (m job.Mount, err error) {
		var sites []byte
		if err = rows.Scan(&m.Path, &m.Writable, &sites); err != nil {
			return m, err
		}
		return m, json.Unmarshal(sites, &m.Sites)
	}, `SELECT path, writable, sites FROM standing_mounts WHERE owner = ? ORDER BY path`, owner)
}

// AddStandingMount adds one, or replaces the one with its path.
func (s *Store) AddStandingMount(owner string, m *job.Mount) error {
	return s.change(named{{"owner", owner}, {"path", m.Path}, {"writable", m.Writable}, {"sites", jsonList(m.Sites)}},
		`INSERT OR REPLACE INTO standing_mounts (owner, path, writable, sites) VALUES (:owner, :path, :writable, :sites)`)
}

// RemoveStandingMount removes one, if the user has it.
func (s *Store) RemoveStandingMount(owner, path string) error {
	return s.change(named{{"owner", owner}, {"path", path}}, `DELETE FROM standing_mounts WHERE owner = :owner AND path = :path`)
}

// Liveness is how an attempt stands at its home.
type Liveness uint8

// An attempt that was given up for its lender's silence is in doubt, since it is taken up again if that lender reports it.
const (
	Over Liveness = iota
	InDoubt
	Live
)

// Liveness says how an attempt stands. One that this site never bound to that lender is Over.
func (s *Store) Liveness(ctx context.Context, lender scheduling.SiteID, id job.AttemptID) (Liveness, error) {
	found, err := query(ctx, s, scanOne[Liveness], `SELECT CASE WHEN phase != :ended THEN :live WHEN lost THEN :doubt ELSE :over END
		FROM jobs CROSS JOIN attempts ON attempts.job = seq
		WHERE id = :job AND task = :task AND number = :number AND token = :token AND lender = :lender AND NOT task_ended`,
		named{
			{"job", id.Job},
			{"task", id.Task},
			{"number", id.Number},
			{"token", int64(id.Token)},
			{"lender", lender},
			{"ended", job.PhaseEnded},
			{"live", Live},
			{"doubt", InDoubt},
			{"over", Over},
		})
	if len(found) == 0 {
		return Over, err
	}
	return found[0], err
}

// Loan returns this site's loan of an attempt from a home, or nil.
func (s *Store) Loan(ctx context.Context, home scheduling.SiteID, attempt job.AttemptID) (*scheduling.Loan, error) {
	records, err := query(ctx, s, scanOne[[]byte], `SELECT record FROM loans WHERE attempt = ? AND home = ?`,
		wire.Marshal(attempt), home)
	if len(records) == 0 {
		return nil, err
	}
	loan, err := wire.Unmarshal[scheduling.Loan](records[0])
	return &loan, err
}
