package api

import "time"

// Error is the body of every response that is not a success.
type Error struct {
	// Status is the status of the HTTP response.
	Status int `json:"-"`
	// Code names the kind of failure, for programs. A peer from before there were codes leaves it empty.
	Code ErrorCode `json:"code"`
	// Message says what failed and what to do, for people. Its wording may change.
	Message string `json:"error"`
	// Earliest, with CodeNotReserved, is the first time at which the reservation could begin, if there is one.
	Earliest *time.Time `json:"earliest,omitempty"`
}

// Error returns the message, which says what failed and what to do.
func (e *Error) Error() string { return e.Message }

// ErrorCode names a kind of failure. A code keeps its meaning for ever, and later versions may add codes.
// docs/api.md explains each.
type ErrorCode string

// These codes say that the request itself is at fault.
const (
	CodeBadRequest ErrorCode = "bad_request"
	CodeBadJob     ErrorCode = "bad_job"
	CodeTooLarge   ErrorCode = "too_large"
	CodeBadUpload  ErrorCode = "bad_upload"
	CodeBadHost    ErrorCode = "bad_host"
)

// These codes say that the caller may not do what it asks.
const (
	CodeNotSignedIn ErrorCode = "not_signed_in"
	CodeNotAdmin    ErrorCode = "not_admin"
	CodeForbidden   ErrorCode = "forbidden"
	CodeNotForTasks ErrorCode = "not_for_tasks"
	CodeAttemptOver ErrorCode = "attempt_over"
)

// These codes say that something which the request names does not exist.
const (
	CodeNoSuchRoute       ErrorCode = "no_such_route"
	CodeNoSuchJob         ErrorCode = "no_such_job"
	CodeNoSuchTask        ErrorCode = "no_such_task"
	CodeNoSuchData        ErrorCode = "no_such_data"
	CodeNoSuchSite        ErrorCode = "no_such_site"
	CodeNoSuchShare       ErrorCode = "no_such_share"
	CodeNoSuchReservation ErrorCode = "no_such_reservation"
	CodeNoOutputs         ErrorCode = "no_outputs"
	CodeOutputsGone       ErrorCode = "outputs_gone"
)

// These codes say that the request does not fit the state of a job, of some data, or of the site.
const (
	CodeDuplicateJob  ErrorCode = "duplicate_job"
	CodeAwaitsFailure ErrorCode = "awaits_failure"
	CodeNoSiteFits    ErrorCode = "no_site_fits"
	CodeCannotChange  ErrorCode = "cannot_change"
	CodeCannotRetry   ErrorCode = "cannot_retry"
	CodeStillStopping ErrorCode = "still_stopping"
	CodeNotRunning    ErrorCode = "not_running"
	CodeTaskRefused   ErrorCode = "task_refused"
	CodeUploadExpired ErrorCode = "upload_expired"
	CodeDataInUse     ErrorCode = "data_in_use"
	CodeDataSet       ErrorCode = "data_set"
	CodeNotReserved   ErrorCode = "not_reserved"
	CodeNotMember     ErrorCode = "not_member"
	CodeNotRevoked    ErrorCode = "not_revoked"
	CodeNotAmended    ErrorCode = "not_amended"
	CodeNotReloaded   ErrorCode = "not_reloaded"
	CodeNoDashboard   ErrorCode = "no_dashboard"
)

// These codes say that a site is at a limit or has a fault. The same request may succeed later.
const (
	CodeTooManyJobs        ErrorCode = "too_many_jobs"
	CodeTooManyConnections ErrorCode = "too_many_connections"
	CodeDiskFull           ErrorCode = "disk_full"
	CodeCacheFull          ErrorCode = "cache_full"
	CodeKeepsTooMuch       ErrorCode = "keeps_too_much" // a job's home stores all that it may for this site
	CodeHomeAway           ErrorCode = "home_away"      // the site that keeps the job cannot be reached
	CodeSiteUnreachable    ErrorCode = "site_unreachable"
	CodeDataDamaged        ErrorCode = "data_damaged"
	CodeStoreUnreadable    ErrorCode = "store_unreadable"
	CodeUnhealthy          ErrorCode = "unhealthy"
	CodeStopping           ErrorCode = "stopping"
	CodeInternal           ErrorCode = "internal"
)
