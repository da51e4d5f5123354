package scheduling

import (
	"fmt"
	"math"
	"slices"

	"forage/job"
)

// stock is a lender's account of the files that its tickets need, and of the room in its cache.
// A ticket gets no slot until its data is here, so no core waits for a transfer.
type stock struct {
	wanted map[string]*wanted
	// room is what the cache could take, and reserved the part that fetches and slots will use.
	room, reserved int64
}

type wanted struct {
	job.File
	requests []*request
	fetching bool
	from     SiteID // the home on whose word it is fetched
}

func newStock() stock { return stock{wanted: map[string]*wanted{}, room: math.MaxInt64} }

func (s *stock) spare() int64 { return max(s.room-s.reserved, 0) }

// Holds says that a file is whole at this site. It also answers a Prefetch.
func (s *Site) Holds(now Time, file job.File) {
	s.core.now, s.core.held[file.CID] = now, true
	l := s.lender
	if w := l.stock.wanted[file.CID]; w != nil && w.fetching {
		l.endFetch(w)
		l.stock.room -= min(w.Size, l.stock.room) // until the cache gives its own figure
		for _, r := range w.requests {
			if r.lacks--; r.lacks == 0 {
				r.waitsSince, l.changed = now, true
				l.oweReply(r)
			}
		}
	}
	if r := s.home.replicas[file.CID]; r != nil {
		r.Size = max(r.Size, file.Size)
		for _, q := range r.queues {
			s.home.lookAgain(q)
		}
	}
}

// Lacks says that a file has left this site. The homes whose tickets counted on it decide afresh.
func (s *Site) Lacks(now Time, cid string) {
	s.core.now = now
	delete(s.core.held, cid)
	if w := s.lender.stock.wanted[cid]; w != nil && !w.fetching {
		for _, r := range slices.Clone(w.requests) {
			s.lender.dropRequest(r)
			s.core.send(r.demand.borrower.site, Message{Answer: &Answer{Ticket: r.id, Standing: Lacking}})
		}
	}
}

// NotFetched says that a Prefetch has failed. Its home's tickets that need the file are refused.
func (s *Site) NotFetched(now Time, cid, reason string) {
	s.core.now = now
	w := s.lender.stock.wanted[cid]
	if w == nil || !w.fetching {
		return
	}
	home := w.from
	for _, r := range slices.Clone(w.requests) {
		if r.demand.borrower.site == home {
			s.lender.dropRequest(r)
			answer := &Answer{Ticket: r.id, Standing: Lacking, Code: CodeFetchFailed, Reason: fmt.Sprintf("it could not fetch the input %s: %.1000s", cid, reason)}
			s.core.send(home, Message{Answer: answer})
		}
	}
}

// SetRoom gives the bytes that the cache has free, or could free. Until then there is no bound.
func (s *Site) SetRoom(now Time, bytes int64) {
	s.core.now = now
	s.lender.changed = s.lender.changed || bytes > s.lender.stock.room
	s.lender.stock.room = max(bytes, 0)
}

// Keeps reports whether a ticket or an unfinished task at this lender needs a file.
func (s *Site) Keeps(cid string) bool {
	if s.lender.stock.wanted[cid] != nil {
		return true
	}
	for _, loan := range s.lender.loans {
		if loan.Outcome == nil && slices.ContainsFunc(loan.Task.Inputs, func(input job.Input) bool { return input.CID == cid }) {
			return true
		}
	}
	return false
}

func (l *lender) lacksAny(data []job.File) bool {
	return slices.ContainsFunc(data, func(file job.File) bool { return !l.held[file.CID] })
}

// roomRefusal says why there is no room for a ticket's data and one of its tasks, if there is none.
func (l *lender) roomRefusal(ticket *Ticket) refusal {
	need := ticket.Shape.Room
	for _, file := range ticket.Data {
		if !l.held[file.CID] && l.stock.wanted[file.CID] == nil {
			need += file.Size
		}
	}
	// Slots give their room back, so a ticket with nothing to fetch can wait for that.
	room := l.stock.room
	if need > ticket.Shape.Room {
		room = l.stock.spare()
	}
	if need <= room {
		return refusal{}
	}
	return refusal{CodeNoCacheRoom, fmt.Sprintf("the job's inputs and outputs need %s and its cache has room for %s", job.FormatBytes(need), job.FormatBytes(room))}
}

func (l *lender) want(r *request, data []job.File) {
	for _, file := range data {
		w := l.stock.wanted[file.CID]
		if w == nil {
			w = &wanted{File: file, fetching: !l.held[file.CID]}
			if l.stock.wanted[file.CID] = w; w.fetching {
				l.stock.reserved += w.Size
				l.prefetch(w, r)
			}
		}
		if w.fetching {
			r.lacks++
		}
		w.requests, r.data = append(w.requests, r), append(r.data, w)
	}
}

func (l *lender) unwant(r *request) {
	for _, w := range r.data {
		if w.requests = without(w.requests, r); len(w.requests) == 0 {
			delete(l.stock.wanted, w.CID)
		}
		if !w.fetching || slices.ContainsFunc(w.requests, func(r *request) bool { return r.demand.borrower.site == w.from }) {
			continue
		}
		if i := slices.IndexFunc(l.out.Prefetch, func(p Prefetch) bool { return p.File.CID == w.CID }); i >= 0 {
			l.out.Prefetch = slices.Delete(l.out.Prefetch, i, i+1)
		} else {
			l.out.Abandon = append(l.out.Abandon, w.CID)
		}
		if len(w.requests) > 0 {
			l.prefetch(w, w.requests[0])
		} else {
			l.endFetch(w)
		}
	}
	r.data = nil
}

func (l *lender) prefetch(w *wanted, of *request) {
	w.from = of.demand.borrower.site
	l.out.Prefetch = append(l.out.Prefetch, Prefetch{w.from, w.File})
}

func (l *lender) endFetch(w *wanted) {
	w.fetching, l.changed = false, true
	l.stock.reserved -= w.Size
}

// slotsInRoom is how many more slots of a shape the cache has room for.
func (l *lender) slotsInRoom(shape *job.Shape) int {
	if shape.Room == 0 {
		return math.MaxInt
	}
	return int(min(l.stock.spare()/shape.Room, maxWant))
}
