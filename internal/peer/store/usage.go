package store

import (
	"context"
	"database/sql"
	"math"
	"time"

	"forage/scheduling"
)

const hourMillis = 3600_000

// addUsage adds to the totals of the present hour. Neighbouring entries of one row become one statement, since the tasks of an
// array often end in one commit.
func (b *batch) addUsage(uses []scheduling.Usage) {
	for len(uses) > 0 {
		sum := Usage{Lent: uses[0].Lent, Site: uses[0].Site, Owner: uses[0].Owner, Organisations: uses[0].Organisations}
		for len(uses) > 0 && sum.add(&uses[0]) {
			uses = uses[1:]
		}
		b.add(`INSERT INTO usage (hour, lent, site, owner, organisations, tasks, core_hours, gpu_hours,
				evicted_core_hours, evicted_gpu_hours, idle_core_hours, idle_gpu_hours)
			VALUES (:hour, :lent, :site, :owner, :organisations, :tasks,
				:cores, :gpus, :evicted_cores, :evicted_gpus, :idle_cores, :idle_gpus)
			ON CONFLICT DO UPDATE SET tasks = tasks + excluded.tasks,
				core_hours = core_hours + excluded.core_hours, gpu_hours = gpu_hours + excluded.gpu_hours,
				evicted_core_hours = evicted_core_hours + excluded.evicted_core_hours,
				evicted_gpu_hours = evicted_gpu_hours + excluded.evicted_gpu_hours,
				idle_core_hours = idle_core_hours + excluded.idle_core_hours, idle_gpu_hours = idle_gpu_hours + excluded.idle_gpu_hours`,
			named{
				{"hour", b.now / hourMillis},
				{"lent", sum.Lent},
				{"site", sum.Site},
				{"owner", sum.Owner},
				{"organisations", sum.Organisations},
				{"tasks", sum.Tasks},
				{"cores", sum.Work.Cores},
				{"gpus", sum.Work.GPUs},
				{"evicted_cores", sum.Evicted.Cores},
				{"evicted_gpus", sum.Evicted.GPUs},
				{"idle_cores", sum.Idle.Cores},
				{"idle_gpus", sum.Idle.GPUs},
			})
	}
}

func (b *batch) addBalance(balance scheduling.Balance) {
	b.add(`INSERT OR REPLACE INTO balances (site, given, taken, at) VALUES (:site, :given, :taken, :now)`,
		named{{"site", balance.Site}, {"given", balance.Given}, {"taken", balance.Taken}, {"now", b.now}})
}

// Usage is the sum of some entries of scheduling.Usage. Tasks counts those of work.
type Usage struct {
	Lent                 bool
	Site                 scheduling.SiteID
	Owner, Organisations string
	Tasks                int
	Work, Evicted, Idle  scheduling.Hours
}

// add reports false, and adds nothing, for an entry of another row.
func (u *Usage) add(use *scheduling.Usage) bool {
	if use.Lent != u.Lent || use.Site != u.Site || use.Owner != u.Owner || use.Organisations != u.Organisations {
		return false
	}
	hours := &u.Work
	switch use.Use {
	case scheduling.UseWork:
		u.Tasks++
	case scheduling.UseReserved:
	case scheduling.UseEvicted:
		hours = &u.Evicted
	case scheduling.UseIdle:
		hours = &u.Idle
	}
	hours.Cores, hours.GPUs = hours.Cores+use.CoreHours, hours.GPUs+use.GPUHours
	return true
}

const usageSums = `sum(tasks), sum(core_hours), sum(gpu_hours), sum(evicted_core_hours), sum(evicted_gpu_hours),
	sum(idle_core_hours), sum(idle_gpu_hours)`

// scan reads a row that has some columns and then usageSums.
func (u *Usage) scan(rows *sql.Rows, first ...any) error {
	first = append(first, &u.Tasks, &u.Work.Cores, &u.Work.GPUs)
	return rows.Scan(append(first, &u.Evicted.Cores, &u.Evicted.GPUs, &u.Idle.Cores, &u.Idle.GPUs)...)
}

// hoursBetween returns the first hour of a report, and the one after its last. A zero until leaves the end open. An hour
// counts where it ends, so that two reports with a common bound never share one, even where midnight is at half past.
func hoursBetween(since, until time.Time) named {
	end := int64(math.MaxInt64)
	if !until.IsZero() {
		end = until.UnixMilli() / hourMillis
	}
	return named{{"since", since.UnixMilli() / hourMillis}, {"until", end}, {"hour_millis", hourMillis}}
}

// Usage adds up what has ended between two times, to the hour.
func (s *Store) Usage(ctx context.Context, since, until time.Time) ([]Usage, error) {
	return usageOn(ctx, &s.reader, since, until)
}

func usageOn(ctx context.Context, d *database, since, until time.Time) ([]Usage, error) {
	return queryOn(ctx, d, func(rows *sql.Rows) (u Usage, err error) {
		err = u.scan(rows, &u.Lent, &u.Site, &u.Owner, &u.Organisations)
		return u, err
	}, `SELECT lent, site, owner, organisations, `+usageSums+` FROM usage WHERE hour >= :since AND hour < :until
		GROUP BY lent, site, owner, organisations`, hoursBetween(since, until))
}

// Hour is the usage that ended in one hour, in one direction with one site.
type Hour struct {
	Start time.Time
	Usage
}

// History lists the usage of each hour that has any, between two times.
func (s *Store) History(ctx context.Context, since, until time.Time) ([]Hour, error) {
	return query(ctx, s, func(rows *sql.Rows) (h Hour, err error) {
		err = h.scan(rows, (*instant)(&h.Start), &h.Lent, &h.Site)
		return h, err
	}, `SELECT hour * :hour_millis, lent, site, `+usageSums+`
		FROM usage WHERE hour >= :since AND hour < :until GROUP BY hour, lent, site ORDER BY hour`,
		hoursBetween(since, until))
}
