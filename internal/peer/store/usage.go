package store

import (
	"context"
	"database/sql"
	"time"

	"forage/scheduling"
)

const (
	addUsage = `INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET tasks = tasks + excluded.tasks, core_hours = core_hours + excluded.core_hours`
	putBalance = `INSERT OR REPLACE INTO balances VALUES (?, ?, ?, ?)`

	hourMillis = 3600_000
)

// addUsage joins neighbours that are alike, as a commit's tasks of one array are.
func (b *batch) addUsage(uses []scheduling.Usage) {
	for len(uses) > 0 {
		sum, tasks := uses[0], 1
		for ; tasks < len(uses); tasks++ {
			next := uses[tasks]
			if next.Lent != sum.Lent || next.Site != sum.Site || next.Owner != sum.Owner || next.Organisations != sum.Organisations {
				break
			}
			sum.CoreHours += next.CoreHours
		}
		b.add(addUsage, b.now/hourMillis, sum.Lent, sum.Site, sum.Owner, sum.Organisations, tasks, sum.CoreHours)
		uses = uses[tasks:]
	}
}

// Usage is the sum of some tasks' use.
type Usage struct {
	scheduling.Usage
	Tasks int
}

// Usage adds up the tasks that ended in or after the hour of a time.
func (s *Store) Usage(ctx context.Context, since time.Time) ([]Usage, error) {
	return query(ctx, s, func(rows *sql.Rows) (u Usage, err error) {
		err = rows.Scan(&u.Lent, &u.Site, &u.Owner, &u.Organisations, &u.Tasks, &u.CoreHours)
		return u, err
	}, `SELECT lent, site, owner, organisations, sum(tasks), sum(core_hours) FROM usage WHERE hour >= ? GROUP BY 1, 2, 3, 4`,
		since.UnixMilli()/hourMillis)
}

// Hour is the core-hours of the tasks that ended in one hour.
type Hour struct {
	Start               time.Time
	Tasks               int
	Lent, Borrowed, Own float64
}

// History lists the hours with any use, from that of a time on. Self is this site.
func (s *Store) History(ctx context.Context, self scheduling.SiteID, since time.Time) ([]Hour, error) {
	return query(ctx, s, func(rows *sql.Rows) (h Hour, err error) {
		err = rows.Scan((*instant)(&h.Start), &h.Tasks, &h.Lent, &h.Borrowed, &h.Own)
		return h, err
	}, `SELECT hour * ?3, sum(tasks), total(core_hours) FILTER (WHERE lent AND site != ?1),
			total(core_hours) FILTER (WHERE NOT lent), total(core_hours) FILTER (WHERE lent AND site = ?1)
		FROM usage WHERE hour >= ?2 GROUP BY hour ORDER BY hour`, self, since.UnixMilli()/hourMillis, hourMillis)
}
