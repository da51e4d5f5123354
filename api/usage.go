package api

import (
	"context"
	"net/url"
	"strconv"
	"time"
)

// Grouping says whether usage is summed by site, by organisation or by user.
type Grouping string

// These are the groupings.
const (
	BySite         Grouping = "site"
	ByOrganisation Grouping = "organisation"
	ByUser         Grouping = "user"
)

// Usage is the core-hours of the tasks of one site, organisation or user, by this site's own books.
type Usage struct {
	Name  string `json:"name"`
	Tasks int    `json:"tasks"`
	// Lent is what other sites' tasks used here. Borrowed is what this site's tasks used elsewhere, and Own what they used here.
	Lent     float64 `json:"lent_core_hours"`
	Borrowed float64 `json:"borrowed_core_hours"`
	Own      float64 `json:"own_core_hours"`
	// Balance is set for another site. It is what that site has given to this one, less what it has taken, with
	// older work counting for less. A site with a higher balance is served sooner.
	Balance *float64 `json:"balance_core_hours"`
	Allocation
}

// Allocation is the rest of a usage report: GPU-hours, and the time that brought no result.
type Allocation struct {
	LentGPU     float64 `json:"lent_gpu_hours"`
	BorrowedGPU float64 `json:"borrowed_gpu_hours"`
	OwnGPU      float64 `json:"own_gpu_hours"`
	// Evicted is the work that this site threw away, by an eviction or a failure. EvictedElsewhere is what other sites threw
	// away of this one's.
	Evicted          float64 `json:"evicted_core_hours"`
	EvictedElsewhere float64 `json:"evicted_elsewhere_core_hours"`
	EvictedGPU       float64 `json:"evicted_gpu_hours"`
	// Idle is what this site's batch jobs held and no task used.
	Idle    float64 `json:"idle_core_hours"`
	IdleGPU float64 `json:"idle_gpu_hours"`
	// Allocated is all that was held at this site: lent, own, evicted and idle. A batch system's accounting shows the same.
	Allocated    float64 `json:"allocated_core_hours"`
	AllocatedGPU float64 `json:"allocated_gpu_hours"`
}

// Plus returns the sum of two.
func (a Allocation) Plus(b Allocation) Allocation {
	return Allocation{
		a.LentGPU + b.LentGPU, a.BorrowedGPU + b.BorrowedGPU, a.OwnGPU + b.OwnGPU,
		a.Evicted + b.Evicted, a.EvictedElsewhere + b.EvictedElsewhere, a.EvictedGPU + b.EvictedGPU,
		a.Idle + b.Idle, a.IdleGPU + b.IdleGPU, a.Allocated + b.Allocated, a.AllocatedGPU + b.AllocatedGPU,
	}
}

// Usage adds up the tasks that have ended since a time, to the hour.
func (c *Client) Usage(ctx context.Context, by Grouping, since time.Time) ([]Usage, error) {
	return c.UsageBetween(ctx, by, since, time.Time{})
}

// UsageBetween is like Usage, and leaves out the hour of until and all later ones. A zero until leaves out none.
func (c *Client) UsageBetween(ctx context.Context, by Grouping, since, until time.Time) ([]Usage, error) {
	query := between(since, until)
	query.Set("by", string(by))
	return get[[]Usage](ctx, c, "/usage", query)
}

// Period is the core-hours of the tasks that ended in one stretch of time.
type Period struct {
	Start    time.Time `json:"start"`
	Tasks    int       `json:"tasks"`
	Lent     float64   `json:"lent_core_hours"`
	Borrowed float64   `json:"borrowed_core_hours"`
	Own      float64   `json:"own_core_hours"`
	Allocation
}

// History lists the hours since a time in which tasks ended, oldest first.
func (c *Client) History(ctx context.Context, since time.Time) ([]Period, error) {
	return c.HistoryBetween(ctx, since, time.Time{})
}

// HistoryBetween is like History, with an until as in UsageBetween.
func (c *Client) HistoryBetween(ctx context.Context, since, until time.Time) ([]Period, error) {
	return get[[]Period](ctx, c, "/history", between(since, until))
}

func between(since, until time.Time) url.Values {
	query := url.Values{"since": {unixSeconds(since)}}
	if !until.IsZero() {
		query.Set("until", unixSeconds(until))
	}
	return query
}

func unixSeconds(t time.Time) string { return strconv.FormatInt(max(t.Unix(), 0), 10) }
