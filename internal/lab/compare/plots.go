package compare

import (
	"fmt"
	"slices"
)

// The palette of Okabe and Ito, which colour-blind readers can tell apart.
var palette = []string{"#0072b2", "#000000", "#d55e00", "#e69f00", "#009e73", "#cc79a7", "#808080", "#56b4e9"}

func colour(i int) string { return palette[i%len(palette)] }

// byPolicy groups the rows, which are in order of policy and then of gossip period.
func (c *Case) byPolicy() (groups [][]Row) {
	for i, row := range c.Rows {
		if i == 0 || row.Policy != c.Rows[i-1].Policy {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], row)
	}
	return groups
}

// StalenessPlot draws turnaround against the gossip period, as SVG.
func (c *Case) StalenessPlot() []byte {
	var periods []float64
	low, high := 1.0, 1.0
	for _, row := range c.Rows {
		if row.GossipSeconds > 0 && !slices.Contains(periods, row.GossipSeconds) {
			periods = append(periods, row.GossipSeconds)
		}
		low, high = min(low, max(row.Ratio.Mean, 0.01)), max(high, row.Ratio.Mean)
	}
	ch := chart{title: c.Title(), width: 720, height: 400, y: logAxis("mean turnaround, over ideal's", low/1.15, high*1.3)}
	ch.x = axis{label: "seconds between a site's summaries", low: 1, high: 2, log: true, ticks: periods}
	if len(periods) > 0 {
		ch.x.low, ch.x.high = slices.Min(periods)/1.2, slices.Max(periods)*1.2
	}
	for i, rows := range c.byPolicy() {
		if level := rows[0].Ratio.Mean; rows[0].GossipSeconds == 0 {
			ch.curves = append(ch.curves, curve{
				name: rows[0].Policy, points: []point{{ch.x.low, level}, {ch.x.high, level}}, colour: colour(i), width: 1.3, dashed: true,
			})
			continue
		}
		means := curve{name: rows[0].Policy, colour: colour(i), width: 2.5, dotted: true}
		for _, row := range rows {
			x, ratio := row.GossipSeconds, row.Ratio
			means.points = append(means.points, point{x, ratio.Mean})
			if ratio.Margin != nil {
				interval := []point{{x, ratio.Mean - *ratio.Margin}, {x, ratio.Mean + *ratio.Margin}}
				ch.curves = append(ch.curves, curve{points: interval, colour: colour(i), width: 1.3})
			}
		}
		ch.curves = append(ch.curves, means)
	}
	return ch.svg()
}

// stalest lists each policy's row at the longest gossip period.
func (c *Case) stalest() (rows []Row) {
	for _, group := range c.byPolicy() {
		rows = append(rows, group[len(group)-1])
	}
	return rows
}

func (c *Case) waitsPlot() []byte {
	const shortest = 1 // second
	longest := 10.0
	ch := chart{title: c.Title(), width: 720, height: 400, y: linearAxis("share of jobs that waited longer", 1, 0.2)}
	for i, row := range c.stalest() {
		shares := curve{name: row.Policy, colour: colour(i), width: 2}
		for rank, wait := range row.waits {
			if wait <= shortest {
				shares.points = shares.points[:0]
			}
			shares.points = append(shares.points, point{wait, 1 - float64(rank)/float64(len(row.waits)-1)})
			longest = max(longest, wait)
		}
		ch.curves = append(ch.curves, shares)
	}
	ch.x = logAxis("seconds", shortest, longest)
	return ch.svg()
}

// queuesPlot draws a line for each site.
func (r *Row) queuesPlot() []byte {
	ch, peak, hours := chart{width: 480, height: 250}, 0, 0.0
	for site, samples := range r.queues {
		lengths := curve{colour: colour(site), width: 0.8}
		for i, n := range samples {
			at := float64(i) * r.sampleEvery.Hours()
			// Most queues are empty most of the time, and a flat stretch needs only its ends.
			if i == 0 || i == len(samples)-1 || n != samples[i-1] || n != samples[i+1] {
				lengths.points = append(lengths.points, point{at, float64(n)})
			}
			peak, hours = max(peak, n), max(hours, at)
		}
		ch.curves = append(ch.curves, lengths)
	}
	ch.title = fmt.Sprintf("%s: longest queue %d", r.Policy, peak)
	ch.x, ch.y = linearAxis("hours", hours, 0.01), linearAxis("jobs queued", float64(peak), 1)
	return ch.svg()
}
