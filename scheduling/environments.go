package scheduling

import (
	"strings"

	"forage/job"
)

// An environment has no CID, so nobody can look up which sites have it. But only its home sends it, and so the home
// remembers where tasks with it have run. Like gossip, that only decides whom to ask.

// environmentAt is one user's environment at one lender.
type environmentAt struct {
	site        SiteID
	owner, path string
}

// environmentsOf lists those of a job's environments that are copied whole from its home.
func environmentsOf(spec *job.Spec) (environments []job.Mount) {
	for _, m := range spec.Mounts {
		if m.Kind == job.EnvironmentMount && m.Copy == "" && m.Size >= job.LargeBytes {
			environments = append(environments, m)
		}
	}
	return environments
}

func environmentsKey(spec *job.Spec) string {
	var key strings.Builder
	for _, m := range environmentsOf(spec) {
		key.WriteString(m.Path + "\x00")
	}
	return key.String()
}

// environmentsSent notes that a task of a job has started at a site.
func (rt *replicaTable) environmentsSent(j *Job, site SiteID) {
	for _, m := range environmentsOf(&j.Spec) {
		memoized(&rt.environments, environmentAt{site, j.Shape.Owner, m.Path}, func() bool { return true })
	}
}

// environmentTime estimates how long a site takes to get those of q's environments that it lacks.
func (rt *replicaTable) environmentTime(q *queue, site SiteID, load *Load) Time {
	var lacking []*replica
	for _, m := range q.environments {
		if !rt.environments[environmentAt{site, q.shape.Owner, m.Path}] {
			lacking = append(lacking, &replica{File: job.File{Size: m.Size}})
		}
	}
	return rt.costAt(lacking, site, load).time
}
