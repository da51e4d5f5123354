package lookalike

import (
	"context"
	"slices"
	"strings"
	"time"

	"forage/api"
)

// selection is the options by which squeue, sacct and scancel choose jobs. Each command has letters of its own for them.
type selection struct {
	jobs, users, names, states, partitions, accounts, nodes *[]string
	// onlyMine is --me.
	onlyMine *bool
}

// selectionLetters are the options' letters in one command.
type selectionLetters struct{ jobs, names, states, partitions, nodes string }

func newSelection(o *options, letters selectionLetters) *selection {
	o.list("clusters cluster", "M") // the federation is the only one
	return &selection{
		jobs: o.list("jobs", letters.jobs), users: o.list("user users", "u"), names: o.list("name", letters.names),
		states: o.list("states", letters.states), partitions: o.list("partition", letters.partitions),
		accounts: o.list("accounts", "A"), nodes: o.list("nodelist", letters.nodes), onlyMine: o.Bool("me", false, ""),
	}
}

// find returns the chosen records, among those that are open or have ended since a time. It also counts the jobs that were found,
// whatever their state.
func (c *selection) find(ctx context.Context, s *Site, endedSince time.Time) (records []record, jobs int, err error) {
	filter := api.LedgerFilter{Jobs: *c.jobs, Owners: userNames(*c.users), Names: *c.names, EndedSince: endedSince}
	states, err := parseStates(*c.states)
	if err != nil {
		return nil, 0, err
	} else if err := checkJobs(filter.Jobs); err != nil {
		return nil, 0, err
	}
	if *c.onlyMine {
		peer, err := ask(ctx, s, s.Client.Peer)
		if err != nil {
			return nil, 0, err
		}
		filter.Owners = []string{peer.User}
	}
	records, jobs, err = s.records(ctx, filter)
	among := func(list []string, values string) bool {
		return len(list) == 0 ||
			slices.ContainsFunc(strings.Split(values, ","), func(v string) bool { return slices.Contains(list, v) })
	}
	return slices.DeleteFunc(records, func(r record) bool {
		// A site drops a partition or an account that it has no use for, so a job without one may have asked for any.
		route := r.spec().Route
		return len(*c.states) > 0 && !slices.Contains(states, r.state()) && !slices.Contains(states, r.queueState()) ||
			route.Partition != "" && !among(*c.partitions, route.Partition+","+partition) ||
			route.Account != "" && !among(*c.accounts, route.Account) || !among(*c.nodes, r.node())
	}), jobs, err
}

// cannotTell reports whether a record is chosen by a partition or an account that its site may have dropped.
func (c *selection) cannotTell(r record) bool {
	route := r.spec().Route
	return len(*c.partitions) > 0 && route.Partition == "" && !slices.Contains(*c.partitions, partition) ||
		len(*c.accounts) > 0 && route.Account == ""
}
