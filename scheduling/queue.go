package scheduling

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"strings"
	"time"

	"forage/job"
)

// queueKey is what jobs must have in common to share a queue: a shape, a priority, and the wishes that steer
// the choice of lenders. So a ticket's priority is true of every task behind it, for as long as it is out.
type queueKey struct {
	shape           job.Shape
	priority        int
	noRerun         bool
	rank            string
	sitesKey        string
	dataKey         string
	environmentsKey string
	gang            job.ID // a gang shares its queue with no other job
}

// queue has the waiting tasks that can take each other's slots, and the tickets that are out for them.
// Its fields are grouped by the part that looks after them.
type queue struct {
	// The queueTable keeps these. During a review, the asker also sets timer, inReview and searchAt.
	queueKey
	environments []job.Mount
	id           TicketID // of all its tickets
	sites        []string // the only ones that the jobs may go to, if they name any
	lots         lotHeap
	waiting      int  // tasks
	since        Time // when the queue was made
	timer        timer
	inReview     bool
	// newsAt is when the queue was made, lost a ticket or last had other news.
	newsAt Time
	// defaultTime is the site's, as it was when the queue was made.
	defaultTime time.Duration
	// searchAt is when to search the view again, even if there are enough tickets or all lenders have been asked.
	searchAt Time
	// skipped has the lenders that none of the waiting tasks may go to, each with the time until which it is not asked.
	skipped  map[SiteID]Time
	refusals map[SiteID]heardRefusal

	// The replicaTable keeps these.
	data         []*replica
	stagingBytes int64 // of each task of the job that came last

	// The ticketSender keeps these.
	tickets     []*ticket
	lastFetchAt Time // when a site was last asked to fetch the data

	// The musterer keeps these.
	mustering

	// The saverChoice keeps this. Until then, enough lenders save room for the queue.
	savedUntil Time

	// The candidateFinder keeps this.
	misfits misfits

	// The seatTable keeps these.
	seatClaim

	// The binder keeps this. It is when a task was last bound, or else when the queue was made.
	boundAt Time

	// The asker keeps these.
	rounds   int  // of asking so far
	askedAt  Time // when the last round went out
	allAsked bool // the last round asked every candidate
	fetchDue Time // when a lender that lacks the data, or is slow, may be asked, or never
}

// heardRefusal is a lender's refusal, and the time until which the home does not ask that lender again.
type heardRefusal struct {
	refusal
	until Time
}

// compareWaiting is the order in which one owner's tasks are bound: by priority, and then oldest first.
func compareWaiting(a, b Want) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Seq, b.Seq))
}

// place is what compareWaiting needs to know of a job.
func (j *openJob) place() Want { return Want{Priority: j.Spec.Priority, Seq: j.Seq} }

// want is what a ticket for the queue says, without the pilots.
func (q *queue) want() Want {
	if q.waiting == 0 {
		return Want{}
	}
	want := q.lots[0].job.place()
	want.Tasks, want.Expects = min(q.waiting, maxWant), q.absenceNeeded()
	return want
}

// queueTable sorts waiting jobs into queues, and lists the queues that are due for review. In a review, the
// asker brings a queue's tickets up to date. Other parts only ask for reviews, which happen late in the flush.
type queueTable struct {
	*core
	replicas *replicaTable

	byKey    map[queueKey]*queue
	byTicket map[TicketID]*queue
	toReview []*queue
	backlog  int // the cores that all waiting tasks ask for
}

// recount makes a lot's queue count so many of its tasks as waiting. It returns the queue and the change in its
// count, or nil and 0 if nothing has changed.
func (qt *queueTable) recount(l *lot, waiting int) (q *queue, added int) {
	added = waiting - l.queued
	if added == 0 {
		return nil, 0
	}
	l.queued = waiting
	if l.queue == nil {
		l.queue = qt.findOrAdd(l.job.Job, l.shape)
		l.queue.stagingBytes = stagingBytes(l.job.Spec.Inputs)
		heap.Push(&l.queue.lots, l)
	}
	q = l.queue
	q.waiting += added
	qt.backlog += added * q.shape.TotalCores()
	if l.queued == 0 {
		heap.Remove(&q.lots, l.heapIndex)
		l.queue = nil
	}
	if added > 0 && q.skipped != nil {
		qt.stopSkipping(q) // the new tasks may be able to go to those lenders
	}
	if added > 0 && len(q.data) > 0 {
		q.searchAt = 0 // a longer queue is worth a fetch sooner
	}
	return q, added
}

func (qt *queueTable) findOrAdd(j *Job, shape *job.Shape) *queue {
	key := queueKey{shape: *shape, rank: j.Spec.Rank, sitesKey: strings.Join(j.Spec.Sites, "\x00"), dataKey: dataKey(&j.Spec)}
	key.priority, key.noRerun, key.environmentsKey = j.Spec.Priority, j.Spec.NoRerun, environmentsKey(&j.Spec)
	if j.Spec.Together {
		key.gang = j.ID
	}
	for _, input := range j.Spec.Inputs {
		if key.dataKey != "" && input.Size >= job.LargeBytes && input.CID != "" && !input.Away {
			qt.cached[input.CID] = true // the file was uploaded with the job, which keeps it here
		}
	}
	q := qt.byKey[key]
	if q == nil {
		q = &queue{queueKey: key, id: TicketID(qt.rand.Uint64()), sites: j.Spec.Sites, defaultTime: qt.DefaultTime}
		q.since, q.newsAt, q.lastFetchAt, q.boundAt = qt.now, qt.now, qt.now, qt.now
		q.timer.fire = func() { qt.review(q) }
		qt.replicas.attach(q, &j.Spec)
		qt.byKey[key], qt.byTicket[q.id] = q, q
	}
	return q
}

func (qt *queueTable) remove(q *queue) {
	qt.timers.stop(&q.timer)
	qt.timers.stop(&q.tryTimer)
	qt.replicas.detach(q)
	delete(qt.byKey, q.queueKey)
	delete(qt.byTicket, q.id)
}

// review has q reviewed before the flush ends.
func (qt *queueTable) review(q *queue) {
	if !q.inReview {
		q.inReview = true
		qt.toReview = append(qt.toReview, q)
	}
}

// reviewReserved has the queues of a reservation reviewed.
func (qt *queueTable) reviewReserved(reservation job.ID) {
	for _, id := range slices.Sorted(maps.Keys(qt.byTicket)) {
		if q := qt.byTicket[id]; q.shape.Reservation == reservation {
			qt.review(q)
		}
	}
}

// nextToReview takes a queue off the list, or returns nil.
func (qt *queueTable) nextToReview() *queue {
	if len(qt.toReview) == 0 {
		return nil
	}
	q := qt.toReview[0]
	qt.toReview = qt.toReview[1:]
	return q
}

// searchAgain has q search the view in this flush, since there may be a new lender to ask.
func (qt *queueTable) searchAgain(q *queue) {
	q.searchAt, q.newsAt = 0, qt.now
	qt.review(q)
}

// searchAgainFor is searchAgain for every queue that needs a file.
func (qt *queueTable) searchAgainFor(r *replica) {
	for _, q := range r.queues {
		qt.searchAgain(q)
	}
}

func (qt *queueTable) isDueToSearch(q *queue) bool { return qt.now >= q.searchAt }

// nextSearch is when q should search the view unprompted. The longer it has had no news, the later that is.
func (qt *queueTable) nextSearch(q *queue) Time {
	return qt.now + min(max((qt.now-q.newsAt)/2, reconsiderEvery), reconsiderAtLeast)
}

// skip keeps q from asking a lender for a while, because none of its waiting tasks may go there.
func (qt *queueTable) skip(q *queue, site SiteID) {
	if q.skipped == nil {
		q.skipped = map[SiteID]Time{}
	}
	q.skipped[site] = qt.now + refusedFor
}

// stopSkipping lets q ask the skipped lenders again. The queue may be nil.
func (qt *queueTable) stopSkipping(q *queue) {
	if q != nil {
		q.skipped = nil
		qt.searchAgain(q)
	}
}

// noteRefusal keeps q from asking a lender for a while. After a temporary refusal, that is half as long as
// the queue has waited so far.
func (qt *queueTable) noteRefusal(q *queue, site SiteID, refused refusal, temporary bool) {
	lasts := refusedFor
	if q.shape.Reservation != "" { // it has no other lender to turn to
		lasts = retryWait
	} else if temporary {
		lasts = min(max((qt.now-q.since)/2, time.Second), refusedFor)
		qt.timers.set(&timer{fire: func() { qt.searchAgain(q) }}, qt.now+lasts)
	}
	if q.refusals == nil {
		q.refusals = map[SiteID]heardRefusal{}
	}
	q.refusals[site] = heardRefusal{refused, qt.now + lasts}
}

// startAfresh lets q ask every lender again, even those that refused it or were skipped.
func (qt *queueTable) startAfresh(q *queue) {
	q.refusals = nil
	qt.stopSkipping(q)
}

// forgetOwnRefusals lets every queue ask this site's own lender again.
func (qt *queueTable) forgetOwnRefusals() {
	for _, q := range qt.byKey {
		delete(q.refusals, qt.Site)
	}
}

// lotHeap is a container/heap of lots in the waiting order of their jobs.
type lotHeap []*lot

func (h *lotHeap) Len() int { return len(*h) }
func (h *lotHeap) Less(i, j int) bool {
	return compareWaiting((*h)[i].job.place(), (*h)[j].job.place()) < 0
}

func (h *lotHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].heapIndex, s[j].heapIndex = i, j
}

func (h *lotHeap) Push(l any) {
	l.(*lot).heapIndex = len(*h)
	*h = append(*h, l.(*lot))
}

func (h *lotHeap) Pop() any {
	last := len(*h) - 1
	l := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return l
}
