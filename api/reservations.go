package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"forage/job"
)

// ReservationRequest asks for room at a time to come. Cores, Memory, Disk and GPUs are those of the whole reservation.
type ReservationRequest struct {
	Cores int `json:"cores"`
	// TaskCores are never split over machines. With 0 that is one core, or as many as go with each GPU.
	TaskCores int `json:"task_cores,omitempty"`
	// Memory is the site's default for each core if it is 0.
	Memory  int64  `json:"memory_bytes,omitempty"`
	Disk    int64  `json:"disk_bytes,omitempty"`
	GPUs    int    `json:"gpus,omitempty"`
	GPUType string `json:"gpu_type,omitempty"`
	Require string `json:"require,omitempty"`
	// Sites, if given, are the only ones that may have a part of it.
	Sites   []string  `json:"sites,omitempty"`
	At      time.Time `json:"at"`
	Seconds float64   `json:"seconds"`
}

// The states of a Reservation.
const (
	ReservationUpcoming  = "upcoming"
	ReservationActive    = "active"
	ReservationEnded     = "ended"
	ReservationCancelled = "cancelled"
)

// Reservation is room that sites have pledged to a user.
type Reservation struct {
	ID       job.ID            `json:"id"`
	Owner    string            `json:"owner"`
	State    string            `json:"state"`
	Cores    int               `json:"cores"`
	Memory   int64             `json:"memory_bytes"`
	Disk     int64             `json:"disk_bytes"`
	GPUs     int               `json:"gpus"`
	BeginsAt time.Time         `json:"begins_at"`
	EndsAt   time.Time         `json:"ends_at"`
	Parts    []ReservationPart `json:"parts"`
	// MissingCores were pledged by a site that has been lost, and have not been replaced.
	MissingCores int `json:"missing_cores"`
	// Notes tell of lost sites and of their replacements, the oldest first.
	Notes []string `json:"notes"`
}

// ReservationPart is what one site has pledged.
type ReservationPart struct {
	Site  string `json:"site"`
	Cores int    `json:"cores"`
	// TaskCores are the most that one task can have there.
	TaskCores int `json:"task_cores"`
	// BestEffort says that the site's batch system is asked early, and does not promise the time.
	BestEffort bool `json:"best_effort"`
	// Silent says that the site does not answer.
	Silent bool `json:"silent"`
}

// ReservationFilter chooses among reservations. The zero value chooses the caller's open ones, or all open ones for the admin.
type ReservationFilter struct {
	// All adds those that have ended.
	All bool
	// Here lists what this site has pledged instead, to any site's users. It is for the admin.
	Here bool
}

// Reserve makes a reservation, all of it or none. If the time cannot be had, the Error has the earliest that can.
func (c *Client) Reserve(ctx context.Context, request *ReservationRequest) (Reservation, error) {
	return postJSON[Reservation](ctx, c, "/reservations", request)
}

// Reservations lists some, the last to begin first.
func (c *Client) Reservations(ctx context.Context, f ReservationFilter) ([]Reservation, error) {
	return get[[]Reservation](ctx, c, "/reservations",
		url.Values{"all": {strconv.FormatBool(f.All)}, "here": {strconv.FormatBool(f.Here)}})
}

// CancelReservation gives one up. Its tasks are evicted, and their jobs go on without it. The admin may also name another
// site's reservation, which ends this site's part of that.
func (c *Client) CancelReservation(ctx context.Context, id job.ID) (Reservation, error) {
	return call[Reservation](ctx, c, http.MethodPost, "/reservations/"+url.PathEscape(string(id))+"/cancel", nil, nil)
}
