package scheduling

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"forage/job"
)

const (
	// maxData bounds the files that steer one job. The rest are fetched when a task starts.
	maxData = 16
	// maxFetches bounds the lenders that fetch one queue's data at a time.
	maxFetches = 3
	// cheapFetch is a time that is not worth waiting for a site that has the data.
	cheapFetch = time.Second
	// assumedRate is in bytes a second, for a site that has measured nothing yet.
	assumedRate = 100e6
	maxHolders  = 256
)

// replica is what a home knows of where a file is. Like gossip it only decides whom to ask: a
// record that has gone stale costs one ticket.
type replica struct {
	job.File
	holders []SiteID // other than this site
	queues  []*queue
	// searchedAt is when the last search began, and searches how many have in a row found nothing.
	searchedAt Time
	searching  bool
	searched   bool
	searches   int
}

// Located answers a Locate. The size is 0 if no holder told it.
func (s *Site) Located(now Time, cid string, size int64, holders []SiteID) {
	s.core.now = now
	h := s.home
	r := h.replicas[cid]
	if r == nil {
		return
	}
	r.Size, r.searching, r.searched = max(r.Size, size), false, true
	for _, site := range holders {
		h.addHolder(r, site)
	}
	if r.searches++; !h.isMissing(r) {
		r.searches = 0
	}
	for _, q := range r.queues {
		h.lookAgain(q)
	}
}

// Locating starts a search for a spec's data, as a preview needs, and reports whether one is under way.
func (s *Site) Locating(now Time, spec *job.Spec) (searching bool) {
	s.core.now = now
	for _, r := range s.home.replicasOf(spec) {
		s.home.search(r)
		searching = searching || r.searching
	}
	return searching
}

// Measured gives the speed of a transfer to or from a site.
func (s *Site) Measured(now Time, site SiteID, bytesPerSecond float64) {
	s.core.now = now
	if !(bytesPerSecond >= 1) {
		return
	}
	blend := func(average float64) float64 {
		if average == 0 {
			return bytesPerSecond
		}
		return (average + bytesPerSecond) / 2
	}
	s.home.rates[site], s.core.rate = blend(s.home.rates[site]), blend(s.core.rate)
}

// Ticketed reports whether a site holds a ticket of this home that names a file.
func (s *Site) Ticketed(site SiteID, cid string) bool { return len(s.TicketOwners(site, cid)) > 0 }

// TicketOwners lists the users for whose jobs a site holds a ticket of this home that names a file. The site may fetch
// the file only if one of them may read it.
func (s *Site) TicketOwners(site SiteID, cid string) []string {
	c, r := s.home.contacts[site], s.home.replicas[cid]
	if c == nil || r == nil {
		return nil
	}
	var owners []string
	for _, q := range r.queues {
		if q.ticketAt(c) != nil && !slices.Contains(owners, q.shape.Owner) {
			owners = append(owners, q.shape.Owner)
		}
	}
	return owners
}

func dataOf(spec *job.Spec) []job.File {
	data := spec.Data()
	return data[:min(len(data), maxData)]
}

func dataKey(spec *job.Spec) string {
	var key strings.Builder
	for _, file := range dataOf(spec) {
		key.WriteString(file.CID + " ")
	}
	return key.String()
}

func (h *home) replicasOf(spec *job.Spec) (replicas []*replica) {
	for _, file := range dataOf(spec) {
		r := h.replicas[file.CID]
		if r == nil {
			if len(h.replicas) > maxCached+2*maxData*len(h.queues) {
				maps.DeleteFunc(h.replicas, func(_ string, r *replica) bool { return len(r.queues) == 0 && !slices.Contains(replicas, r) })
			}
			r = &replica{File: file}
			h.replicas[file.CID] = r
		}
		r.Size, replicas = max(r.Size, file.Size), append(replicas, r)
	}
	return replicas
}

func (h *home) addHolder(r *replica, site SiteID) {
	if site != h.Site && len(r.holders) < maxHolders && !slices.Contains(r.holders, site) {
		r.holders = append(r.holders, site)
	}
}

// noteHolding records what a lender's answer shows: that it has all of a queue's data, or not.
func (h *home) noteHolding(t *ticket, holds bool) {
	if t.fetching && holds {
		h.lookAgain(t.queue) // another lender may fetch now
	}
	t.fetching = t.fetching && !holds
	for _, r := range t.queue.data {
		if holds {
			h.addHolder(r, t.contact.site)
		} else {
			r.holders = without(r.holders, t.contact.site)
		}
	}
}

func (h *home) holds(site SiteID, r *replica) bool {
	if site == h.Site {
		return h.held[r.CID]
	}
	return slices.Contains(r.holders, site)
}

func (h *home) isMissing(r *replica) bool {
	return !h.held[r.CID] && !slices.ContainsFunc(r.holders, func(site SiteID) bool {
		entry, known := h.view.Get(site)
		return known && h.view.online(entry, h.now)
	})
}

// nextSearch is soon for a file that no site has, since one may get it.
func (h *home) nextSearch(r *replica) Time {
	if h.isMissing(r) {
		return r.searchedAt + min(backoff(r.searches), reconsiderEvery)
	}
	return r.searchedAt + reconsiderEvery
}

func (h *home) search(r *replica) {
	// An answer that never comes must not end the searching.
	if r.searching && h.now < r.searchedAt+reconsiderEvery || !r.searching && r.searched && h.now < h.nextSearch(r) {
		return
	}
	r.searching, r.searchedAt = true, h.now
	h.out.Locate = append(h.out.Locate, r.CID)
}

// awaitsData reports whether no lender should be asked yet, and then has q looked at again. The
// first search gets a moment, or a task would be on its way to a site before it is known who has its data.
func (h *home) awaitsData(q *queue) bool {
	wake := Time(0)
	for _, r := range q.data {
		h.search(r)
		switch {
		case h.isMissing(r) && r.searching:
			wake = max(wake, r.searchedAt+reconsiderEvery)
		case h.isMissing(r):
			wake = max(wake, h.nextSearch(r))
		case !r.searched && h.now < r.searchedAt+answerWait:
			wake = max(wake, r.searchedAt+answerWait)
		}
	}
	if wake > 0 {
		h.timers.set(&q.timer, wake)
	}
	return wake > 0
}

func (h *home) missingData(q *queue) string {
	if i := slices.IndexFunc(q.data, func(r *replica) bool { return r.searched && h.isMissing(r) }); i >= 0 {
		return fmt.Sprintf("no site that can be reached has its input %s; it goes on once one has, as after `forage data put`", q.data[i].CID)
	}
	return ""
}

// cost is what a site lacks of some data, and how long that takes to bring.
type cost struct {
	lacks bool
	bytes int64
	time  time.Duration
}

// costAt goes by this site's own transfers with the lender for a file that is here, and else by what
// the lender has measured with others.
func (h *home) costAt(data []*replica, site SiteID, load *Load) (c cost) {
	for _, r := range data {
		if h.holds(site, r) {
			continue
		}
		rate := load.Rate
		if own := h.rates[site]; own > 0 && (h.held[r.CID] || rate == 0) {
			rate = own
		}
		if !(rate >= 1) {
			rate = assumedRate
		}
		const longest = 1e6 // seconds
		c.lacks, c.bytes = true, c.bytes+r.Size
		c.time += time.Duration(min(float64(r.Size)/rate, longest) * float64(time.Second))
	}
	return c
}

// fetchAt is when one more site may be asked to fetch q's data: once the tasks together have waited
// as long as that takes. So a short queue waits for a site that has the data, and a long one spreads it.
func (h *home) fetchAt(q *queue, c cost) Time {
	fetching := 0
	for _, t := range q.tickets {
		if t.fetching {
			fetching++
		}
	}
	switch {
	case c.time < cheapFetch:
		return h.now
	case fetching >= min(maxFetches, q.waiting):
		return h.now + reconsiderEvery
	}
	return q.fetchedAt + c.time/time.Duration(q.waiting)
}

// mayFetch reports whether a site may be asked now, and otherwise has q look again when it may.
func (h *home) mayFetch(q *queue, c cost) bool {
	at := h.fetchAt(q, c)
	if at <= h.now || (len(q.tickets) == 0 && !h.anyHolderToAsk(q)) {
		return true
	}
	q.fetchDue = min(q.fetchDue, at)
	return false
}

// holdersOf lists the online sites that have q's largest file.
func (h *home) holdersOf(q *queue) (entries []Entry) {
	if len(q.data) == 0 {
		return nil
	}
	for _, site := range q.data[0].holders {
		if entry, known := h.view.Get(site); known && h.view.online(entry, h.now) {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (h *home) anyHolderToAsk(q *queue) bool {
	return slices.ContainsFunc(append(h.holdersOf(q), Entry{Summary: h.self}), func(e Entry) bool {
		return !h.costAt(q.data, e.Site, &e.Load).lacks && h.mayAsk(q, e.Summary, h.contacts[e.Site]) && h.matcher.fitsSite(&q.shape, e.Summary)
	})
}
