package compare

import (
	"fmt"
	"slices"
	"strconv"

	"forage/job"
)

// Title describes a case in a line.
func (c *Case) Title() string {
	return fmt.Sprintf("%d sites, %d jobs, load %.2f", c.Sites, c.Jobs, c.Load)
}

// Table returns a row of headings, and then the case's rows as text.
func (c *Case) Table() [][]string {
	table := [][]string{{"policy", "gossip", "over ideal", "turnaround, s", "wait, s", "p99 wait, s", "messages/job"}}
	for _, row := range c.Rows {
		table = append(table, []string{
			row.Policy, row.gossip(), row.Ratio.format(3), row.Turnaround.format(0),
			row.Wait.format(0), row.P99Wait.format(0), row.Messages.format(1),
		})
	}
	if slices.ContainsFunc(c.Rows, func(r Row) bool { return r.Moved.Mean > 0 }) {
		table[0] = append(table[0], "data moved")
		for i, row := range c.Rows {
			table[i+1] = append(table[i+1], job.FormatBytes(int64(row.Moved.Mean)))
		}
	}
	return table
}

func (r *Row) gossip() string {
	if r.GossipSeconds == 0 {
		return "unused"
	}
	return strconv.FormatFloat(r.GossipSeconds, 'f', -1, 64) + " s"
}
