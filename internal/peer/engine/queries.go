package engine

import (
	"context"
	"time"

	"forage/job"
	"forage/scheduling"
)

// This file has the requests that store nothing. None of them waits out a stall.

// Preview says what would become of a submission.
type Preview struct {
	Warnings []string
	// Verdicts has, for each of the specs that were asked about, where it would stand with each site.
	Verdicts [][]scheduling.Verdict
}

// Preview checks a submission as Submit does, and gives the verdicts for some of its specs.
func (e *Engine) Preview(ctx context.Context, s *Submission, specs []*job.Spec) (Preview, error) {
	return tryQuery(ctx, e, func(c *Core, now scheduling.Time) (Preview, error) {
		warnings, err := c.admit(s)
		if err != nil {
			return Preview{}, err
		}
		preview := Preview{Warnings: warnings}
		for _, spec := range specs {
			preview.Verdicts = append(preview.Verdicts, c.site.Preview(now, s.Owner, spec))
		}
		return preview, nil
	})
}

// Locating begins to search for the sites that have the specs' large inputs, and reports whether a search is under way.
func (e *Engine) Locating(ctx context.Context, specs []*job.Spec) (bool, error) {
	return query(ctx, e, func(c *Core, now scheduling.Time) (searching bool) {
		for _, spec := range specs {
			searching = c.site.Locating(now, spec) || searching
		}
		return searching
	})
}

// Holdup says what keeps a job's tasks from even asking for a slot. It returns "" if nothing does.
func (e *Engine) Holdup(ctx context.Context, id job.ID) (string, error) {
	return query(ctx, e, func(c *Core, _ scheduling.Time) string { return c.site.Holdup(id) })
}

// Awaiting reports whether a job cannot start until another has ended.
func (e *Engine) Awaiting(ctx context.Context, id job.ID) (bool, error) {
	return query(ctx, e, func(c *Core, _ scheduling.Time) bool { return c.site.Awaiting(id) })
}

// Explanation says why a job waits.
type Explanation struct {
	Verdicts []scheduling.Verdict
	Prospect scheduling.Prospect
}

// Explain says where a job stands with each site.
func (e *Engine) Explain(ctx context.Context, id job.ID) (Explanation, error) {
	return query(ctx, e, func(c *Core, now scheduling.Time) Explanation {
		return Explanation{Verdicts: c.site.Explain(now, id), Prospect: c.site.Prospect(now, id)}
	})
}

// Check says why no site could run a valid spec, if none could.
func (e *Engine) Check(ctx context.Context, spec *job.Spec) (unfit, err error) {
	return query(ctx, e, func(c *Core, _ scheduling.Time) error { return c.site.Check(spec) })
}

// NotLending says why the site starts no other site's task just now. It returns "" if the site does lend.
func (e *Engine) NotLending(ctx context.Context) (string, error) {
	return query(ctx, e, func(c *Core, _ scheduling.Time) string { return c.site.NotLending() })
}

// Member is a site of the federation, as this one sees it.
type Member struct {
	*scheduling.Summary
	Self, Online bool
	// Age is the age of the summary. It is nil for a summary from before the peer started.
	Age *time.Duration
	// Avoided says why a user's tasks keep away from the site, if they do.
	Avoided string
	// Idle is known only of this site. It says that the site has no work in hand.
	Idle bool
}

// ConditionError says what is wrong with a condition that was given to Members.
type ConditionError struct{ Cause error }

func (e *ConditionError) Error() string { return e.Cause.Error() }

// Members lists the sites that meet a condition, as they look to a user. An empty condition lists all, this one first.
func (e *Engine) Members(ctx context.Context, condition, user string) ([]Member, error) {
	return tryQuery(ctx, e, func(c *Core, now scheduling.Time) (_ []Member, err error) {
		entries := c.site.Sites(now)
		self := entries[0].Site
		if condition != "" {
			if entries, err = c.site.Where(entries, condition); err != nil {
				return nil, &ConditionError{err}
			}
		}
		return c.describeMembers(now, entries, self, user), nil
	})
}

func (c *Core) describeMembers(now scheduling.Time, entries []scheduling.Entry, self scheduling.SiteID, user string) []Member {
	members := make([]Member, len(entries))
	for i, entry := range entries {
		isSelf := entry.Site == self
		members[i] = Member{
			Summary: entry.Summary, Self: isSelf, Online: c.site.Reachable(now, entry),
			Avoided: c.site.Avoided(entry.Site, user), Idle: isSelf && c.site.Idle(),
		}
		if entry.At != scheduling.LongAgo {
			members[i].Age = new(now - entry.At)
		}
	}
	return members
}

// Status is a site's state in numbers.
type Status struct {
	scheduling.Stats
	Uptime time.Duration
	Self   Member
	Others []Member
}

// Status takes no longer with more jobs.
func (e *Engine) Status(ctx context.Context) (Status, error) {
	return query(ctx, e, func(c *Core, now scheduling.Time) Status {
		entries := c.site.Sites(now)
		members := c.describeMembers(now, entries, entries[0].Site, "")
		return Status{Stats: c.site.Stats(now), Uptime: now, Self: members[0], Others: members[1:]}
	})
}

// Balances gives the work that this site has exchanged with each of some others, as fair share counts it.
func (e *Engine) Balances(ctx context.Context, sites []scheduling.SiteID) (map[scheduling.SiteID]scheduling.Balance, error) {
	return query(ctx, e, func(c *Core, now scheduling.Time) map[scheduling.SiteID]scheduling.Balance {
		balances := make(map[scheduling.SiteID]scheduling.Balance, len(sites))
		for _, site := range sites {
			balances[site] = c.site.Balance(now, site)
		}
		return balances
	})
}

// TicketOwners lists the users for whose jobs this site has a ticket at a lender that names a file.
func (e *Engine) TicketOwners(ctx context.Context, lender scheduling.SiteID, cid string) ([]string, error) {
	return query(ctx, e, func(c *Core, _ scheduling.Time) []string { return c.site.TicketOwners(lender, cid) })
}

// Keeps reports, for each file, whether a ticket or an unfinished task at this site needs it.
func (e *Engine) Keeps(ctx context.Context, cids []string) ([]bool, error) {
	return query(ctx, e, func(c *Core, _ scheduling.Time) []bool {
		kept := make([]bool, len(cids))
		for i, cid := range cids {
			kept[i] = c.Keeps(cid)
		}
		return kept
	})
}

// SetRoom tells the scheduler how many bytes the cache could still take. It is a request and no event, because
// its caller also evicts files, and so must not wait in a stall. The caller repeats it every few seconds.
func (e *Engine) SetRoom(ctx context.Context, bytes int64) error {
	_, err := query(ctx, e, func(c *Core, now scheduling.Time) struct{} {
		c.site.SetRoom(now, bytes)
		return struct{}{}
	})
	return err
}
