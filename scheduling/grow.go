package scheduling

import (
	"strings"

	"forage/job"
)

// memoryStep is the least by which a task's memory is worth raising.
const memoryStep = 1 << 20

// grower gives more memory to a task that has run out of it, as far as its job allows. The job's other tasks then start
// with that much, so that they need not each fail first.
type grower struct {
	*core
	members *members
	jobs    *jobTable
}

// runsAgainLarger reports whether an attempt whose command has ended is to be followed by one with more memory.
func (g *grower) runsAgainLarger(a *attempt) bool {
	t, j := a.task, a.task.job
	if j.Spec.MaxMemory == 0 || a.Outcome.PassedLimit() != job.MemoryLimit {
		return false
	}
	had := a.asked().Memory
	if t.lot.needs().Memory <= had { // otherwise another task has raised it meanwhile
		wanted := min(max(2*had, a.Outcome.PeakMemory/4*5/memoryStep*memoryStep), j.Spec.MaxMemory)
		more := g.mostThatFits(t.lot, had, wanted)
		if more <= had {
			a.Outcome.Reason = explainNoMore(a.Outcome.Reason, had >= j.Spec.MaxMemory)
			return false
		}
		g.raise(t, more)
	}
	a.Outgrown = true
	a.Outcome.Reason = withAdvice(a.Outcome.Reason, "it runs again with "+job.FormatBytes(t.lot.needs().Memory))
	if !t.hasOpenAttempt() {
		g.jobs.requeue(t)
	}
	return true
}

// mostThatFits returns the most memory, up to wanted, with which some site could still run a lot's tasks.
func (g *grower) mostThatFits(l *lot, had, wanted int64) int64 {
	shape := *l.shape
	shape.Needs = l.needs()
	fits := func(memory int64) bool {
		shape.Memory = memory
		return g.members.fitsAny(&shape, l.job.Spec.Sites)
	}
	if fits(wanted) {
		return wanted
	}
	enough, tooMuch := had/memoryStep, wanted/memoryStep+1
	for enough+1 < tooMuch {
		if middle := (enough + tooMuch) / 2; fits(middle * memoryStep) {
			enough = middle
		} else {
			tooMuch = middle
		}
	}
	return enough * memoryStep
}

// raise gives more memory to a task's whole job, unless the owner has chosen that task's memory.
func (g *grower) raise(t *task, memory int64) {
	if resize := t.lot.resize; resize.Memory > 0 {
		resize.Memory = memory
		g.jobs.moveTask(t, g.jobs.lotFor(t.job, resize))
		return
	}
	spec := t.job.Spec
	spec.Memory = memory
	g.jobs.revise(t.job, &spec)
}

func explainNoMore(reason string, isAtMost bool) string {
	if isAtMost {
		return withAdvice(reason, "that is all that --max-memory allows, so ask for more with --memory")
	}
	return withAdvice(reason, "no site that may run it has more")
}

// withAdvice replaces what follows the semicolon in a worker's reason.
func withAdvice(reason, advice string) string {
	fact, _, _ := strings.Cut(reason, ";")
	return fact + "; " + advice
}
