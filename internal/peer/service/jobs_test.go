package service_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"forage/api"
	"forage/internal/peer/peertest"
	"forage/internal/peer/service"
	"forage/job"
	"forage/scheduling"
)

// expect compares the code of an error. An empty code expects no error.
func expect(t *testing.T, what string, err error, want api.ErrorCode) {
	t.Helper()
	refusal, refused := errors.AsType[*service.Error](err)
	if want == "" && err != nil || want != "" && (!refused || refusal.Code != want) {
		t.Errorf("%s: want the code %q, got %#v", what, want, err)
	}
}

// failure drops a result, so that a call fits into expect.
func failure[T any](_ T, err error) error { return err }

func simple() *api.Submission { return &api.Submission{Spec: job.Spec{Command: []string{"true"}}} }

func submit(t *testing.T, s *peertest.Site, c service.Caller, submission *api.Submission) string {
	t.Helper()
	receipt, err := s.Submissions.Submit(t.Context(), c, submission)
	if err != nil {
		t.Fatal(err)
	}
	return string(receipt.ID)
}

func TestOnlyItsOwnerAndTheAdminGetAtAJob(t *testing.T) {
	s, ctx := peertest.New(t), t.Context()
	id := submit(t, s, s.Ada, simple())
	attempt, task := service.AttemptName{Job: id}, service.TaskName{Job: id}
	awaiting := simple()
	awaiting.After = []job.ID{job.ID(id)}
	reading := simple()
	reading.Inputs = []job.Input{{Path: "in", From: job.ID(id)}}
	foreign := s.Task("north", job.Spec{})
	for c, want := range map[*service.Caller]api.ErrorCode{&s.Bob: api.CodeForbidden, &foreign: api.CodeNotForTasks} {
		for what, err := range map[string]error{
			"get": failure(s.Jobs.Get(ctx, *c, id)), "details": failure(s.Jobs.Details(ctx, *c, id, service.TaskRange{})),
			"why": failure(s.Jobs.Why(ctx, *c, id)), "wait": failure(s.Jobs.Wait(ctx, *c, id)),
			"progress": failure(s.Jobs.Progress(ctx, *c, id)), "cancel": failure(s.Jobs.Cancel(ctx, *c, id, "", false)),
			"release": failure(s.Jobs.Release(ctx, *c, id)), "retry": failure(s.Jobs.Retry(ctx, *c, id, &api.Repair{})),
			"log":     s.Tasks.Log(ctx, *c, attempt, service.LogRequest{}),
			"outputs": s.Tasks.Outputs(ctx, *c, attempt, service.ContentRequest{}),
			"files":   failure(s.Tasks.ListFiles(ctx, *c, task, "")), "file": s.Tasks.ReadFile(ctx, *c, task, "f", nil),
			"signal": failure(s.Tasks.Signal(ctx, *c, task, "TERM", "")), "running": failure(s.Tasks.AwaitRunning(ctx, *c, task, 0)),
			"await it":         failure(s.Submissions.Submit(ctx, *c, new(*awaiting))),
			"read its outputs": failure(s.Submissions.Submit(ctx, *c, new(*reading))),
		} {
			expect(t, what, err, want)
		}
	}
	for _, c := range []service.Caller{s.Ada, s.Admin, s.Task(s.ID, job.Spec{})} {
		if j, err := s.Jobs.Get(ctx, c, id); err != nil || j.State != job.Waiting {
			t.Errorf("%s got %+v, %v", c.User(), j, err)
		}
	}
	expect(t, "a foreign task's own job", failure(s.Jobs.Get(ctx, foreign, submit(t, s, foreign, simple()))), "")
	expect(t, "a foreign task's last job", failure(s.Jobs.Get(ctx, foreign, "last")), api.CodeNotForTasks)
	expect(t, "the last job of a user who has none", failure(s.Jobs.Get(ctx, s.Bob, "last")), api.CodeNoSuchJob)
}

func TestAForeignTaskMayOnlyFollowEvenItsOwnJob(t *testing.T) {
	s, ctx := peertest.New(t), t.Context()
	c := s.Task("north", job.Spec{})
	id, cid := submit(t, s, c, simple()), put(t, s, c, "", "its own")
	task := service.TaskName{Job: id}
	for what, err := range map[string]error{
		"list jobs": failure(s.Jobs.List(ctx, c, api.Filter{})),
		"release":   failure(s.Jobs.Release(ctx, c, id)),
		"files":     failure(s.Tasks.ListFiles(ctx, c, task, "")),
		"file":      s.Tasks.ReadFile(ctx, c, task, "f", nil),
		"signal":    failure(s.Tasks.Signal(ctx, c, task, "TERM", "")),
		"list data": failure(s.Data.List(ctx, c, false)),
		"pin":       failure(s.Data.Pin(ctx, c, cid, "")),
		"remove":    failure(s.Data.Remove(ctx, c, cid, "")),
		"share":     failure(s.Data.Share(ctx, c, cid, "*")),
		"unshare":   failure(s.Data.Unshare(ctx, c, cid, "*")),
		"usage":     failure(s.Site.Usage(ctx, c, "", time.Time{}, time.Time{})),
		"history":   failure(s.Site.History(ctx, c, time.Time{}, time.Time{})),
		"status":    failure(s.Site.Status(ctx, c)),
		"health":    s.Site.CheckHealth(ctx, c),
	} {
		expect(t, what, err, api.CodeNotForTasks)
	}
}

func TestAUserListsOnlyTheirOwnJobs(t *testing.T) {
	s, ctx := peertest.New(t), t.Context()
	submit(t, s, s.Ada, simple())
	bobs := submit(t, s, s.Bob, simple())
	if jobs, err := s.Jobs.List(ctx, s.Bob, api.Filter{}); err != nil || len(jobs) != 1 || string(jobs[0].ID) != bobs {
		t.Errorf("Bob sees %+v, %v", jobs, err)
	}
	if jobs, err := s.Jobs.List(ctx, s.Admin, api.Filter{}); err != nil || len(jobs) != 2 {
		t.Errorf("the admin sees %+v, %v", jobs, err)
	}
	expect(t, "another's list", failure(s.Jobs.List(ctx, s.Bob, api.Filter{Owner: peertest.Ada})), api.CodeNotAdmin)
}

func TestOnlyTheAdminSteersTheSite(t *testing.T) {
	s, ctx := peertest.New(t), t.Context()
	for what, err := range map[string]error{
		"reload": failure(s.Site.Reload(ctx, s.Ada)), "drain": failure(s.Site.Drain(ctx, s.Ada, api.Drain{})),
		"resume": failure(s.Site.Resume(ctx, s.Ada)), "examine": failure(s.Site.Examine(ctx, s.Ada)),
		"revoke": failure(s.Site.Revoke(ctx, s.Ada, "north", service.Invitees{})),
		"leave":  failure(s.Site.Leave(ctx, s.Ada, service.Invitees{})), "list all data": failure(s.Data.List(ctx, s.Ada, true)),
		"remove Bob's data": failure(s.Data.Remove(ctx, s.Ada, "name", peertest.Bob)),
		"nobody":            service.Caller{}.Require(service.AnyTask), "no level": s.Admin.Require(0),
	} {
		expect(t, what, err, api.CodeNotAdmin)
	}
	expect(t, "the guest account", failure(s.Callers.Local(peertest.GuestUID)), api.CodeForbidden)
	if peer, err := s.Site.Drain(ctx, s.Admin, api.Drain{}); err != nil || peer.NotLending == "" {
		t.Errorf("after the admin's drain the site is %+v, %v", peer, err)
	}
}

func TestOnlyTheLenderOfAnOpenAttemptSpeaksForIt(t *testing.T) {
	s := peertest.New(t)
	open, lost, cancelled := s.Running("north", job.Spec{}), s.Running("north", job.Spec{}), s.Running("north", job.Spec{})
	lost.Phase, lost.Lost, cancelled.TaskEnded = job.PhaseEnded, true, true
	s.Commit(&scheduling.Changes{Attempts: []scheduling.Attempt{lost, cancelled}})
	otherToken := open.ID
	otherToken.Token++
	for what, claim := range map[string]service.TaskClaim{
		"another site": {Lender: "south", Attempt: open.ID}, "another token": {Lender: "north", Attempt: otherToken},
		"an unknown job": {Lender: "north"}, "a lost attempt": {Lender: "north", Attempt: lost.ID},
		"a cancelled task": {Lender: "north", Attempt: cancelled.ID},
	} {
		expect(t, what, failure(s.Callers.Task(t.Context(), &claim)), api.CodeAttemptOver)
	}
	foreign, descendant := s.Task("north", job.Spec{}), s.Task(s.ID, job.Spec{Launch: job.Launch{Confined: true}})
	expect(t, "a foreign task", foreign.Require(service.AnyTask), "")
	expect(t, "a foreign task", foreign.Require(service.HomeTask), api.CodeNotForTasks)
	expect(t, "a foreign task's job that runs at home", descendant.Require(service.HomeTask), api.CodeNotForTasks)
	expect(t, "a task at home", s.Task(s.ID, job.Spec{}).Require(service.HomeTask), "")
	expect(t, "a task at home", s.Task(s.ID, job.Spec{}).Require(service.User), api.CodeNotForTasks)
}

func TestEachRefusalOfASubmissionHasItsCode(t *testing.T) {
	s, ctx := peertest.New(t), t.Context()
	cancelled := submit(t, s, s.Ada, simple())
	expect(t, "cancel", failure(s.Jobs.Cancel(ctx, s.Ada, cancelled, "", false)), "")
	for _, c := range []struct {
		want   api.ErrorCode
		change func(*api.Submission)
	}{
		{api.CodeBadJob, func(j *api.Submission) { j.Command = nil }},
		{api.CodeBadJob, func(j *api.Submission) { j.Require = "cores >" }},
		{api.CodeBadJob, func(j *api.Submission) { j.InPlace, j.Folder, j.Sites = true, "/work", []string{"north"} }},
		{api.CodeNoSiteFits, func(j *api.Submission) { j.Cores = 5 }},
		{api.CodeDuplicateJob, func(j *api.Submission) { j.ID = job.ID(cancelled) }},
		{api.CodeAwaitsFailure, func(j *api.Submission) { j.After = []job.ID{job.ID(cancelled)} }},
		{api.CodeNoSuchJob, func(j *api.Submission) { j.After = []job.ID{job.NewID()} }},
		{api.CodeNoSuchData, func(j *api.Submission) { j.Inputs = []job.Input{{Path: "in", CID: "genome"}} }},
	} {
		alone, step := simple(), simple()
		c.change(alone)
		c.change(step)
		step.Name = "second"
		expect(t, "a job", failure(s.Submissions.Submit(ctx, s.Ada, alone)), c.want)
		workflow := &api.Submission{Steps: []api.Submission{*simple(), *step}}
		expect(t, "a step", failure(s.Submissions.Submit(ctx, s.Ada, workflow)), c.want)
	}
	if jobs, err := s.Jobs.List(ctx, s.Ada, api.Filter{}); err != nil || len(jobs) != 1 {
		t.Errorf("the refusals have left %d jobs, %v", len(jobs), err)
	}
}

func TestARetryResumesTheJobsThatAwaitedTheOneRetried(t *testing.T) {
	s, ctx := peertest.New(t), t.Context()
	first, awaiting := submit(t, s, s.Ada, simple()), simple()
	awaiting.After = []job.ID{job.ID(first)}
	second := submit(t, s, s.Ada, awaiting)
	expect(t, "an open job", failure(s.Jobs.Retry(ctx, s.Ada, first, &api.Repair{})), api.CodeCannotRetry)
	ended := make(chan job.State)
	go func() {
		j, _ := s.Jobs.Wait(ctx, s.Ada, second)
		ended <- j.State
	}()
	expect(t, "cancel", failure(s.Jobs.Cancel(ctx, s.Ada, first, "", false)), "")
	if state := <-ended; state != job.Cancelled {
		t.Errorf("the second job ended as %s", state)
	}
	expect(t, "the second alone", failure(s.Jobs.Retry(ctx, s.Ada, second, &api.Repair{})), api.CodeAwaitsFailure)
	expect(t, "the first", failure(s.Jobs.Retry(ctx, s.Ada, first, &api.Repair{})), "")
	if j, err := s.Jobs.Get(ctx, s.Ada, second); err != nil || j.State != job.Waiting ||
		!strings.Contains(j.Reason, "awaits job "+first) {
		t.Errorf("the second job is %+v, %v", j, err)
	}
}

func TestOwnersAreWarnedOfUnfetchedOutputsInTheLastQuarter(t *testing.T) {
	s := peertest.New(t)
	for c, daysAgo := range map[*service.Caller]int{&s.Ada: 22, &s.Bob: 23} {
		id := job.NewID()
		if err := s.Store.Commit(&scheduling.Changes{
			Jobs:     []*scheduling.Job{{ID: id, Seq: s.Store.TakeNumbers(1), Shape: job.Shape{Owner: c.User()}}},
			Tallies:  []scheduling.Tally{{Job: id, State: job.Succeeded}},
			Attempts: []scheduling.Attempt{{ID: job.AttemptID{Job: id}, Final: true, Outcome: &job.Outcome{Outputs: "cid"}}},
		}, time.Now().AddDate(0, 0, -daysAgo)); err != nil {
			t.Fatal(err)
		}
		peer, err := s.Site.Peer(t.Context(), *c)
		if err != nil || strings.Contains(peer.Warning, "forage fetch "+string(id)) != (daysAgo == 23) {
			t.Errorf("after %d of 30 days: %q, %v", daysAgo, peer.Warning, err)
		}
	}
}
