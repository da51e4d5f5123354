// Package lrms defines what Forage asks of a local resource management system: a batch system, or just this
// machine.
//
// A Driver starts, lists and ends workers, and never sees a task. A worker is a Forage process that dials the
// peer, which then sends it tasks. A Batch is a Driver with what a batch system needs besides, and Settings
// (settings.go) is its part of config.toml.
//
// Each driver has a package below this one. Those for batch systems are short, because lrms/internal/batch does
// all that they have in common. A new driver needs its package, and one entry in internal/site/drivers. The tests
// in this folder hold every batch driver to the same behaviour, against a real batch system.
package lrms

import (
	"context"
	"strings"
	"time"

	"forage/internal/expr"
	"forage/job"
)

// Driver starts and ends workers. Each worker goes by a tag that the caller chooses beforehand, so
// that it can be found even if the caller crashes while submitting it.
type Driver interface {
	// Capacity describes the nodes on which workers can run.
	Capacity(ctx context.Context) ([]Kind, error)
	// Submit asks for a worker. After an error the worker may exist all the same, and List then shows it.
	Submit(ctx context.Context, request Request) error
	// List returns this site's workers in one query. A worker that it leaves out has ended or never
	// began. An error says nothing about any worker.
	List(ctx context.Context) ([]Worker, error)
	// Cancel ends a worker if it still runs, and cleans up after it, so call it for ended workers too. Once it has
	// succeeded, List omits the worker, and either none of its processes remains or a batch system has agreed to
	// end it. An unknown tag is no error.
	Cancel(ctx context.Context, tag string) error
}

// Batch is the driver of a batch system. Its methods may be called concurrently. It stores each
// cancellation, and List repeats those that the batch system has not carried out.
type Batch interface {
	Driver
	// Kinds returns the kinds in the settings as Capacity last found them, with nothing idle, and asks the batch system nothing.
	Kinds() []Kind
	// CheckAccount tells whether workers can be submitted as a local account. It submits nothing,
	// and its error gives the sudoers rule.
	CheckAccount(ctx context.Context, account string) error
	// SudoRule returns the line of sudoers that lets the account peer submit as those of runAs,
	// which is a list such as "%forage, forage-guest".
	SudoRule(peer, runAs string) (string, error)
}

// Kind describes nodes that are alike.
type Kind struct {
	Name       string
	Attributes expr.Attributes
	Node       job.Resources // of each node
	Nodes      int
	// Free is what the system has not allocated to any job, summed over all nodes.
	Free job.Resources
	// Idle is Free node by node, for a batch system. Drained and down nodes are left out.
	Idle []job.Resources
	// MaxTime is the longest that a worker may run; 0 sets no limit.
	MaxTime time.Duration
	// MaxNodes is the most nodes that one worker of a batch system may hold: at least 1.
	MaxNodes int

	// Hosts lists the nodes of a batch system, like "c[1-16]".
	Hosts string
	// Routes lead to them: first those of the site's own users, then those of guests, and each in the order of preference.
	Routes []Route
	// Vacancies are Idle, with what else is known of each node.
	Vacancies []job.Vacancy
	// SharedNodes counts the nodes that an earlier kind has too, for another type of their GPUs.
	SharedNodes int
}

// Request describes a worker to start.
type Request struct {
	// Tag has only letters, digits and hyphens.
	Tag string
	// Command starts with an absolute path. HTCondor sends that file along; elsewhere the nodes must
	// have it. It runs on the first node, in a directory that may be shared or read-only, with the
	// batch system's own variables, PATH, HOME and USER. Of the peer's environment it gets at most
	// PATH and what says where the batch system is.
	Command []string
	// Input is the worker's standard input. It holds a token, so no other user may see it.
	Input []byte

	// The rest is for batch systems.

	// Kind names one of the driver's kinds.
	Kind string
	// Needs is what the worker holds. The driver adds Margin to its time, up to the kind's MaxTime.
	Needs job.Needs
	// Account is the local account to submit as, through sudo unless it is empty or the peer's own.
	Account string
	// Owner is the user@site for whom it runs. It is another site's text, so a driver must escape it.
	Owner string
	// Avoid are nodes that the worker must not be put on. Each must pass IsNodeName.
	Avoid []string
	// Route is how to ask for the kind. If it is zero, the kind's first route is taken.
	Route job.Route
	// Limit, if set, is the time to ask for in place of that of Needs with its Margin. LeastLimit, if set, is one to which the
	// batch system may cut that, in order to start the worker sooner.
	Limit, LeastLimit time.Duration
	// Require is the condition that its tasks have set, from which a driver can tell which of the kind's features they need.
	Require string
	// Reservation, if set, is the batch system's own in which the worker is to run. Only the Slurm driver is ever given one.
	Reservation string
}

// IsNodeName reports whether a name is one that every batch system takes as a single node, and as nothing more.
func IsNodeName(name string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"
	return name != "" && len(name) <= 253 && strings.Trim(name, letters) == ""
}

// Margin is the time that a worker has beyond its needs, to start and to return its last result.
const Margin = 2 * time.Minute

// State is where a worker stands with the system that runs it.
type State uint8

// The states of a worker, in order.
const (
	Queued State = iota + 1
	Running
	Ended
)

// Cause is why a worker ended.
type Cause uint8

// The causes of a worker's end.
const (
	// Exited is an exit with status 0.
	Exited Cause = iota + 1
	// Evicted is the batch system's doing: preemption, the time limit, a lost node, an admin's removal.
	Evicted
	// Failed is any other end, including a hold or error state that the worker would not leave unaided.
	Failed
)

// Worker is what a driver knows of one worker.
type Worker struct {
	Tag string
	// State is Queued or Running, never Ended, when the batch system's state is not known to the driver.
	State State
	// Reason says why it waits or has ended.
	Reason string
	// Cause is set once a worker of a batch system has ended.
	Cause Cause
	// Output is the end of what an ended worker wrote to its standard error, if that can be had.
	Output string
	// ID is the batch system's name for the worker, for an admin to look up.
	ID string
	// Starting says that a Queued worker has its nodes, which are being made ready.
	Starting bool
	// Refusal is set if a worker has Failed because the batch system would never start it.
	Refusal Refusal
	// Cores and GPUs are those allocated to it on all nodes together, and Ran is for how long. Each is 0 if it is not known.
	Cores, GPUs int
	Ran         time.Duration
}
