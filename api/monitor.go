package api

import (
	"context"
	"net/http"
	"time"
)

// Status is what the site is doing just now, for all its users together.
type Status struct {
	// Version is that of the peer's program.
	Version   string    `json:"version"`
	StartedAt time.Time `json:"started_at"`
	// Problems is empty while the site is healthy.
	Problems []string `json:"problems"`
	// NotLending is as in Peer.
	NotLending string `json:"not_lending,omitempty"`
	// OpenJobs have not ended, and WaitingTasks are those of their tasks that wait for a slot.
	OpenJobs     int `json:"open_jobs"`
	WaitingTasks int `json:"waiting_tasks"`
	// OwnTasks are this site's tasks that run here.
	OwnTasks int    `json:"own_tasks"`
	Flows    []Flow `json:"flows"`
	// SetAside are the site's machines that have failed tasks, and get only an occasional one until that ends well.
	SetAside []SetAside `json:"set_aside,omitempty"`
	// Warnings say what the admin should look at, although the site works.
	Warnings []string `json:"warnings,omitempty"`
	// News names the members that await approval, and those that have joined in the last week.
	News []string `json:"news,omitempty"`
}

// SetAside is a machine that its site does not use for now.
type SetAside struct {
	Machine string `json:"machine"`
	// Failures counts those in a row, and Reason is that of the last.
	Failures int    `json:"failures"`
	Reason   string `json:"reason"`
	// OneUser says that only one user's tasks have failed there, so that it stays open to all others.
	OneUser bool `json:"one_user"`
	// TrialAt is from when it is tried again with one task.
	TrialAt time.Time `json:"trial_at"`
	// Gone says that its worker has ended, so that it is tried only if a new one connects.
	Gone bool `json:"gone"`
}

// Flow is the work between this site and another.
type Flow struct {
	Site string `json:"site"`
	ID   string `json:"id"`
	// Lent counts the other site's tasks that run here. Borrowed counts this site's tasks that run there.
	Lent     int `json:"lent_tasks"`
	Borrowed int `json:"borrowed_tasks"`
	// TicketsHere counts the other site's requests for slots here. TicketsThere counts this site's requests there.
	TicketsHere  int `json:"tickets_here"`
	TicketsThere int `json:"tickets_there"`
	// LentEnded and BorrowedEnded count the attempts that have ended since the peer started.
	LentEnded     int `json:"lent_ended"`
	BorrowedEnded int `json:"borrowed_ended"`
}

// Status describes the site's queue, health and flows.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return get[Status](ctx, c, "/status", nil)
}

// Link leads to the dashboard. It works once, and signs in whoever opens it first.
type Link struct {
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
	// Allows are the further rights of the browser that opens it.
	Allows []Right `json:"allows,omitempty"`
}

// SignIn returns a link to the dashboard, as the caller.
func (c *Client) SignIn(ctx context.Context) (Link, error) {
	return call[Link](ctx, c, http.MethodPost, "/signin", nil, nil)
}
