package service

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"forage/api"
	"forage/internal/files"
	"forage/internal/peer/store"
	"forage/internal/streams"
	"forage/job"
)

// Tasks gets at single tasks: their logs (log.go), their outputs (this file), and while they run their files, signals
// and standard input (running.go), and streams (streams.go).
type Tasks struct {
	*thisSite
	find     *finder
	data     *Data
	store    *store.Store
	cache    *files.Cache
	watchers *Watchers
	running  Running
	streams  streams.Counts[string] // by user
}

// AttemptName is a caller's name for one attempt.
type AttemptName struct {
	Job  string
	Task int
	// Number counts from 1. With 0 it means the attempt that gave the task's result, or else the latest.
	Number int
}

// target is an attempt that a caller may see. It may not have been made yet.
type target struct {
	job    *store.Job
	task   int
	number int
}

func (ts *Tasks) findTarget(ctx context.Context, c Caller, name AttemptName) (target, error) {
	j, err := ts.find.job(ctx, c, name.Job)
	if err != nil {
		return target{}, err
	}
	t := target{job: j, task: name.Task, number: name.Number}
	return t, ts.checkTarget(ctx, t)
}

func (ts *Tasks) checkTarget(ctx context.Context, t target) error {
	spec, err := ts.store.Brief(ctx, t.job)
	if err != nil {
		return err
	}
	return checkTask(t.job, &spec, t.task)
}

// findAttempt returns a target's attempt, or nil if there is none yet. It also reports whether a later one may follow.
func (ts *Tasks) findAttempt(ctx context.Context, t target) (found *store.Attempt, more bool, err error) {
	// The job is read before its attempts. If it has ended, then no attempt can be missing from what is read next.
	j, err := ts.store.Job(ctx, t.job.Job)
	if err != nil {
		return nil, false, err
	}
	t.job = &j
	return ts.chooseAttempt(ctx, t)
}

// chooseAttempt is findAttempt for a target whose job has just been read.
func (ts *Tasks) chooseAttempt(ctx context.Context, t target) (found *store.Attempt, more bool, err error) {
	attempts, err := ts.store.Attempts(ctx, t.job, t.task, t.task, maxPage)
	if err != nil || len(attempts) == 0 {
		return nil, !t.job.State.Ended(), err
	}
	last := len(attempts) - 1
	at := t.number - 1
	if t.number == 0 {
		at = slices.IndexFunc(attempts, func(a store.Attempt) bool { return a.Final })
	}
	if at < 0 {
		at = last
	}
	taskIsOpen := !attempts[last].TaskEnded
	if at > last {
		return nil, taskIsOpen, nil
	}
	return &attempts[at], !attempts[at].Final && (taskIsOpen || at < last), nil
}

// Outputs sends the outputs of an attempt, as Data.Content sends a file.
func (ts *Tasks) Outputs(ctx context.Context, c Caller, name AttemptName, wanted ContentRequest) error {
	j, err := ts.find.job(ctx, c, name.Job)
	if err != nil {
		return err
	}
	t := target{job: j, task: name.Task, number: name.Number}
	a, _, err := ts.chooseAttempt(ctx, t)
	if err != nil {
		return err
	}
	if a == nil || a.Outcome == nil || a.Outcome.Outputs == "" {
		return cmp.Or[error](ts.checkTarget(ctx, t), Refuse(api.CodeNoOutputs, "task %d of job %s has no outputs", t.task, t.job.Job))
	}
	err = ts.sendOutputs(ctx, t.job.Owner, a.Outcome, wanted)
	if err == nil && c.user == t.job.Owner && !wanted.Looking {
		_ = ts.store.Fetched(t.job, t.task) // Without the mark, the owner is at worst warned for nothing.
	}
	code := codeOf(err)
	lenderHasLeft := code == api.CodeSiteUnreachable && a.Outcome.Left && slices.Contains(ts.federation.Excluded(), a.Lender)
	if code == api.CodeNoSuchData || code == api.CodeForbidden || lenderHasLeft {
		why := "they had been delivered, and have since made room in the cache"
		if lenderHasLeft {
			why = "they were left at " + ts.federation.Name(a.Lender) + ", which is no longer a member"
		} else if a.Outcome.Left {
			why = "they were left at " + ts.federation.Name(a.Lender) + ", which no longer has them"
		}
		return Refuse(api.CodeOutputsGone,
			"the outputs of task %d of job %s are gone: %s; submit the job again", t.task, t.job.Job, why)
	}
	return err
}

// sendOutputs skips the search for a copy and for a right where it can, since outputs that came home are their job's owner's.
func (ts *Tasks) sendOutputs(ctx context.Context, owner string, outcome *job.Outcome, wanted ContentRequest) error {
	if !outcome.Left && !wanted.Damaged {
		if err := ts.data.sendCached(outcome.Outputs, wanted); err == nil {
			return nil
		} else if !errors.Is(err, files.ErrMissing) {
			return ts.data.unavailable(owner, outcome.Outputs, err)
		}
	}
	return ts.data.send(ctx, owner, outcome.Outputs, wanted)
}
