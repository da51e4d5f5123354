package service

import (
	"context"
	"time"

	"forage/api"
	"forage/internal/clock"
	"forage/internal/task/questions"
)

// Own describes the calling task.
func (ts *Tasks) Own(ctx context.Context, c Caller) (api.OwnTask, error) {
	if c.task == nil {
		return api.OwnTask{}, Refuse(api.CodeBadRequest, "only a running task can ask about itself")
	}
	j, err := ts.store.Job(ctx, c.task.job)
	if err != nil {
		return api.OwnTask{}, err
	}
	own := api.OwnTask{Job: j.Job, Number: c.task.spec.NumberSeen(j.Job, j.Seq), Task: c.task.claim.Attempt.Task}
	if c.task.spec.ReturnChanged || c.task.spec.InPlace {
		own.Folder = c.task.spec.Folder
	}
	// A task may ask before its worker has noted its start.
	const pause, mostPauses = 20 * time.Millisecond, 100
	question := &questions.Question{Attempt: c.task.claim.Attempt, Files: true}
	answer, err := ts.running.Ask(ctx, c.task.claim.Lender, question)
	for pauses := 0; answer.NotRunning && pauses < mostPauses && clock.Sleep(ctx, pause); pauses++ {
		answer, err = ts.running.Ask(ctx, c.task.claim.Lender, question)
	}
	if err != nil || answer.Files == nil {
		return own, Refuse(api.CodeSiteUnreachable, "the task's own site did not say what it has written; try again")
	}
	own.Directory, own.InPlace, own.Copy, own.Changed = answer.Files.Directory, answer.Files.InPlace, answer.Files.Copy,
		answer.Files.Changed
	return own, nil
}
