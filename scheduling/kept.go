package scheduling

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"forage/internal/words"
	"forage/job"
)

// A site can keep jobs for another, such as a laptop. The keeping site is such a job's only home, and places it like any
// other. This file has what is different. The job's own site is its origin.

// origin returns the site and the shape under which a kept job's tasks would have come, had their own site sent them.
func origin(shape *job.Shape) (SiteID, *job.Shape) {
	original := *shape
	original.Owner, _, _ = words.SplitUser(shape.Owner)
	original.Organisations = ""
	return SiteID(shape.KeptFor), &original
}

// party returns the site that a demand is judged as and charged to, and the shape as that site would send it. Only the
// keeping site has the origin's own word for a kept job, so every other lender charges the keeping site.
func (d *demand) party() (SiteID, *job.Shape) {
	if d.borrower.party != d.borrower.site {
		return origin(&d.shape)
	}
	return d.borrower.site, &d.shape
}

// isOriginOf reports whether a kept job must stay away from a site. The origin is about to go offline, and would take its
// tasks with it, so it gets some only if the job names it.
func isOriginOf(shape *job.Shape, sites []string, summary *Summary) bool {
	return SiteID(shape.KeptFor) == summary.Site && shape.KeptFor != "" && len(sites) == 0
}

// keeping bounds what the site stores for each origin. While an origin is over Policy.KeepBytes, none of its tasks start.
type keeping struct {
	*core
	jobs      *jobTable
	workflows *workflows
}

// KeptBytes says how much the site stores for each origin: the inputs of open jobs, and the results that wait to be fetched.
func (s *Site) KeptBytes(now Time, byOrigin map[SiteID]int64) {
	s.core.now = now
	s.home.keeping.setBytes(byOrigin)
}

// Borrowed books time for which another site has run a job that it keeps for this one.
func (s *Site) Borrowed(now Time, keeper SiteID, shape job.Shape, took time.Duration) {
	s.core.now = now
	s.core.bookBorrowed(keeper, &shape, UseWork, took)
}

func (k *keeping) setBytes(byOrigin map[SiteID]int64) {
	full := map[SiteID]bool{}
	for site, bytes := range byOrigin {
		if k.Policy.KeepBytes > 0 && bytes > k.Policy.KeepBytes {
			full[site] = true
		}
	}
	if !maps.Equal(full, k.jobs.fullOrigins) {
		k.jobs.fullOrigins = full
		for _, j := range k.keptJobs() {
			k.jobs.recount(j)
		}
	}
}

// expel cancels the jobs of an origin that is no longer a member, since nobody could fetch their results.
func (k *keeping) expel(site SiteID) {
	for _, j := range k.keptJobs() {
		if SiteID(j.Spec.KeptFor) == site && !j.State.Ended() && j.Steps == 0 {
			k.workflows.cancel(j, "the site that it was kept for is no longer a member", false)
		}
	}
}

func (k *keeping) keptJobs() (kept []*openJob) {
	for _, j := range k.jobs.byID {
		if j.Spec.KeptFor != "" {
			kept = append(kept, j)
		}
	}
	slices.SortFunc(kept, func(a, b *openJob) int { return cmp.Compare(a.Seq, b.Seq) })
	return kept
}

// isOverQuota reports whether a job is kept for an origin that has too much stored here.
func (jt *jobTable) isOverQuota(j *openJob) bool { return jt.fullOrigins[SiteID(j.Spec.KeptFor)] }
