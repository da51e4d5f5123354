package api

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"forage/job"
)

// Guest is a task of another site that has a slot here.
type Guest struct {
	// ID names this attempt at this site, here and in the audit log.
	ID string `json:"id"`
	// Owner is user@site.
	Owner string `json:"owner"`
	// Job and Task are what the owner knows it by.
	Job     job.ID   `json:"job"`
	Task    int      `json:"task"`
	Name    string   `json:"name"`
	Command []string `json:"command"` // cut short if it is long
	// State is staging, running, returning or stopping.
	State string `json:"state"`
	Node  string `json:"node"`
	// BatchJob is the batch system's ID of the pilot that runs it.
	BatchJob string    `json:"batch_job,omitempty"`
	Since    time.Time `json:"since"`
	// Cores, GPUs and Memory are what it was given, on all of its nodes.
	Cores       int     `json:"cores"`
	GPUs        int     `json:"gpus"`
	Memory      int64   `json:"memory_bytes"`
	TimeSeconds float64 `json:"time_limit_seconds"`
	// Use is null unless the task runs, and its worker has answered in time.
	Use *GuestUse `json:"use"`
}

// GuestUse is what a guest has used so far, on its first node.
type GuestUse struct {
	CPUSeconds float64 `json:"cpu_seconds"`
	PeakMemory int64   `json:"peak_memory_bytes"`
	// PIDs are its first processes, as the node numbers them.
	PIDs []int `json:"pids"`
}

// Guests lists the other sites' tasks here, the oldest first.
func (c *Client) Guests(ctx context.Context) ([]Guest, error) {
	return get[[]Guest](ctx, c, "/guests", nil)
}

// KillGuest ends another site's task for good. Its owner is told the reason, which may be empty.
func (c *Client) KillGuest(ctx context.Context, id, reason string) (Guest, error) {
	return call[Guest](ctx, c, http.MethodPost, "/guests/kill", url.Values{"id": {id}, "reason": {reason}}, nil)
}

// Ban keeps out the tasks of another site, or of one of its users.
type Ban struct {
	// Who is a site's name, or user@site.
	Who    string    `json:"who"`
	SiteID string    `json:"site_id"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
	// By is the admin's account.
	By string `json:"by"`
}

// Banned is a ban that has just been made.
type Banned struct {
	Ban
	// Evicted counts the tasks that it stops.
	Evicted int `json:"evicted"`
}

// Bans lists those in force.
func (c *Client) Bans(ctx context.Context) ([]Ban, error) { return get[[]Ban](ctx, c, "/bans", nil) }

// Ban refuses the tasks of a site or a user@site, and evicts those that run. The owners are told the reason, which may be empty.
func (c *Client) Ban(ctx context.Context, who, reason string) (Banned, error) {
	return call[Banned](ctx, c, http.MethodPost, "/bans", url.Values{"who": {who}, "reason": {reason}}, nil)
}

// Unban lifts a ban, and returns those that remain.
func (c *Client) Unban(ctx context.Context, who string) ([]Ban, error) {
	return call[[]Ban](ctx, c, http.MethodPost, "/bans/lift", url.Values{"who": {who}}, nil)
}

// Budget is how far one of the site's budgets has been used in its present period.
type Budget struct {
	// For is like "site north".
	For string `json:"for"`
	// Unit is "core-hours" or "GPU-hours", and Per is "day", "week" or "month".
	Unit  string  `json:"unit"`
	Per   string  `json:"per"`
	Hours float64 `json:"hours"`
	Spent float64 `json:"spent_hours"`
	// Promised is what the running tasks would add, if each ran to its time limit.
	Promised float64   `json:"promised_hours"`
	Renews   time.Time `json:"renews"`
}

// Budgets lists those of config.toml.
func (c *Client) Budgets(ctx context.Context) ([]Budget, error) {
	return get[[]Budget](ctx, c, "/budgets", nil)
}
