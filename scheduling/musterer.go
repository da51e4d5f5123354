package scheduling

import (
	"slices"
	"time"

	"forage/internal/clock"
	"forage/job"
)

const (
	// firstGangWait is how long a gang's first try to gather its slots lasts. Each further try lasts twice as long, so one
	// comes to outlast the tasks that are in the way.
	firstGangWait, longestGangWait = 10 * time.Minute, 30 * 24 * time.Hour
	// gangRestsFor is the part of a try for which a gang then leaves all slots to others.
	gangRestsFor = 0.25
)

// mustering is what the musterer knows of a gang's queue.
type mustering struct {
	// tryTimer is set from the first slot that is set aside, and ends the try.
	tryTimer timer
	// mostAt has what lenders have lately said that they could ever give.
	mostAt map[SiteID]heardMost
}

type heardMost struct {
	slots int
	until Time
}

// musterer decides when a gang gathers slots. It gathers only while the sites in reach could start all of it, and gives all
// back if a try lasts too long. So a gang that cannot start keeps no cores idle for long.
type musterer struct {
	*core
	members *members
	tickets *ticketSender
}

// waitsFor is how long a gang's present try lasts.
func (g *gang) waitsFor() time.Duration {
	return clock.Backoff{First: firstGangWait, Max: longestGangWait}.After(g.tries + 1)
}

// gangTerms returns nil for a queue that is no gang's.
func (q *queue) gangTerms() *GangTerms {
	if q.gang == "" {
		return nil
	}
	j := q.lots[0].job
	return &GangTerms{Seniority: j.Spec.Seniority, Job: j.ID, Waits: j.gang.waitsFor() + offerLasts}
}

// mustered counts the slots that lenders have set aside for a queue.
func (q *queue) mustered() (slots int) {
	for _, t := range q.tickets {
		slots += t.muster.Slots
	}
	return slots
}

// isOutOfReach reports whether q is a gang's, and the sites in reach could not hold it.
func (m *musterer) isOutOfReach(q *queue) bool { return q.gang != "" && m.slotsInReach(q) < q.waiting }

// holdsBack withdraws the tickets of a gang that could not start, and reports whether q is such a one.
func (m *musterer) holdsBack(q *queue) bool {
	if !m.isOutOfReach(q) {
		return false
	}
	for len(q.tickets) > 0 {
		m.tickets.withdraw(q.tickets[0])
	}
	m.timers.stop(&q.tryTimer)
	q.searchAt = 0
	m.timers.set(&q.timer, m.now+retryWait)
	return true
}

// slotsInReach counts the slots that a gang could have if nothing else ran. It stops once there are enough.
func (m *musterer) slotsInReach(q *queue) (slots int) {
	add := func(summary *Summary) {
		if m.now < q.refusals[summary.Site].until || !m.members.permitsNow(q.sites, summary) || isOriginOf(&q.shape, q.sites, summary) {
			return
		}
		most := m.matcher.slotsOf(&q.shape, summary)
		if heard := q.mostAt[summary.Site]; m.now < heard.until {
			most = min(most, heard.slots)
		}
		slots += most
	}
	add(m.self)
	for i := 0; i < len(m.members.view.entries) && slots < q.waiting; i++ {
		if entry := m.members.view.entries[i]; entry.Site != m.Site && !entry.Closed && m.members.view.online(entry, m.now) {
			add(entry.Summary)
		}
	}
	return slots
}

// slotsOf is how many tasks of a shape all of a site's nodes could hold.
func (m *matcher) slotsOf(shape *job.Shape, summary *Summary) (slots int) {
	for i := range summary.Kinds {
		if kind := &summary.Kinds[i]; m.fit(shape, summary, kind) == fits {
			slots += kind.slots(shape)
		}
	}
	return min(slots, summary.Cores()/shape.TotalCores())
}

// onMuster binds a gang once its lenders have set enough slots aside.
func (b *binder) onMuster(c *contact, muster *Muster) {
	t := b.tickets.find(c, muster.Ticket)
	if t == nil || t.queue.gang == "" {
		b.send(c.site, Message{Withdrawal: &Withdrawal{Ticket: muster.Ticket}})
		return
	}
	q := t.queue
	if muster.Seq <= t.muster.Seq || q.waiting == 0 {
		return
	}
	j := q.lots[0].job
	if q.mostAt == nil {
		q.mostAt = map[SiteID]heardMost{}
	}
	t.muster, t.savesUntil, q.mostAt[c.site] = *muster, 0, heardMost{muster.Most, b.now + firstGangWait}
	b.tickets.noteData(t, true)
	b.tickets.noteAnswered(t, muster.Starting)
	if q.waiting == j.count && q.mustered() >= j.count {
		b.bindGang(q, j)
	} else if !q.tryTimer.isSet() {
		q.tryTimer.fire = func() {
			rest := time.Duration(gangRestsFor * float64(j.gang.waitsFor()))
			j.gang.tries++
			b.jobs.delay(j, rest)
		}
		b.timers.set(&q.tryTimer, b.now+j.gang.waitsFor())
	}
}

// bindGang sends neighbouring tasks to the same lender, and uses as few lenders as it can. The Binds also free all other slots.
func (b *binder) bindGang(q *queue, j *openJob) {
	tickets := slices.Clone(q.tickets)
	slices.SortStableFunc(tickets, func(a, b *ticket) int { return b.muster.Slots - a.muster.Slots })
	tasks := j.usual.again
	for j.countFresh() > 0 {
		tasks = append(tasks, j.takeFresh())
	}
	j.usual.again = nil
	slices.SortFunc(tasks, func(a, b *task) int { return a.index - b.index })
	for _, t := range tickets {
		share := tasks[:min(t.muster.Slots, len(tasks))]
		if len(share) == 0 {
			break
		}
		bind := &Bind{Offer: t.muster.Offer, Ticket: q.id}
		for _, task := range share {
			binding := b.bind(task, t.contact, bind.Offer)
			binding.Task.Lease = b.gangLease()
			bind.Bindings = append(bind.Bindings, binding)
		}
		tasks = tasks[len(share):]
		b.tickets.forget(t)
		b.send(t.contact.site, Message{Bind: bind})
	}
	j.gang.begin(b.core)
}
