package scheduling

import (
	"time"

	"forage/job"
)

const (
	// slowStaging is the least time for a task's inputs to arrive that is worth acting on.
	slowStaging = 3 * time.Second
	// muchQuicker is by what factor another lender must promise to stage a task sooner.
	muchQuicker = 3
	// paceLasts is how long a slow staging is held against a lender.
	paceLasts = time.Hour
)

// pace is the last slow staging at a lender: how many bytes one task needed, and how long they took.
type pace struct {
	bytes int64
	took  time.Duration
	at    Time
}

// stagingBytes is what a lender fetches once a task is bound. It leaves out the data, which is there by then.
func stagingBytes(inputs []job.Input) (bytes int64) {
	for i := range inputs {
		if input := &inputs[i]; len(input.PerTask) > 0 || (input.Size < job.LargeBytes && !input.Away) {
			bytes += input.Size
		}
	}
	return bytes
}

// staged remembers a lender that was slow, and forgets that once it has been quick with a task of a like size.
func (rt *replicaTable) staged(site SiteID, bytes int64, took time.Duration) {
	switch {
	case site == rt.Site || bytes == 0:
	case took >= slowStaging:
		rt.paces[site] = pace{bytes, took, rt.now}
	case bytes >= rt.paces[site].bytes/2:
		delete(rt.paces, site)
	}
}

// stagingTime estimates how long a lender that has been slow takes over one task's inputs. For any other it is 0.
func (rt *replicaTable) stagingTime(site SiteID, bytes int64) time.Duration {
	p, known := rt.paces[site]
	if !known || rt.now >= p.at+paceLasts {
		return 0
	}
	// The bytes may not have been what took the time, so the estimate for a larger task stays modest.
	const mostScale = 4
	return time.Duration(float64(p.took) * min(float64(bytes)/float64(p.bytes), mostScale))
}

// shunsSlowUntil is when q will ask slow lenders too, unless others take more of its tasks meanwhile.
func (q *queue) shunsSlowUntil() Time { return q.boundAt + slowStaging }

// isTooSlowFor reports whether q should not ask a lender yet, because much quicker ones are getting through its tasks,
// or have only just been asked. Once q has waited for as long as the slow lender would take, that one is asked anyway.
func (f *candidateFinder) isTooSlowFor(q *queue, site SiteID) bool {
	slow := f.replicas.stagingTime(site, q.stagingBytes)
	if slow < slowStaging || f.now >= min(q.since+slow, q.shunsSlowUntil()) || q.waiting == 0 {
		return false
	}
	return f.members.hasAlternative(q.lots[0], 0, func(other SiteID) bool {
		return f.replicas.stagingTime(other, q.stagingBytes) > slow/muchQuicker
	})
}
