package scheduling

import (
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
	// A fetch that is quicker than cheapFetch is better than waiting for a site that has the data.
	cheapFetch = time.Second
	// assumedRate is the speed in bytes a second of a site that has measured nothing yet.
	assumedRate = 100e6
	// maxHolders bounds the sites that are remembered to have one file.
	maxHolders = 256
)

// replica is what a home knows of where a large input is. Like gossip, it only decides whom to ask, so
// a record that has gone stale costs no more than one ticket.
type replica struct {
	job.File
	holders []SiteID // the other sites that have the file
	queues  []*queue // the queues that need it

	searchedAt    Time // when the last search for holders began
	searching     bool
	searched      bool // some search has been answered
	emptySearches int  // how many in a row have found nothing

	leftOutputs
}

// replicaTable knows which sites have the large inputs of waiting jobs, and how long a copy would take.
// "Data" always means such inputs.
type replicaTable struct {
	*core
	view  *View
	byCID map[string]*replica
	rates map[SiteID]float64 // of this site's transfers with each other site, in bytes a second
	paces map[SiteID]pace
	// environments has the sites to which an environment has gone.
	environments map[environmentAt]bool
	// queueCount counts the attached queues. The more there are, the more replicas may be kept.
	queueCount int
}

// Located answers a Locate. The size is 0 if no holder told it.
func (s *Site) Located(now Time, cid string, size int64, holders []SiteID) {
	s.core.now = now
	if r := s.home.replicas.byCID[cid]; r != nil {
		s.home.replicas.located(r, size, holders)
		s.home.queues.searchAgainFor(r)
		s.home.losses.searched(r, len(holders) > 0)
	}
}

// Locating starts a search for a spec's data, as a preview needs, and reports whether one is under way.
func (s *Site) Locating(now Time, spec *job.Spec) (searching bool) {
	s.core.now = now
	for _, r := range s.home.replicas.of(spec) {
		s.home.replicas.searchIfDue(r)
		searching = searching || r.searching
	}
	return searching
}

// Measured gives the speed of a transfer to or from a site.
func (s *Site) Measured(now Time, site SiteID, bytesPerSecond float64) {
	s.core.now = now
	if bytesPerSecond >= 1 { // which NaN is not
		s.home.replicas.measured(site, bytesPerSecond)
	}
}

// Ticketed reports whether a site has a ticket of this home that names a file.
func (s *Site) Ticketed(site SiteID, cid string) bool { return len(s.TicketOwners(site, cid)) > 0 }

// TicketOwners lists the users for whose jobs a site has a ticket of this home that names a file. The site may fetch
// the file only if one of them may read it.
func (s *Site) TicketOwners(site SiteID, cid string) []string {
	c, r := s.home.contacts.bySite[site], s.home.replicas.byCID[cid]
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

// dataOf lists the inputs that steer a job, largest first.
func dataOf(spec *job.Spec) []job.File {
	data := spec.Data()
	return data[:min(len(data), maxData)]
}

// dataKey is equal for jobs that are steered by the same inputs.
func dataKey(spec *job.Spec) string {
	var key strings.Builder
	for _, file := range dataOf(spec) {
		key.WriteString(file.CID + " ")
	}
	return key.String()
}

// of finds or adds the replicas of a spec's data. Those that no queue needs are dropped once there are many.
func (rt *replicaTable) of(spec *job.Spec) (replicas []*replica) {
	for _, file := range dataOf(spec) {
		r := rt.byCID[file.CID]
		if r == nil {
			if len(rt.byCID) > maxMemoized+2*maxData*rt.queueCount {
				maps.DeleteFunc(rt.byCID, func(_ string, r *replica) bool { return len(r.queues) == 0 && !slices.Contains(replicas, r) })
			}
			r = &replica{File: file}
			rt.byCID[file.CID] = r
		}
		r.Size = max(r.Size, file.Size)
		replicas = append(replicas, r)
	}
	return replicas
}

// attach gives a new queue the replicas of its data, which are kept until detach.
func (rt *replicaTable) attach(q *queue, spec *job.Spec) {
	q.data, q.environments = rt.of(spec), environmentsOf(spec)
	for _, r := range q.data {
		r.queues = append(r.queues, q)
	}
	rt.queueCount++
}

func (rt *replicaTable) detach(q *queue) {
	for _, r := range q.data {
		r.queues = without(r.queues, q)
	}
	rt.queueCount--
}

func (rt *replicaTable) located(r *replica, size int64, holders []SiteID) {
	r.Size, r.searching, r.searched = max(r.Size, size), false, true
	for _, site := range holders {
		rt.setHolder(r, site, true)
	}
	r.emptySearches++
	if !rt.isMissing(r) {
		r.emptySearches = 0
	}
}

func (rt *replicaTable) measured(site SiteID, bytesPerSecond float64) {
	blend := func(average float64) float64 {
		if average == 0 {
			return bytesPerSecond
		}
		return (average + bytesPerSecond) / 2
	}
	rt.rates[site], rt.rate = blend(rt.rates[site]), blend(rt.rate)
}

// setHolder records whether another site has a file.
func (rt *replicaTable) setHolder(r *replica, site SiteID, has bool) {
	if !has {
		r.holders = without(r.holders, site)
	} else if site != rt.Site && len(r.holders) < maxHolders && !slices.Contains(r.holders, site) {
		r.holders = append(r.holders, site)
	}
}

func (rt *replicaTable) isAt(r *replica, site SiteID) bool {
	if site == rt.Site {
		return rt.cached[r.CID]
	}
	return slices.Contains(r.holders, site)
}

// isMissing reports whether neither this site nor any that is online is known to have a file.
func (rt *replicaTable) isMissing(r *replica) bool {
	return !rt.cached[r.CID] && !slices.ContainsFunc(r.holders, func(site SiteID) bool {
		entry, known := rt.view.Get(site)
		return known && rt.view.online(entry, rt.now)
	})
}

// holdersOf lists the other sites that are online and have q's largest file.
func (rt *replicaTable) holdersOf(q *queue) (entries []Entry) {
	if len(q.data) == 0 {
		return nil
	}
	for _, site := range q.data[0].holders {
		if entry, known := rt.view.Get(site); known && rt.view.online(entry, rt.now) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// nextSearch is when to search for a file's holders again. That is soon if it is missing, since a site may get it.
func (rt *replicaTable) nextSearch(r *replica) Time {
	if rt.isMissing(r) {
		return r.searchedAt + min(backoff(r.emptySearches), reconsiderEvery)
	}
	return r.searchedAt + reconsiderEvery
}

func (rt *replicaTable) searchIfDue(r *replica) {
	switch {
	case r.searching && rt.now < r.searchedAt+reconsiderEvery: // after that, the answer is taken to be lost
	case !r.searching && r.searched && rt.now < rt.nextSearch(r):
	default:
		r.searching, r.searchedAt = true, rt.now
		rt.out.Locate = append(rt.out.Locate, r.CID)
	}
}

// searchFor starts the searches for some data that are due. It returns the time until which no lender should be
// asked, or 0. A missing file is waited for. So is the first search, for a moment, or a task would be on its way
// to some site before the home knew which one has its data.
func (rt *replicaTable) searchFor(data []*replica) (waitUntil Time) {
	for _, r := range data {
		rt.searchIfDue(r)
		switch {
		case rt.isMissing(r) && r.searching:
			waitUntil = max(waitUntil, r.searchedAt+reconsiderEvery)
		case rt.isMissing(r):
			waitUntil = max(waitUntil, rt.nextSearch(r))
		case !r.searched && rt.now < r.searchedAt+answerWait:
			waitUntil = max(waitUntil, r.searchedAt+answerWait)
		}
	}
	return waitUntil
}

// fetchCost is what a site lacks of some data, and how long that takes to bring.
type fetchCost struct {
	lacks bool // a file of unknown size is lacking too, though it adds no bytes
	bytes int64
	time  time.Duration
}

// costAt estimates a site's cost. A file that is here would come from here, so this site's own transfers with
// that site give the speed. For other files, the speed is the one that the site reports in its load.
func (rt *replicaTable) costAt(data []*replica, site SiteID, load *Load) (c fetchCost) {
	for _, r := range data {
		if rt.isAt(r, site) {
			continue
		}
		rate := load.Rate
		if own := rt.rates[site]; own > 0 && (rt.cached[r.CID] || rate == 0) {
			rate = own
		}
		if !(rate >= 1) { // another site may report NaN
			rate = assumedRate
		}
		const longestSeconds = 1e6
		c.lacks, c.bytes = true, c.bytes+r.Size
		c.time += time.Duration(min(float64(r.Size)/rate, longestSeconds) * float64(time.Second))
	}
	return c
}

// nextFetch is when one more site may be asked to fetch q's data: once the tasks' waiting times add up to the
// time of the fetch. So a short queue waits for a site that has the data, and a long one spreads the data.
func (q *queue) nextFetch(c fetchCost, now Time) Time {
	fetching := 0
	for _, t := range q.tickets {
		if t.fetching {
			fetching++
		}
	}
	switch {
	case c.time < cheapFetch:
		return now
	case fetching >= min(maxFetches, q.waiting):
		return now + reconsiderEvery
	}
	return q.lastFetchAt + c.time/time.Duration(q.waiting)
}
