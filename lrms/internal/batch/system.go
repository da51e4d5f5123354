// Package batch does all that the drivers of batch systems have in common.
//
// Each driver supplies a System, which knows that batch system's commands and their output. Driver turns a System
// into an lrms.Batch:
//
//   - driver.go submits and cancels. It writes a record of each worker to disk first (record.go), so that
//     a peer which crashes finds its workers again.
//   - list.go compares those records with the batch system's queue, which it reads with one query.
//   - detect.go and group.go sort the nodes (machines.go) into kinds. layout.go finds each kind's nodes again in every
//     survey, routes.go the ways to ask for them, and kinds.go what is idle. prepare.go keeps a worker to its kind.
//   - runner.go runs the commands, with a timeout and, where needed, through sudo (account.go).
//   - script.go and spool.go get a worker's token to it unseen, and its errors back.
//
// A Driver starts no goroutine of its own. None of its mutexes is locked while a command runs.
package batch

import (
	"context"
	"net/url"
	"strings"
	"time"

	"forage/job"
	"forage/lrms"
)

// System is one batch system's commands.
type System interface {
	// Nodes lists every node once for each partition that it is in.
	Nodes(ctx context.Context) ([]Node, error)
	// Submit returns the batch job's ID.
	Submit(ctx context.Context, s *Submission) (string, error)
	// Query lists batch jobs with one command, among them all whose names have the prefix. If an account is given, only its
	// jobs are wanted.
	Query(ctx context.Context, prefix, account string) ([]Entry, error)
	// Cancel removes a batch job. One that is already gone is no error.
	Cancel(ctx context.Context, e Entry) error
	// Traits says how the system differs from others.
	Traits() Traits
}

// Open returns a System, or a *lrms.SettingError for a setting that means nothing to it.
type Open func(lrms.Settings) (System, error)

// Traits are the differences between systems that Driver has to know.
type Traits struct {
	// Name is the name of the batch system, for messages.
	Name string
	// Runner runs the system's commands.
	Runner *Runner
	// Sudo lists the programs that run as a worker's account.
	Sudo []string
	// Harmless is an argument with which each of those programs succeeds and does nothing. It is empty if there is
	// none.
	Harmless string
	// MultiNode says that one worker can hold several nodes.
	MultiNode bool
	// Spools says that each worker needs a Spool.
	Spools bool
	// ExitRecord says that workers run a SpoolScript. That script writes how the worker ended, which is needed for
	// systems that forget a job once it has left the queue.
	ExitRecord bool
	// Check, if set, looks for what else would keep the peer from using an account.
	Check func(ctx context.Context, account string) error
}

// Node is one machine in one partition.
type Node struct {
	Name, Partition string
	// Host is the name by which a job is kept off the node, if that is not Name. Several nodes may be parts of one host.
	Host        string
	Total, Idle job.Resources
	// Usable is false for a node that takes no new job.
	Usable bool
	// MemoryUncounted says that the system does not know the node's memory. Total has what is unused now.
	MemoryUncounted bool
	GPUModel        string
	Features        []string
	// GPUMemory is that of each GPU, if the system knows it. GPUTypes is set in place of GPUModel if there are several.
	GPUMemory int64
	GPUTypes  []GPUType
	// Arch is Go's name for the processor, if the system knows it.
	Arch string
	// FreeFor, if set, is the time until the node is reserved for something else.
	FreeFor time.Duration

	// The rest is of the partition. QOSTimes has the time limit of each QOS that sets one.
	job.Terms
	QOSTimes                     map[string]time.Duration
	Default, Preemptible, Hidden bool
}

// GPUType is those of a node's GPUs that are of one model.
type GPUType struct {
	Model       string
	Total, Idle int
}

// Submission is a checked request, whose Route and Limit are set. Only Command, Input and Require may hold arbitrary text.
type Submission struct {
	lrms.Request
	// Name is the name of the batch job.
	Name string
	Kind lrms.KindSettings
	// Allowed are the kind's hosts on the route that are not to be avoided, as far as they are known.
	Allowed []string
	// Options are the admin's further arguments: first those for the site, then those for the kind.
	Options []string
	Spool   Spool
}

// Label is Owner with all but letters, digits and .-_@ written as %XX, which is safe in any directive.
func (s *Submission) Label() string {
	return strings.NewReplacer("%40", "@", "+", "%20", "~", "%7E").Replace(url.QueryEscape(s.Owner))
}

// Warning is the time after its start at which the batch system should tell the worker to stop. A worker ends an
// overdue task 10 seconds before its Limit. If the signal came earlier than that, the task would count as evicted,
// and would be run again for ever.
func (s *Submission) Warning() time.Duration { return s.Limit - min(s.Limit/4, 3*time.Second) }

// Entry is one batch job.
type Entry struct {
	lrms.Worker // without Tag
	Name, Owner string
	// Parked says that a job that has Ended stays in the queue until it is cancelled.
	Parked bool
}

// Megabytes rounds up to the unit that batch systems count in.
func Megabytes(bytes int64) int64 { return (bytes + 1<<20 - 1) >> 20 }

// Seconds rounds a duration up to whole seconds.
func Seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
