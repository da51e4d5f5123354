package scheduling

import (
	"slices"

	"forage/job"
)

// resultTracker gives tasks their results, has their outputs delivered, and ends a job when all of that is done.
type resultTracker struct {
	*core
	jobs        *jobTable
	replicas    *replicaTable
	workflows   *workflows
	checkpoints *checkpointTracker
}

// retryOrRecord makes the end of a command the task's result, unless it failed and the job has a retry to spare.
func (rt *resultTracker) retryOrRecord(a *attempt) {
	t, spec := a.task, &a.task.job.Spec
	isFinal := spec.FinalExitCode != 0 && a.Outcome.ExitCode == spec.FinalExitCode
	if a.Outcome.Succeeded() || isFinal || t.retriesUsed() >= spec.Retries {
		rt.record(a)
		return
	}
	a.Retried = true
	rt.jobs.attemptChanged(a)
	rt.checkpoints.resetClock(t)
	if spec.Pauses { // its folder is all that it has of its earlier runs
		rt.bringBack(a)
		t.job.Running--
		rt.jobs.waitAgainIfDelivered(t)
		return
	}
	// Another attempt may have been bound while this one was taken for lost. That one is then the retry.
	if !t.hasOpenAttempt() {
		rt.jobs.requeue(t)
	}
}

// record makes an ended attempt's outcome the result of its task.
func (rt *resultTracker) record(a *attempt) {
	j := a.task.job
	a.Final = true
	j.Running--
	if j.Failed == 0 {
		j.reportResult(&a.Attempt)
	}
	if a.Outcome.Succeeded() {
		j.Succeeded++
		j.usualRun = smooth(j.usualRun, a.Outcome.Ran)
		rt.checkpoints.set(a.task, job.Checkpoint{})
	} else {
		j.Failed++
	}
	j.warn(a.Outcome.Warnings...)
	rt.bringBack(a)
	if a.Outcome.Started {
		rt.replicas.environmentsSent(j.Job, a.Lender)
	}
	rt.jobs.endTask(a.task)
	rt.endJobIfDone(j)
}

// reportResult makes an ended attempt the one that the job's own record tells of.
func (j *openJob) reportResult(a *Attempt) {
	j.Site, j.Reason, j.ExitCode = a.Lender, a.Outcome.Reason, nil
	if a.Outcome.Cause == job.CauseJob {
		j.ExitCode = &a.Outcome.ExitCode
	}
}

// bringBack has an ended attempt's files written to where its job wants them.
func (rt *resultTracker) bringBack(a *attempt) {
	if j := a.task.job; j.Spec.Delivers() && a.Outcome.Left {
		j.warn("outputs of leave_over or more have stayed where they were made; " +
			"`forage fetch " + string(j.ID) + "` writes them")
	}
	if order := deliveryOf(a); order.Outputs != "" || order.Changes != "" {
		rt.deliver(a)
	}
	a.Delivered = a.Outcome.InPlace
}

// warn keeps the first warning that a job gets.
func (j *openJob) warn(warnings ...string) {
	if j.Warning == "" && len(warnings) > 0 {
		j.Warning = warnings[0]
	}
}

// endJobIfDone ends a job whose tasks all have results. It also waits for deliveries, so that whoever sees the
// job end finds its files in place.
func (rt *resultTracker) endJobIfDone(j *openJob) {
	switch {
	case j.State.Ended() || j.undelivered > 0 || j.Succeeded+j.Failed+j.Cancelled < j.count:
		rt.jobs.changed(j)
	case j.Failed > 0:
		rt.workflows.endJob(j, job.Failed)
	case j.Cancelled > 0:
		j.ExitCode, j.Reason = nil, cancelledOnRequest
		rt.workflows.endJob(j, job.Cancelled)
	default:
		j.ExitCode = new(0)
		rt.workflows.endJob(j, job.Succeeded)
	}
}

// deliver asks for an attempt's outputs to be written to the job's folder.
func (rt *resultTracker) deliver(a *attempt) {
	j := a.task.job
	a.Undelivered = true
	j.undelivered++
	rt.out.Deliver = append(rt.out.Deliver, deliveryOf(a))
}

// deliveryOf returns what there is to write of an attempt's result, to the job's folder, destinations and mounts.
func deliveryOf(a *attempt) Delivery {
	j, outcome := a.task.job, a.Outcome
	order := Delivery{Attempt: a.ID, Job: j.Job, Lender: a.Lender}
	if j.Spec.KeptFor != "" { // its folder is at another site, which fetches the results itself
		return order
	}
	isHere := !outcome.Left && !outcome.InPlace
	toFolder := j.Spec.Folder != "" && isHere
	toMounts := slices.ContainsFunc(j.Spec.Mounts, func(m job.Mount) bool { return m.Writable && m.Copy == "" })
	if j.Spec.Delivers() && isHere {
		order.Outputs = outcome.Outputs
	}
	if toFolder || toMounts {
		order.Changes = outcome.Changes
	}
	return order
}

// Delivered answers a Delivery. The warnings name files that were not written, or were written under another name.
func (s *Site) Delivered(now Time, id job.AttemptID, written bool, warnings []string) {
	s.core.now = now
	s.home.results.delivered(id, written, warnings)
}

func (rt *resultTracker) delivered(id job.AttemptID, written bool, warnings []string) {
	a := rt.jobs.findAttempt(id)
	if a == nil || !a.Undelivered {
		return
	}
	j, outcome := a.task.job, *a.Outcome
	outcome.Warnings = slices.Concat(outcome.Warnings, warnings)
	// What was not part of the delivery still waits to be fetched.
	toCopies := slices.ContainsFunc(j.Spec.Mounts, func(m job.Mount) bool { return m.Writable && m.Copy != "" })
	isWhole := outcome.Outputs == "" || deliveryOf(a).Outputs != "" && j.Spec.DeliversAll()
	a.Undelivered, a.Delivered, a.Outcome = false, written && isWhole && !toCopies, &outcome
	j.undelivered--
	j.warn(warnings...)
	rt.jobs.attemptChanged(a)
	rt.jobs.forgetIfSettled(a.task)
	rt.jobs.waitAgainIfDelivered(a.task)
	rt.endJobIfDone(j)
}
