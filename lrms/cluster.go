package lrms

import (
	"context"
	"errors"
	"time"

	"forage/job"
)

// Cluster is a Batch that follows its batch system as that changes. The driver of each batch system in this module is one.
type Cluster interface {
	Batch
	// Use replaces the kinds of node and the routes with those of other settings.
	Use(Settings) error
	// Drift says where the nodes differed from the settings, when Capacity last asked.
	Drift() []string
	// CheckRoutes asks the batch system whether it would take a worker on each route, and says where it would not. It submits
	// nothing. The guest account is as in Detection.
	CheckRoutes(ctx context.Context, guestAccount string) []string
}

// Route is one way to ask for a kind of node, with the terms that it has there.
type Route struct {
	job.Route
	job.Terms
	// Guests says that the route is for other sites' tasks. Otherwise it is for the site's own users.
	Guests bool
	// Rank orders the routes of all kinds together, the lowest first.
	Rank int
}

// Refusal is how far a batch system's refusal of a worker reaches. The zero value is no refusal.
type Refusal uint8

// The reaches of a refusal.
const (
	// RefusedRequest may be of the worker's size or time, so a smaller one may be taken.
	RefusedRequest Refusal = iota + 1
	// RefusedRoute is of the partition, the account or the QOS, whatever the size.
	RefusedRoute
	// RefusedForNow says that the account has too many jobs.
	RefusedForNow
)

// ErrUnanswered is wrapped by a Submit that has failed for want of an answer, which says nothing of the request.
var ErrUnanswered = errors.New("the batch system did not answer")

// RefusalError is a Submit that the batch system has turned down for certain, so the worker does not exist.
type RefusalError struct {
	Cause   error
	Refusal Refusal
}

func (e *RefusalError) Error() string { return e.Cause.Error() }
func (e *RefusalError) Unwrap() error { return e.Cause }

// Detection is what a driver's Detect is told beside the settings, and what it has to say beside its result.
type Detection struct {
	// KeepKinds brings the settings' kinds up to date, with the admin's changes. Otherwise they are replaced.
	KeepKinds bool
	// GuestAccount is the local account that submits other sites' workers at a shared site, and empty at a personal one.
	GuestAccount string
	// Notes are for the admin. They say what has changed, and what was left out.
	Notes []string
	// PreferredLimit is the time limit of the route that the site's own users get first, or 0.
	PreferredLimit time.Duration
}
