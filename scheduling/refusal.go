package scheduling

import (
	"fmt"
	"strings"
)

// Code names the reason for a refusal or a Verdict, for programs to act on. The sentence beside a
// code is for people and may be reworded, but a code keeps its meaning. Later versions add codes.
type Code string

// These codes say why none of a site's kinds of node can run a job.
const (
	CodeNoNodes           Code = "no_nodes"
	CodeTooFewCores       Code = "too_few_cores"
	CodeTooLittleMemory   Code = "too_little_memory"
	CodeTooLittleDisk     Code = "too_little_disk"
	CodeTooFewGPUs        Code = "too_few_gpus"
	CodeWrongGPUs         Code = "wrong_gpus"
	CodeKeptForGPUs       Code = "kept_for_gpus" // the nodes take only jobs that ask for a GPU
	CodeNoRoute           Code = "no_route"      // no partition allows the job
	CodeTooFewNodes       Code = "too_few_nodes"
	CodeTimeLimit         Code = "time_limit"
	CodeMissingCapability Code = "missing_capability"
	CodeRequirementUnmet  Code = "requirement_unmet"
)

// These codes say why a lender refuses a job that its nodes could run.
const (
	CodeNotLending        Code = "not_lending"
	CodeDiskFull          Code = "disk_full"
	CodeDraining          Code = "draining"
	CodeOwnerPresent      Code = "owner_present" // the machine's owner is using it
	CodeOutsideHours      Code = "outside_hours"
	CodeDenied            Code = "denied"   // by the admin's rules
	CodeCoreCap           Code = "core_cap" // one task needs more cores than the admin lends
	CodeGPUCap            Code = "gpu_cap"  // one task needs more GPUs than the admin lends
	CodeBudgetSpent       Code = "budget_spent"
	CodeBanned            Code = "banned"
	CodeCannotConfine     Code = "cannot_confine" // its nodes cannot hold a task to the admin's policy
	CodeNoFreeAccount     Code = "no_free_account"
	CodeTooManyTickets    Code = "too_many_tickets"
	CodeTooManyResults    Code = "too_many_results" // the home has not collected them
	CodeNoCacheRoom       Code = "no_cache_room"
	CodeFetchFailed       Code = "fetch_failed"         // the lender could not get or keep the job's inputs
	CodeBatchRefused      Code = "batch_refused"        // its batch system refuses the job's pilots on every route
	CodeNotPledged        Code = "not_pledged"          // it has no part of the job's reservation
	CodeGangWaitedTooLong Code = "gang_waited_too_long" // its slots have idled for the gang for as long as they may
	CodeRefused           Code = "refused"              // the lender sent no code that can be used
)

// These codes say why a home does not ask a site.
const (
	CodeSiteNotNamed     Code = "site_not_named"     // the job names other sites
	CodeSiteForbidden    Code = "site_forbidden"     // the home's admin sends no jobs there
	CodeNotApproved      Code = "not_approved"       // the home's admin has yet to approve the site
	CodeUnreachable      Code = "unreachable"        // also for a site that has some of the job's tasks
	CodeSoftwareMissing  Code = "software_missing"   // the job's tasks fail there at once
	CodeSiteFailing      Code = "site_failing"       // the site fails the tasks that it is given
	CodeInputsMissing    Code = "inputs_missing"     // no site is known to have them
	CodeInputsElsewhere  Code = "inputs_elsewhere"   // sites that have them come first
	CodeOtherShapesFirst Code = "other_shapes_first" // the home's other jobs have all its tickets
	CodeSlowLink         Code = "slow_link"          // inputs have been slow to reach it
	CodeOrigin           Code = "origin"             // the job is kept for that site
	CodeTooFewSlots      Code = "too_few_slots"      // the sites in reach could not start the whole gang
	CodeNotDrawn         Code = "not_drawn"
)

// These codes say what a job waits for at a site that has not turned it down.
const (
	CodeUnanswered         Code = "unanswered"
	CodeFetching           Code = "fetching"
	CodeWorkersStarting    Code = "workers_starting"
	CodeWorkersFailing     Code = "workers_failing"
	CodeBatchQueued        Code = "batch_queued"    // its batch system keeps a pilot waiting
	CodeBudgetPromised     Code = "budget_promised" // the tasks that run could use up a budget
	CodeOwnersDue          Code = "owners_due"      // its free workstations will probably not stay free for long enough
	CodePledged            Code = "pledged"         // its free cores are pledged to a reservation
	CodeReserved           Code = "reserved"        // the job's reservation has yet to begin, or is full
	CodeMustering          Code = "mustering"       // it has set slots aside for the gang
	CodeQueued             Code = "queued"
	CodeResultNotCollected Code = "result_not_collected"
	CodeAvailable          Code = "available" // nothing stands in the way of a job that is yet to be submitted
)

const maxCodeBytes = 64

// orRefused makes a code from another site safe to keep and to show. A well-formed code is kept even if
// this version does not know it. A missing or malformed one becomes CodeRefused.
func (c Code) orRefused() Code {
	const letters = "abcdefghijklmnopqrstuvwxyz0123456789_"
	if c == "" || len(c) > maxCodeBytes || strings.Trim(string(c), letters) != "" {
		return CodeRefused
	}
	return c
}

// refusal is a reason to turn a job down, as a code and as a sentence whose "it" is the lender. The
// zero value refuses nothing.
type refusal struct {
	code   Code
	reason string
}

func refusalf(code Code, format string, args ...any) refusal {
	return refusal{code, fmt.Sprintf(format, args...)}
}

func (r refusal) refuses() bool { return r != refusal{} }

// answer tells a home that its ticket is refused.
func (r refusal) answer(ticket TicketID) *Answer {
	// These may end at any moment, and no summary would show that.
	passing := r.code == CodeBanned || r.code == CodeBudgetSpent || r.code == CodeNotPledged
	return &Answer{Ticket: ticket, Standing: Refused, Code: r.code, Reason: r.reason, Passing: passing}
}
