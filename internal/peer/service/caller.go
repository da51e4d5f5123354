package service

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"

	"forage/api"
	"forage/internal/peer/store"
	"forage/internal/task/account"
	"forage/job"
	"forage/scheduling"
)

// Caller is whoever asks. Only Callers makes one, from what the kernel or a lender's key says, so nothing in a
// request can change it. The zero value is nobody, who has no level of access.
type Caller struct {
	user string
	uid  int
	// admin is set for root, and for the account that runs the peer.
	admin bool
	// task is set for a running task, which speaks for its job's owner.
	task *taskCaller
	// keptFor is set for a visitor, and for a task of a visitor's job. It is the visitor's own site.
	keptFor scheduling.SiteID
}

type taskCaller struct {
	job    job.ID
	number int64
	claim  *TaskClaim
	// spec is the job's brief.
	spec *job.Spec
	// foreign says that another site could be putting words in the task's mouth. Either the task runs at that site,
	// or its job was submitted by a task that did.
	foreign bool
}

// User names the local account on whose behalf the caller acts.
func (c Caller) User() string { return c.user }

// UID is the number of that account, unless the caller is a task.
func (c Caller) UID() int { return c.uid }

// IsVisitor reports whether the caller is a user of another site.
func (c Caller) IsVisitor() bool { return c.keptFor != "" && c.task == nil }

// nameHere translates the numbers by which a kept task knows its own job. It returns any other name as it is.
func (c Caller) nameHere(name string) string {
	number, err := strconv.ParseInt(name, 10, 64)
	if err != nil || c.task == nil {
		return name
	}
	position := number - c.task.spec.NumberSeen(c.task.job, c.task.number)
	if position >= 0 && position < int64(c.task.spec.Numbers()) {
		return strconv.FormatInt(c.task.number+position, 10)
	}
	return name
}

// foreign reports whether the caller is trusted only with data, and with the jobs that its own job has submitted.
func (c Caller) foreign() bool { return c.task != nil && c.task.foreign }

// Access is a level of trust. A caller of one level may do all that the lower levels may.
type Access int

// The levels, from the lowest. The zero value is none of them, so an operation without a level is open to nobody.
const (
	// AnyTask is a running task, wherever it runs.
	AnyTask Access = iota + 1
	// HomeTask is a running task that no other site has had a hand in, or a visitor.
	HomeTask
	// User is a person with an account at this site.
	User
	// Admin is root, or the account that runs the peer.
	Admin
)

func (c Caller) level() Access {
	switch {
	case c.user == "":
		return 0
	case c.foreign():
		return AnyTask
	case c.task != nil || c.keptFor != "":
		return HomeTask
	case c.admin:
		return Admin
	}
	return User
}

// Require refuses a caller whose level is lower than the one given.
func (c Caller) Require(needed Access) error {
	switch {
	case needed >= AnyTask && c.level() >= needed:
		return nil
	case c.task != nil:
		return Refuse(api.CodeNotForTasks,
			"a task may get and put data, submit jobs, and follow those by their IDs; run this command outside the job")
	}
	return notAdmin("do that")
}

// requireAdmin is for a use case that only in some forms is the admin's alone. It names the form in its refusal.
func (c Caller) requireAdmin(what string) error {
	if c.level() == Admin {
		return nil
	}
	return notAdmin(what)
}

func notAdmin(what string) error {
	return Refuse(api.CodeNotAdmin, "only this site's admin may %s; run it as root, or as the account that runs the peer", what)
}

// Callers finds out who is asking.
type Callers struct {
	self      scheduling.SiteID
	store     *store.Store
	accounts  Accounts
	processes Processes
}

// CheckProcess refuses a process that belongs to a running task. A task that runs under the peer's own account would
// otherwise be taken for the admin. Call it as soon as a process connects, before the process can have ended.
func (cs *Callers) CheckProcess(pid int) error {
	if cs.processes.InTask(pid) {
		return Refuse(api.CodeNotForTasks,
			"a running task may not use the peer's socket; leave out --dir, and forage uses the task's own")
	}
	return nil
}

// Local returns the caller with a user ID, for a process that has passed CheckProcess. It may ask a slow name service.
func (cs *Callers) Local(uid int) (Caller, error) {
	user := account.UserName(uid)
	// Another site's task of several nodes can start processes that CheckProcess does not know of.
	if cs.accounts.IsGuest(user) {
		return Caller{}, Refuse(api.CodeForbidden, "%s runs other sites' tasks and may not use the peer; use your own account", user)
	}
	return Caller{user: user, uid: uid, admin: uid == 0 || uid == os.Getuid()}, nil
}

// TaskClaim is a lender's word that a connection comes from an attempt that it runs. One goroutine at a time may
// pass it to Task, and any may pass it to IsOver.
type TaskClaim struct {
	Lender  scheduling.SiteID
	Attempt job.AttemptID
	// spec is remembered from the first request, since it may be large.
	spec *job.Spec
}

// Task returns the caller behind a claim, if the attempt is still open and that lender has it.
func (cs *Callers) Task(ctx context.Context, claim *TaskClaim) (Caller, error) {
	j, err := cs.jobOf(ctx, claim)
	if err != nil {
		return Caller{}, err
	}
	if claim.spec == nil {
		spec, err := cs.store.Brief(ctx, &j)
		if err != nil {
			return Caller{}, err
		}
		claim.spec = &spec
	}
	foreign := claim.Lender != cs.self || claim.spec.Confined
	task := &taskCaller{job: j.Job, number: j.Seq, claim: claim, spec: claim.spec, foreign: foreign}
	return Caller{user: j.Owner, task: task, keptFor: j.KeptFor}, nil
}

// IsOver reports whether a claim's attempt has certainly ended, or been cancelled or given up.
func (cs *Callers) IsOver(ctx context.Context, claim *TaskClaim) bool {
	_, err := cs.jobOf(ctx, claim)
	return codeOf(err) == api.CodeAttemptOver
}

func (cs *Callers) jobOf(ctx context.Context, claim *TaskClaim) (store.Job, error) {
	j, err := cs.store.Job(ctx, claim.Attempt.Job)
	var attempts []store.Attempt
	if err == nil {
		attempts, err = cs.store.Attempts(ctx, &j, claim.Attempt.Task, claim.Attempt.Task, maxPage)
	}
	if err != nil && !errors.Is(err, store.ErrNoJob) {
		return j, err
	}
	isClaimed := func(a store.Attempt) bool {
		return a.ID == claim.Attempt && a.Lender == claim.Lender && a.Phase != job.PhaseEnded && !a.TaskEnded
	}
	if !slices.ContainsFunc(attempts, isClaimed) {
		return j, Refuse(api.CodeAttemptOver, "this attempt has been cancelled or given up at its home, and can ask for nothing more")
	}
	return j, nil
}
