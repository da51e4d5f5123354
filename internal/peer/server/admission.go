package server

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"forage/api"
	"forage/job"
	"forage/scheduling"
)

// maxOpenJobs bounds the peer's memory. An array counts as one.
const maxOpenJobs = 500_000

// admission is the loop's word on a plan.
type admission struct {
	problem  error
	warnings []string
}

func (a *admission) warn(warning string) {
	if warning != "" && !slices.Contains(a.warnings, warning) {
		a.warnings = append(a.warnings, warning)
	}
}

// check runs on the loop.
func (s *server) check(r *request, p *plan, site *scheduling.Site) admission {
	a := admission{warnings: []string{}, problem: s.checkIDs(r, p, site)}
	if site.OpenJobs()+len(p.jobs) > maxOpenJobs {
		a.problem = fmt.Errorf("the site may have %d open jobs and has %d; wait, or submit many tasks as one --array", maxOpenJobs, site.OpenJobs())
	}
	for i := 0; i < len(p.jobs) && a.problem == nil; i++ {
		j := p.jobs[i]
		a.warn(site.Caution(&j.Spec))
		if err := site.Check(&j.Spec); errors.Is(err, scheduling.ErrNoSite) && (j.HoldForSite || p.whole.HoldForSite) {
			a.warn(err.Error() + "; it waits for one that can")
		} else {
			a.problem = p.about(j, err)
		}
	}
	return a
}

// admit checks a plan against the federation and, if it passes, calls accept on the loop.
func (s *server) admit(r *request, p *plan, accept func(*scheduling.Site, scheduling.Time)) (warnings []string, err error) {
	if err := s.CheckRoom(); err != nil {
		return nil, err
	}
	var a admission
	try := func(site *scheduling.Site, now scheduling.Time) {
		if a = s.check(r, p, site); a.problem == nil {
			accept(site, now)
		}
	}
	if err = s.Decide(r.Context(), try); err == nil && a.problem != nil {
		s.Settled(r.Context())
		err = s.Decide(r.Context(), try)
	}
	_, refused := errors.AsType[*api.Error](a.problem)
	switch {
	case err != nil:
		return nil, err
	case refused:
		return nil, a.problem
	case a.problem != nil && s.notMember() != "":
		return nil, refuse(http.StatusUnprocessableEntity, "%v; %s", a.problem, s.notMember())
	case errors.Is(a.problem, scheduling.ErrNoSite):
		return nil, refuse(http.StatusUnprocessableEntity, "%v; change the job, or add --hold-for-site to wait for a site that fits", a.problem)
	case a.problem != nil:
		return nil, refuse(http.StatusBadRequest, "%v", a.problem)
	}
	a.warn(s.notMember())
	a.warn(s.AccountWarning(r.Context(), r.user))
	a.warn(s.expiryWarning(r))
	if p.any(func(spec *job.Spec) bool { return spec.Folder != "" && spec.HasOutputs() }) {
		a.warn(s.DeliveryWarning(r.Context(), r.user))
	}
	if p.any(func(spec *job.Spec) bool { return spec.Notify != nil }) && !s.Settings().Notify.Enabled() {
		a.warn("this site has no mail relay or hook, so no message will come; its admin can set one under [notify]")
	}
	return a.warnings, nil
}

// checkIDs runs on the loop. It refuses an ID that is taken, and a wait that could never end.
func (s *server) checkIDs(r *request, p *plan, site *scheduling.Site) error {
	states, err := s.states(r, site, slices.Concat(p.earlier, p.chosen))
	if err != nil {
		return refuse(http.StatusServiceUnavailable, "the site's records cannot be read: %v", err)
	}
	for id, state := range states {
		if p.byID[id] != nil {
			return refuse(http.StatusConflict, "there is a job %s already; if you sent it twice, it has been accepted once", id)
		} else if cannotSucceed(state) {
			return refuse(http.StatusConflict, "job %s, which this one would await, has ended as %s; run `forage retry %[1]s` first", id, state)
		}
	}
	return nil
}

// states runs on the loop, where no job can end or appear between this and a decision.
func (s *server) states(r *request, site *scheduling.Site, ids []job.ID) (map[job.ID]job.State, error) {
	states, err := s.Store.States(r.Context(), ids)
	for _, id := range ids {
		if state, open := site.StateOf(id); open {
			states[id] = state
		}
	}
	return states, err
}

func cannotSucceed(state job.State) bool { return state == job.Failed || state == job.Cancelled }
