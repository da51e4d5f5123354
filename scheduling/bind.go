package scheduling

import (
	"slices"

	"forage/job"
)

// binder answers offers. It chooses the tasks only when an offer comes, so until then any lender could have had them.
type binder struct {
	*core
	members  *members
	contacts *contactTable
	queues   *queueTable
	tickets  *ticketSender
	scout    *scout
	jobs     *jobTable
	doubts   *doubtJudge
	recaller *recaller
}

// onOffer binds the foremost waiting tasks to an offer's slots. An offer for a ticket that has ended gets
// an empty Bind, which frees the slots.
func (b *binder) onOffer(c *contact, offer *Offer) {
	bind := &Bind{Offer: offer.ID, Ticket: offer.Ticket}
	if t := b.tickets.find(c, offer.Ticket); t != nil && t.queue.gang == "" {
		// The slots are declined if a more urgent queue can have them, and the lender then offers them to that.
		mayTakeMore := b.scout.askForUrgent(t) || b.fill(bind, t, offer.Slots)
		t.savesUntil = 0
		b.tickets.noteData(t, true)
		b.tickets.noteAnswered(t, offer.Starting)
		t.starting.letDown = t.starting.letDown && len(bind.Bindings) == 0
		if mayTakeMore {
			bind.Left = b.tickets.wantOf(t)
			b.tickets.noteTold(t, bind.Left)
		} else {
			b.tickets.replace(t)
		}
	}
	b.send(c.site, Message{Bind: bind})
}

// fill adds bindings for up to so many slots. It reports whether more of the waiting tasks could go to the lender.
func (b *binder) fill(bind *Bind, t *ticket, slots int) (mayTakeMore bool) {
	q, c := t.queue, t.contact
	allowance := c.allowance(q.shape.Owner, b.now)
	for bytes := 0; len(bind.Bindings) < min(slots, allowance) && q.waiting > 0 && bytes < maxBindBytes; {
		task := b.pickTask(q, c)
		if task == nil {
			b.queues.skip(q, c.site)
			return false
		}
		binding := b.bind(task, c, bind.Offer)
		bind.Bindings = append(bind.Bindings, binding)
		q.boundAt = b.now
		bytes += binding.Task.Size()
	}
	return q.waiting > 0 && min(allowance, c.allowance(q.shape.Owner, b.now)) > 0
}

// pickTask takes the foremost waiting task that may go to a lender, or returns nil.
func (b *binder) pickTask(q *queue, c *contact) *task {
	const mostLots = 256 // the top of a heap is nearly in order
	for _, l := range q.lots[:min(len(q.lots), mostLots)] {
		probe := l.avoids(c.site) // a probe must be a task that has never run
		if probe && !b.doubts.takeProbe(l.job, c.site) {
			continue
		}
		if i := slices.IndexFunc(l.again, func(t *task) bool { return !probe && !b.keepsAway(t, c) }); i >= 0 {
			t := l.again[i]
			// Closing the gap from the front costs nothing in the usual case, where i is 0.
			copy(l.again[1:], l.again[:i])
			l.again = l.again[1:]
			return t
		}
		if l.isUsual() && l.job.countFresh() > 0 {
			return l.job.takeFresh()
		}
	}
	return nil
}

// keepsAway reports whether a task should stay away from a distrusted lender that has failed it before. Otherwise
// the same foremost task would test that lender every time, and would use up its attempts.
func (b *binder) keepsAway(t *task, c *contact) bool {
	return c.isDistrustedFor(t.job.Shape.Owner) && t.wasFailedBy(c.site) && b.members.hasAlternative(t.lot, 0, t.wasFailedBy)
}

// bind begins an attempt.
func (b *binder) bind(t *task, c *contact, offer OfferID) Binding {
	j := t.job
	id := job.AttemptID{Job: j.ID, Task: t.index, Number: len(t.attempts) + 1, Token: b.rand.Uint64()}
	record := Attempt{ID: id, Lender: c.site, Offer: offer, Phase: job.PhaseBound, Asked: t.lot.needs(), Resize: t.lot.resize}
	a := &attempt{Attempt: record, task: t, boundAt: b.now, runningAt: b.now, heardAt: b.now}
	t.attempts = append(t.attempts, a)
	c.follow(a, b.now)
	b.contacts.expectAnswer(c)
	b.jobs.attemptChanged(a)
	j.Running++
	if j.Failed == 0 {
		j.Site = c.site
	}
	b.jobs.changed(j)
	if export := (Export{j.Job, c.site}); c.site != b.Site && !slices.Contains(j.exports, export) {
		j.exports, b.out.Exports = append(j.exports, export), append(b.out.Exports, export)
	}
	binding := Binding{Attempt: id, Task: j.Spec.Task(t.index)}
	binding.Task.Needs = a.Asked
	if j.Spec.Dialect != "" {
		binding.Task.Number = j.Spec.NumberSeen(j.ID, j.Seq)
	}
	t.tellOfEarlierRuns(&binding.Task)
	resume(&binding.Task, j.checkpoints[t.index])
	b.recaller.bound(a, binding.Task.Resume)
	return binding
}
