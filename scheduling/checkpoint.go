package scheduling

import (
	"slices"
	"time"

	"forage/job"
)

// checkpointTracker keeps each task's last saved state at its home, so that the task can resume at any lender.
type checkpointTracker struct{ *core }

// CheckpointArrived answers a Saving. One that has not arrived is asked for again with the next report.
func (s *Site) CheckpointArrived(now Time, saving Saving, arrived bool) {
	s.core.now = now
	if a := s.home.jobs.findAttempt(saving.Attempt); a != nil {
		s.home.checkpoints.savingEnded(a, saving.Checkpoint, arrived)
	}
}

// onReported brings an attempt's checkpoints home one at a time. It skips those that a newer one overtakes meanwhile.
func (ct *checkpointTracker) onReported(a *attempt, checkpoint job.Checkpoint) {
	if checkpoint.Ran > a.reported.Ran {
		a.reported = checkpoint
	}
	switch {
	case a.saving || !a.task.gainsFrom(a.reported):
	case a.Lender == ct.Site:
		ct.set(a.task, a.reported)
	default:
		a.saving = true
		ct.out.Save = append(ct.out.Save, Saving{a.ID, a.Lender, a.reported})
	}
}

func (ct *checkpointTracker) savingEnded(a *attempt, checkpoint job.Checkpoint, arrived bool) {
	a.saving = false
	if arrived && !a.Retried && !a.Past && a.task.gainsFrom(checkpoint) {
		ct.set(a.task, checkpoint)
	}
	if a.open() && a.reported != checkpoint {
		ct.onReported(a, a.reported)
	}
}

// set replaces a task's checkpoint and has that stored. The zero value deletes it.
func (ct *checkpointTracker) set(t *task, checkpoint job.Checkpoint) {
	j := t.job
	if checkpoint == j.checkpoints[t.index] {
		return
	}
	j.putCheckpoint(t.index, checkpoint)
	ct.out.Changes.Checkpoints = append(ct.out.Changes.Checkpoints, TaskCheckpoint{j.ID, t.index, checkpoint})
}

// resetClock gives its full time limit back to a task that runs again after its own failure. The task keeps its state.
func (ct *checkpointTracker) resetClock(t *task) {
	checkpoint := t.job.checkpoints[t.index]
	checkpoint.Ran = 0
	ct.set(t, checkpoint)
}

func (j *openJob) putCheckpoint(index int, checkpoint job.Checkpoint) {
	if checkpoint.CID == "" {
		delete(j.checkpoints, index)
		return
	}
	if j.checkpoints == nil {
		j.checkpoints = map[int]job.Checkpoint{}
	}
	j.checkpoints[index] = checkpoint
}

// gainsFrom reports whether a task could use a checkpoint, and has none that is as far on.
func (t *task) gainsFrom(checkpoint job.Checkpoint) bool {
	return !t.ended && t.job.Spec.Checkpoint != nil && checkpoint.CID != "" && checkpoint.Ran > t.job.checkpoints[t.index].Ran
}

// resume makes a task start from a checkpoint, if there is one, with the remainder of its time limit.
func resume(task *job.Task, from job.Checkpoint) {
	if from.CID != "" && task.Checkpoint != nil {
		task.Resume, task.Time = from, max(task.Time-from.Ran, min(task.Time, time.Second))
		task.Inputs = append(slices.Clip(task.Inputs), job.Input{Path: task.Checkpoint.Path, CID: from.CID, Size: from.Size})
	}
}
