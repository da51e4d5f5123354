package service

import (
	"context"
	"slices"

	"forage/api"
	"forage/internal/files"
	"forage/internal/peer/store"
)

// Tasks gets at single tasks: their logs (log.go), their outputs (this file), and while they run their files, signals
// and standard input (running.go).
type Tasks struct {
	*thisSite
	find     *finder
	data     *Data
	store    *store.Store
	cache    *files.Cache
	watchers *Watchers
	running  Running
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
	spec, err := ts.store.Spec(ctx, j)
	if err != nil {
		return target{}, err
	}
	return target{job: j, task: name.Task, number: name.Number}, checkTask(j, &spec, name.Task)
}

// findAttempt returns a target's attempt, or nil if there is none yet. It also reports whether a later one may follow.
func (ts *Tasks) findAttempt(ctx context.Context, t target) (found *store.Attempt, more bool, err error) {
	// The job is read before its attempts. If it has ended, then no attempt can be missing from what is read next.
	j, err := ts.store.Job(ctx, t.job.Job)
	if err != nil {
		return nil, false, err
	}
	attempts, err := ts.store.Attempts(ctx, &j, t.task, t.task, maxPage)
	if err != nil || len(attempts) == 0 {
		return nil, !j.State.Ended(), err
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
	t, err := ts.findTarget(ctx, c, name)
	if err != nil {
		return err
	}
	a, _, err := ts.findAttempt(ctx, t)
	if err != nil {
		return err
	}
	if a == nil || a.Outcome == nil || a.Outcome.Outputs == "" {
		return Refuse(api.CodeNoOutputs, "task %d of job %s has no outputs", t.task, t.job.Job)
	}
	err = ts.data.send(ctx, t.job.Owner, a.Outcome.Outputs, wanted)
	if err == nil && c.user == t.job.Owner {
		_ = ts.store.Fetched(t.job, t.task) // Without the mark, the owner is at worst warned for nothing.
	}
	if code := codeOf(err); code == api.CodeNoSuchData || code == api.CodeForbidden {
		why := "they had been delivered, and have since made room in the cache"
		if a.Outcome.Left {
			why = "they were left at " + ts.federation.Name(a.Lender) + ", which no longer has them"
		}
		return Refuse(api.CodeOutputsGone,
			"the outputs of task %d of job %s are gone: %s; submit the job again", t.task, t.job.Job, why)
	}
	return err
}
