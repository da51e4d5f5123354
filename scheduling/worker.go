package scheduling

import (
	"slices"
	"time"

	"forage/job"
)

// WorkerID names one worker process. A worker that is started again has a new ID.
type WorkerID string

// Worker describes a worker that has connected.
type Worker struct {
	ID   WorkerID
	Kind string        // the name of one of the site's kinds
	Size job.Resources // on each of its nodes
	// Left is the time that remains until the batch system ends it, and 0 for a standing worker.
	Left time.Duration
	// Machine is the batch system's name for a pilot's node, if that is known.
	Machine string
	// Ran is the time since a pilot's worker started.
	Ran      time.Duration
	MaxTasks int // the most tasks that it can hold at once, or 0 for no limit
	Outlook
}

// worker is a lender's live record of a worker.
type worker struct {
	Worker
	kind  int  // an index into the site's Kinds
	up    bool // it is connected and may be given tasks
	free  job.Resources
	slots []*slot

	pilot    *pilot // nil for a standing worker
	deadline Time   // when the batch system ends a pilot
	used     bool   // it has been given a task

	// forGuests is the Outlook that other sites' tasks go by.
	forGuests Outlook

	suspicion *suspicion // the machineHealth keeps this, once the worker's machine has failed a task
}

// slot is a part of a worker that is reserved for an offer or used by a loan.
type slot struct {
	worker *worker
	demand *demand
	loan   *loan   // nil while it is on offer
	pledge *pledge // if it is part of one
	// isGamble says that its task may have to be evicted for a pledge.
	isGamble bool
	// musteredAt is when it was set aside for a gang.
	musteredAt Time
	until      Time // the latest that it will be free, going by the time limit
}

// couldEverRun reports whether w is a sound standing worker that would fit a task of r if it were empty.
func (w *worker) couldEverRun(r *request) bool {
	return w.isSoundFor(r.demand, r.kinds) && w.lastsFor(r)
}

// isSoundFor is couldEverRun for a demand that may have no request just now. The kinds are those that suit the demand.
func (w *worker) isSoundFor(d *demand, kinds []bool) bool {
	return w.standsFor(d, kinds) && !w.isSetAsideFor(d)
}

// standsFor is isSoundFor, but also accepts a machine that is set aside.
func (w *worker) standsFor(d *demand, kinds []bool) bool {
	return w.up && w.pilot == nil && kinds[w.kind] && w.Size.Covers(d.shape.Resources) && !w.outlookFor(d).OwnerPresent
}

// takesMore reports whether w is connected, and could hold another task if that were small enough.
func (w *worker) takesMore() bool {
	return w.up && !w.OwnerPresent && (w.MaxTasks == 0 || len(w.slots) < w.MaxTasks)
}

func (w *worker) hasRoomFor(r *request) bool {
	return w.takesMore() && r.kinds[w.kind] && w.free.Covers(r.demand.shape.Resources)
}

// freeGPUs chooses n GPUs that no task on the worker has.
func (w *worker) freeGPUs(n int) []int {
	var chosen []int
	for gpu := 0; len(chosen) < n; gpu++ {
		if !slices.ContainsFunc(w.slots, func(s *slot) bool { return s.loan != nil && slices.Contains(s.loan.GPUs, gpu) }) {
			chosen = append(chosen, gpu)
		}
	}
	return chosen
}

// workerTable has the site's workers, standing ones and pilots alike, and cuts slots out of them.
type workerTable struct {
	*core
	agenda *agenda
	stock  *stock

	all []*worker
}

func (wt *workerTable) find(id WorkerID) *worker {
	if i := slices.IndexFunc(wt.all, func(w *worker) bool { return w.ID == id }); i >= 0 {
		return wt.all[i]
	}
	return nil
}

// add records a worker that is not up yet. The pilot is nil for a standing worker.
func (wt *workerTable) add(id WorkerID, p *pilot) *worker {
	w := &worker{Worker: Worker{ID: id}, pilot: p}
	wt.all = append(wt.all, w)
	return w
}

func (wt *workerTable) up(w *worker, description Worker) {
	w.free = w.free.Plus(description.Size).Minus(w.Size) // it may have slots already, from before a restart or a broken link
	w.Worker, w.deadline = description, wt.now+description.Left
	w.up = true
	wt.findKind(w)
	wt.agenda.serveAgain()
}

// findKind looks a worker's kind up by name. If the site has no such kind, the worker finishes its tasks and gets no more.
func (wt *workerTable) findKind(w *worker) {
	kind := kindIndex(wt.Kinds, w.Kind)
	w.kind, w.up = max(kind, 0), w.up && kind >= 0
}

func (wt *workerTable) kindsChanged() {
	for _, w := range wt.all {
		wt.findKind(w)
	}
}

func (wt *workerTable) down(id WorkerID) {
	if w := wt.find(id); w != nil {
		w.up = false
	}
}

func (wt *workerTable) remove(w *worker) {
	w.up = false
	wt.all = without(wt.all, w)
}

func (wt *workerTable) hasFreeCore() bool {
	for _, w := range wt.all {
		if w.free.Cores > 0 && w.takesMore() {
			return true
		}
	}
	return false
}

// isFreeFor reports whether what a standing worker has free counts, for guests or for the site's own users. One that has shrunk
// may have less than nothing.
func (w *worker) isFreeFor(guests bool) bool {
	return w.takesMore() && w.pilot == nil && !w.isSetAsideForGuests() && w.free.Covers(job.Resources{}) &&
		(!guests || !w.forGuests.OwnerPresent)
}

// addFree adds what the standing workers have free to a sum for each kind.
func (wt *workerTable) addFree(byKind []job.Resources, guests bool) {
	for _, w := range wt.all {
		if w.isFreeFor(guests) {
			byKind[w.kind] = byKind[w.kind].Plus(w.free)
		}
	}
}

// reserveSlot takes what one task needs from a worker and from the cache, and charges it to the demand.
func (wt *workerTable) reserveSlot(w *worker, d *demand) *slot {
	s := &slot{worker: w, demand: d, until: wt.now + d.shape.Time}
	w.free, w.slots = w.free.Minus(d.shape.Resources), append(w.slots, s)
	d.charge(1)
	wt.stock.promise(d.shape.Room)
	return s
}

func (wt *workerTable) freeSlot(s *slot) {
	w := s.worker
	if w.pilot != nil {
		w.pilot.tenancy.noteUse(w, wt.now)
	}
	w.free, w.slots = w.free.Plus(s.demand.shape.Resources), without(w.slots, s)
	if s.pledge != nil {
		s.pledge.taken = without(s.pledge.taken, s)
	}
	s.demand.charge(-1)
	wt.stock.promise(-s.demand.shape.Room)
	wt.agenda.serveAgain()
	if w.pilot != nil && w.up && len(w.slots) == 0 {
		w.pilot.becameIdle(wt.core)
	}
}
