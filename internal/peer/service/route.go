package service

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"forage/internal/site/drivers"
	"forage/internal/site/jobdefaults"
	"forage/job"
	"forage/lrms"
)

// settleRoute keeps a job's partition, account and QOS if they can be meant for this site's batch system. Otherwise the job
// runs as if it had none, as a script that was written for another cluster must, and the result is a warning.
func (s *Submissions) settleRoute(c Caller, spec *job.Spec) (warning string) {
	if spec.Route == (job.Route{}) || spec.Route.Validate() != nil {
		return ""
	}
	var routes []lrms.Route
	for _, kind := range s.cluster.BatchKinds() {
		routes = append(routes, slices.DeleteFunc(slices.Clone(kind.Routes), func(r lrms.Route) bool {
			return r.Guests || !spec.Route.Allows(r.Partition)
		})...)
	}
	driver, _ := drivers.Find(s.settings.Started.Driver)
	var why string
	switch {
	case c.keptFor != "":
		why = "another site keeps the job"
	case !driver.UsesBatch():
		why = "this site has no batch system"
	case !driver.Speaks(spec.Dialect):
		why = "the job was written for another batch system than this site's"
	case len(routes) == 0:
		why = "this site's users have no such partition; `forage nodes` lists theirs"
	case spec.Confined || c.foreign() || !s.accounts.SubmitsAs(c.user):
		why = "this site does not submit the job's workers under your account"
	default:
		if spec.Route.QOS != "" && !driver.HasQOS {
			warning, spec.Route.QOS = "the job's choice of QOS "+spec.Route.QOS+" is ignored: this site's batch system has none", ""
		}
		spec.Time = cmp.Or(spec.Time, s.defaultTimeOn(spec.Route, routes))
		return warning
	}
	warning = fmt.Sprintf("the job's choice of %s is ignored: %s", spec.Route, why)
	spec.Route = job.Route{}
	return warning
}

// defaultTimeOn is the time for a job that names a partition and no time, or 0. The site's own default was made to fit another
// partition. This one fits twice into the limit, so that a worker has time for a further task. The limit of a QOS that the
// user names is not known.
func (s *Submissions) defaultTimeOn(chosen job.Route, routes []lrms.Route) (longest time.Duration) {
	usual := max(s.settings.Current().Jobs.DefaultTime.Duration, jobdefaults.BuiltIn().Time)
	for i := 0; chosen.Partition != "" && chosen.QOS == "" && i < len(routes); i++ {
		longest = max(longest, min(cmp.Or(routes[i].MaxTime/2, usual), usual))
	}
	return longest
}
