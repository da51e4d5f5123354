package scheduling

import (
	"math"
	"slices"

	"forage/job"
)

// stock is a lender's record of the large inputs that its tickets name, and of the room in its cache. It has
// missing files fetched ahead. A ticket gets no slot until its files are here, so no core waits for a transfer.
type stock struct {
	*core
	agenda *agenda

	files map[string]*stockFile // by CID
	// room is the bytes that the cache could take. promised is the part of that which fetches and slots will use.
	room, promised int64
}

// stockFile is a file that at least one request needs.
type stockFile struct {
	job.File
	requests []*request
	fetching bool
	from     SiteID // the home whose ticket gives this site the right to fetch it
}

// Holds says that a file is whole at this site. It also answers a Prefetch.
func (s *Site) Holds(now Time, file job.File) {
	s.core.now, s.core.cached[file.CID] = now, true
	s.lender.stock.arrived(file.CID)
	s.home.fileArrived(file)
}

// Lacks says that a file has gone from this site. The homes whose tickets counted on it decide afresh.
func (s *Site) Lacks(now Time, cid string) {
	s.core.now = now
	delete(s.core.cached, cid)
	s.lender.requests.fileGone(cid)
}

// NotFetched says that a Prefetch has failed. Its home's tickets that need the file are refused.
func (s *Site) NotFetched(now Time, cid, reason string) {
	s.core.now = now
	s.lender.requests.fetchFailed(cid, reason)
}

// SetRoom gives the bytes that the cache has free, or could free. Until the first call there is no bound.
func (s *Site) SetRoom(now Time, bytes int64) {
	s.core.now = now
	s.lender.stock.setRoom(bytes)
}

// Keeps reports whether a ticket or an unfinished task at this lender needs a file.
func (s *Site) Keeps(cid string) bool {
	return s.lender.stock.files[cid] != nil || s.lender.loans.anyReads(cid)
}

func (st *stock) spare() int64 { return max(st.room-st.promised, 0) }

// promise sets bytes of the cache aside, or gives them back if they are negative.
func (st *stock) promise(bytes int64) { st.promised += bytes }

func (st *stock) setRoom(bytes int64) {
	if bytes > st.room {
		st.agenda.serveAgain()
	}
	st.room = max(bytes, 0)
}

// slotsInRoom is how many more slots of a shape the cache has room for.
func (st *stock) slotsInRoom(shape *job.Shape) int {
	if shape.Room == 0 {
		return math.MaxInt
	}
	return int(min(st.spare()/shape.Room, maxWant))
}

func (st *stock) lacksAny(data []job.File) bool {
	return slices.ContainsFunc(data, func(file job.File) bool { return !st.cached[file.CID] })
}

// checkRoom refuses a ticket if the cache cannot take its missing files and one of its tasks.
func (st *stock) checkRoom(ticket *Ticket) refusal {
	need := ticket.Shape.Room
	for _, file := range ticket.Data {
		if !st.cached[file.CID] && st.files[file.CID] == nil {
			need += file.Size
		}
	}
	// Slots give their room back, so a ticket with nothing to fetch can wait for that.
	room := st.room
	if need > ticket.Shape.Room {
		room = st.spare()
	}
	if need <= room {
		return refusal{}
	}
	return refusalf(CodeNoCacheRoom, "the job's inputs and outputs need %s and its cache has room for %s",
		job.FormatBytes(need), job.FormatBytes(room))
}

// add records the files that a new request needs, and starts to fetch those that are missing.
func (st *stock) add(r *request, data []job.File) {
	for _, file := range data {
		f := st.files[file.CID]
		if f == nil {
			f = &stockFile{File: file, fetching: !st.cached[file.CID]}
			st.files[file.CID] = f
			if f.fetching {
				st.promise(f.Size)
				st.fetchFor(f, r)
			}
		}
		if f.fetching {
			r.filesToCome++
		}
		f.requests, r.files = append(f.requests, r), append(r.files, f)
	}
}

// remove forgets a request that has ended. A fetch that rested on its home's ticket is abandoned, and begun
// again for another home if one needs the file.
func (st *stock) remove(r *request) {
	for _, f := range r.files {
		f.requests = without(f.requests, r)
		if len(f.requests) == 0 {
			delete(st.files, f.CID)
		}
		if !f.fetching || slices.ContainsFunc(f.requests, func(r *request) bool { return r.home() == f.from }) {
			continue
		}
		if i := slices.IndexFunc(st.out.Prefetch, func(p Prefetch) bool { return p.File.CID == f.CID }); i >= 0 {
			st.out.Prefetch = slices.Delete(st.out.Prefetch, i, i+1) // the caller has not even seen the order
		} else {
			st.out.Abandon = append(st.out.Abandon, f.CID)
		}
		if len(f.requests) > 0 {
			st.fetchFor(f, f.requests[0])
		} else {
			st.endFetch(f)
		}
	}
	r.files = nil
}

func (st *stock) fetchFor(f *stockFile, r *request) {
	f.from = r.home()
	st.out.Prefetch = append(st.out.Prefetch, Prefetch{f.from, f.File})
}

func (st *stock) endFetch(f *stockFile) {
	f.fetching = false
	st.promise(-f.Size)
	st.agenda.serveAgain()
}

// arrived lets the requests be served that were waiting only for this file.
func (st *stock) arrived(cid string) {
	f := st.files[cid]
	if f == nil || !f.fetching {
		return
	}
	st.endFetch(f)
	st.room -= min(f.Size, st.room) // an estimate, until the next SetRoom
	for _, r := range f.requests {
		r.filesToCome--
		if r.filesToCome == 0 {
			r.waitsSince = st.now
			st.agenda.oweAnswer(r)
		}
	}
}
