package store

import (
	"context"
	"database/sql"
	"time"

	"forage/scheduling"
)

const hourMillis = 3600_000

// addUsage adds to the totals of the present hour. Neighbouring entries that differ only in their core-hours
// become one statement, since the tasks of an array often end in one commit.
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
		b.add(`INSERT INTO usage (hour, lent, site, owner, organisations, tasks, core_hours)
			VALUES (:hour, :lent, :site, :owner, :organisations, :tasks, :core_hours)
			ON CONFLICT DO UPDATE SET tasks = tasks + excluded.tasks, core_hours = core_hours + excluded.core_hours`,
			named{
				{"hour", b.now / hourMillis},
				{"lent", sum.Lent},
				{"site", sum.Site},
				{"owner", sum.Owner},
				{"organisations", sum.Organisations},
				{"tasks", tasks},
				{"core_hours", sum.CoreHours},
			})
		uses = uses[tasks:]
	}
}

func (b *batch) addBalance(balance scheduling.Balance) {
	b.add(`INSERT OR REPLACE INTO balances (site, given, taken, at) VALUES (:site, :given, :taken, :now)`,
		named{{"site", balance.Site}, {"given", balance.Given}, {"taken", balance.Taken}, {"now", b.now}})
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
	}, `SELECT lent, site, owner, organisations, sum(tasks), sum(core_hours)
		FROM usage WHERE hour >= ? GROUP BY lent, site, owner, organisations`,
		since.UnixMilli()/hourMillis)
}

// Hour is the core-hours of the tasks that ended in one hour.
type Hour struct {
	Start               time.Time
	Tasks               int
	Lent, Borrowed, Own float64
}

// History lists the hours in which any task ended, starting with the hour of since. The argument self is this
// site.
func (s *Store) History(ctx context.Context, self scheduling.SiteID, since time.Time) ([]Hour, error) {
	return query(ctx, s, func(rows *sql.Rows) (h Hour, err error) {
		err = rows.Scan((*instant)(&h.Start), &h.Tasks, &h.Lent, &h.Borrowed, &h.Own)
		return h, err
	}, `SELECT hour * :hour_millis, sum(tasks), total(core_hours) FILTER (WHERE lent AND site != :self),
			total(core_hours) FILTER (WHERE NOT lent), total(core_hours) FILTER (WHERE lent AND site = :self)
		FROM usage WHERE hour >= :since GROUP BY hour ORDER BY hour`,
		named{{"self", self}, {"since", since.UnixMilli() / hourMillis}, {"hour_millis", hourMillis}})
}
