package store

import (
	"context"
	"database/sql"
)

// Spread sums up one measure over the tasks that have it.
type Spread struct {
	Count             int
	Least, Mean, Most float64
}

// Measures sums up the results of a job's tasks. Times are milliseconds, and sizes are bytes.
type Measures struct {
	Ran, CPU, Memory, Disk Spread
	// Cores is CPU over Ran, for the tasks that ran long enough to tell.
	Cores Spread
	// These count the tasks that were ended for a limit, and so would have used more.
	OverMemory, OverTime, OverDisk int
	// Succeeded counts the tasks that did all their work.
	Succeeded int
}

// Measures reads all of a job's results once.
func (s *Store) Measures(ctx context.Context, j *Job) (Measures, error) {
	text := "SELECT "
	for _, column := range [...]string{"ran", "cpu", "peak_memory", "peak_disk", "cores"} {
		text += "count(" + column + "), coalesce(min(" + column + "), 0), total(" + column + "), coalesce(max(" + column + "), 0), "
	}
	text += `count(*) FILTER (WHERE passed = 'memory'), count(*) FILTER (WHERE passed = 'time'),
			count(*) FILTER (WHERE passed = 'disk'), count(*) FILTER (WHERE succeeded)
		FROM (SELECT ran, cpu, peak_memory, peak_disk, passed, succeeded, iif(ran >= 500, 1.0 * cpu / ran, NULL) AS cores
			FROM attempts WHERE job = ? AND final)`
	done, err := s.takeTurnToScan(ctx, j)
	if err != nil {
		return Measures{}, err
	}
	defer done()
	return first(query(ctx, s, func(rows *sql.Rows) (m Measures, err error) {
		spreads := [...]*Spread{&m.Ran, &m.CPU, &m.Memory, &m.Disk, &m.Cores}
		var into []any
		for _, spread := range spreads {
			into = append(into, &spread.Count, &spread.Least, &spread.Mean, &spread.Most)
		}
		err = rows.Scan(append(into, &m.OverMemory, &m.OverTime, &m.OverDisk, &m.Succeeded)...)
		for _, spread := range spreads {
			spread.Mean /= float64(max(spread.Count, 1))
		}
		return m, err
	}, text, j.Seq))
}
