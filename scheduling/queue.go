package scheduling

import (
	"cmp"
	"container/heap"
	"strings"

	"forage/job"
)

// queueKey is a shape, and the wishes that steer the choice of lenders.
type queueKey struct {
	shape job.Shape
	rank  string
	sites string
	data  string
}

// queue holds the waiting tasks that can take each other's slots, and the tickets left for them.
type queue struct {
	queueKey
	id       TicketID
	siteList []string
	jobs     jobHeap
	waiting  int // tasks
	since    Time

	data []*replica
	// fetchedAt is when a site was last asked to fetch the data, and fetchDue when one that was
	// passed over may be.
	fetchedAt, fetchDue Time

	tickets    []*ticket
	passed     map[SiteID]Time // lenders that no waiting task may go to, and until when
	refusals   map[SiteID]heardRefusal
	round      int
	askedAt    Time
	troubledAt Time // when it was made, lost a ticket or had news
	lookAt     Time // when to search the view again, though there are tickets enough or no one left to ask
	allAsked   bool // the last draw left no lender unasked
	seat       seat
	timer      timer
	inReview   bool
}

type heardRefusal struct {
	refusal
	until Time
}

// compareWaiting is the order in which one owner's tasks are bound.
func compareWaiting(a, b Want) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Seq, b.Seq))
}

func (j *openJob) rank() Want { return Want{Priority: j.Spec.Priority, Seq: j.Seq} }

// want is what a ticket for the queue says, less the pilots.
func (q *queue) want() Want {
	if q.waiting == 0 {
		return Want{}
	}
	want := q.jobs[0].rank()
	want.Tasks = min(q.waiting, maxWant)
	return want
}

// recount makes a job's queue count the tasks that wait now.
func (h *home) recount(j *openJob) {
	delta := j.waiting() - j.queued
	if delta == 0 {
		return
	}
	j.queued += delta
	if j.queue == nil {
		j.queue = h.queueFor(j.Job)
		heap.Push(&j.queue.jobs, j)
	}
	q := j.queue
	q.waiting += delta
	h.backlog += delta * q.shape.TotalCores()
	if j.queued == 0 {
		heap.Remove(&q.jobs, j.index)
		j.queue = nil
	}
	if delta > 0 {
		if q.passed != nil {
			h.unpass(q)
		}
		if len(q.data) > 0 {
			q.lookAt = 0 // a longer queue is worth a fetch sooner
		}
		h.askSelf(q)
	}
	h.review(q)
}

func (h *home) queueFor(j *Job) *queue {
	key := queueKey{shape: j.Shape, rank: j.Spec.Rank, sites: strings.Join(j.Spec.Sites, "\x00"), data: dataKey(&j.Spec)}
	for _, input := range j.Spec.Inputs {
		if key.data != "" && input.Size >= job.LargeBytes && input.CID != "" && !input.Away {
			h.held[input.CID] = true // the job keeps it here
		}
	}
	q := h.queues[key]
	if q == nil {
		q = &queue{queueKey: key, id: TicketID(h.rand.Uint64()), siteList: j.Spec.Sites, since: h.now, troubledAt: h.now}
		q.data, q.fetchedAt = h.replicasOf(&j.Spec), h.now
		for _, r := range q.data {
			r.queues = append(r.queues, q)
		}
		q.timer.fire = func() { h.review(q) }
		h.queues[key], h.byTicket[q.id] = q, q
	}
	return q
}

func (h *home) closeQueue(q *queue) {
	for len(q.tickets) > 0 {
		h.withdraw(q.tickets[len(q.tickets)-1])
	}
	h.timers.stop(&q.timer)
	h.leaveSeats(q)
	for _, r := range q.data {
		r.queues = without(r.queues, q)
	}
	delete(h.queues, q.queueKey)
	delete(h.byTicket, q.id)
}
