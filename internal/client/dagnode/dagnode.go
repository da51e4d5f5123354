// Package dagnode runs one node of a DAGMan graph, inside the task of its step: the PRE script, the node's jobs, and the POST
// script. The task has the DAG's folder as its own, and is free to run at any site.
//
// It never waits. It submits the node's jobs and pauses (job.Pause), and the home runs it again when they have ended. It also
// pauses after the PRE script, so that the script's changes are in the folder before those of the jobs. All that it remembers
// across a pause is a note (note.go). A node that fails exits with the code that DAGMan would give it, and the home's retries
// then repeat the whole node.
package dagnode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"forage/api"
	"forage/internal/client/jobfile"
	"forage/internal/client/jobfile/condor"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// DAGMan has these values for what has no exit code.
const (
	noPreScript  = -1
	notSubmitted = -1001
	removed      = -1002
	skipped      = -1004
)

// homeIsAwayPause is how long the node waits before it repeats a stage in which its home has gone away.
const homeIsAwayPause = 5 * time.Second

// Runner runs a node up to its next pause, or to its end.
type Runner struct {
	Node           *condor.LateNode
	Client         *api.Client
	Builder        *jobfile.Builder
	Stdout, Stderr io.Writer

	note  note
	retry int
	steps stepCounts
}

// Run returns the task's exit code.
func (r *Runner) Run(ctx context.Context) (int, error) {
	if err := r.recall(); err != nil {
		return 0, err
	}
	next := r.note.Next
	code, err := r.runStage(ctx)
	if errors.Is(err, api.ErrUnreachable) {
		r.note.Next = next
		return r.pause(homeIsAwayPause), nil
	}
	return code, err
}

func (r *Runner) runStage(ctx context.Context) (int, error) {
	switch {
	case r.note.Next == beforeJobs && r.Node.Pre != nil:
		return r.runPre(ctx)
	case r.note.Next == beforeJobs || r.note.Next == atJobs:
		return r.startJobs(ctx)
	}
	return r.conclude(ctx)
}

func (r *Runner) say(format string, args ...any) {
	fmt.Fprintf(r.Stderr, "forage: node %s: %s\n", r.Node.Name, fmt.Sprintf(format, args...))
}

func (r *Runner) pause(length time.Duration) int {
	fmt.Fprintln(r.Stderr, job.Pause{For: length, Note: r.note.String()})
	return job.PauseExitCode
}

func (r *Runner) runPre(ctx context.Context) (int, error) {
	pre := r.Node.Pre
	r.note.PreReturn = r.runScript(ctx, "PRE", pre, nil)
	switch code := exitCodeOf(r.note.PreReturn); {
	case pre.DeferFor > 0 && code == pre.DeferCode:
		return r.pause(pre.DeferFor), nil
	case code == 0:
		r.note.Next = atJobs
		return r.pause(0), nil
	case code == r.Node.PreSkip:
		r.say("the rest is skipped, as PRE_SKIP says")
		return 0, nil
	case r.Node.AlwaysRunPost && r.Node.Post != nil:
		r.note.Next, r.note.Return = withoutJobs, skipped
		return r.conclude(ctx)
	default:
		return code, nil
	}
}

func (r *Runner) startJobs(ctx context.Context) (int, error) {
	r.note.Next = withoutJobs
	if r.Node.IsNoop {
		return r.conclude(ctx)
	}
	id, err := r.submit(ctx)
	if errors.Is(err, api.ErrUnreachable) {
		return 0, err
	} else if err != nil {
		r.say("%v", err)
		r.note.Return = notSubmitted
		return r.conclude(ctx)
	}
	r.say("submitted job %s", id)
	r.note.Next, r.note.Job, r.note.Unsure = afterJobs, id, ""
	return r.pause(0), nil
}

func (r *Runner) submit(ctx context.Context) (job.ID, error) {
	if id := r.note.Unsure; id != "" {
		if _, err := r.Client.Job(ctx, id); err == nil || errors.Is(err, api.ErrUnreachable) {
			return id, err
		}
	}
	plan, err := draft.NewPlan()
	if err != nil {
		return "", err
	}
	try := condor.Try{Retry: r.retry, Cluster: r.note.Cluster, FailedNodes: r.steps.failed}
	if try.Done, err = r.rescue(ctx); err != nil {
		return "", err
	}
	if err := r.Node.Read(plan, try); err != nil {
		return "", err
	}
	submission, err := r.Builder.Build(ctx, plan)
	var receipt api.Receipt
	if err == nil {
		submission.ID = cmp.Or(submission.ID, job.NewID())
		r.note.Unsure = submission.ID
		receipt, err = r.Builder.Inputs.Submit(ctx, r.Client, submission)
	}
	for _, warning := range append(plan.Warnings, receipt.Warnings...) {
		r.say("warning: %s", warning)
	}
	return receipt.ID, err
}

// rescue names the steps that have succeeded in the last try of a sub-DAG that failed. DAGMan runs only the others again.
func (r *Runner) rescue(ctx context.Context) (map[string]bool, error) {
	if !r.Node.IsGraph || r.note.Job == "" {
		return nil, nil
	}
	last, err := r.Client.Brief(ctx, r.note.Job, 0)
	if errors.Is(err, api.ErrUnreachable) { // after any other error the job has been removed, and all steps run again
		return nil, err
	}
	done := map[string]bool{}
	for _, step := range last.Steps {
		done[step.Name] = step.State == job.Succeeded && last.State != job.Succeeded
	}
	return done, nil
}

// conclude decides the node's result: that of its POST script if it has one, and otherwise that of its jobs.
func (r *Runner) conclude(ctx context.Context) (int, error) {
	found := &results{value: r.note.Return}
	if r.note.Next != withoutJobs {
		var err error
		if found, err = r.readResults(ctx); err != nil {
			return 0, err
		}
	}
	if r.note.Next == afterJobs {
		if r.Node.Hold != nil && found.wouldBeHeld {
			r.runScript(ctx, "HOLD", r.Node.Hold, found)
		}
		r.say("%s", found.summary)
		r.note.Next = atPost
	}
	post := r.Node.Post
	if post == nil {
		return exitCodeOf(found.value), nil
	}
	code := exitCodeOf(r.runScript(ctx, "POST", post, found))
	if post.DeferFor > 0 && code == post.DeferCode {
		return r.pause(post.DeferFor), nil
	}
	return code, nil
}

// recall reads what the home says of the node's earlier runs.
func (r *Runner) recall() (err error) {
	if r.retry, err = strconv.Atoi(os.Getenv(job.RetryVariable)); err != nil {
		return errors.New("only a step of a DAG runs this command")
	}
	s := &r.steps
	if _, err := fmt.Sscan(os.Getenv(job.StepsVariable), &s.all, &s.running, &s.succeeded, &s.failed, &s.cancelled); err != nil {
		return fmt.Errorf("%s: %w", job.StepsVariable, err)
	}
	r.note, err = parseNote(os.Getenv(job.NoteVariable), os.Getenv(job.ResumedVariable) == "true")
	return err
}

// stepCounts are those of the node's workflow.
type stepCounts struct{ all, running, succeeded, failed, cancelled int }

// exitCodeOf turns one of DAGMan's return values into the shell's. DAGMan has -N for the signal N.
func exitCodeOf(value int) int {
	switch {
	case value <= notSubmitted:
		return 1
	case value < 0:
		return exitSignal - value
	}
	return value
}

const exitSignal = 128
