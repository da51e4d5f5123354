package service

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"forage/api"
	"forage/internal/clock"
	"forage/internal/peer/describe"
	"forage/internal/peer/engine"
	"forage/job"
	"forage/scheduling"
)

// Submissions takes new jobs.
//
// A submission goes through three stages. It becomes a plan of valid jobs with the site's defaults (prepare). The data
// and the earlier jobs that it names are looked up, as far as the caller may see them (resolve). Then the engine
// checks it against the federation and stores it (admit). A preview does all that but the storing.
type Submissions struct {
	*thisSite
	find         *finder
	data         *Data
	engine       *engine.Engine
	accounts     Accounts
	deliveries   Deliveries
	mounts       *Mounts
	cluster      Cluster
	reservations *Reservations
	sent         *SentJobs
	keeping      *Keeping
	secrets      *Secrets
}

// Submit stores a job or a workflow, whose inputs must have been uploaded. It may change the submission.
func (s *Submissions) Submit(ctx context.Context, c Caller, submission *api.Submission) (api.Receipt, error) {
	if keeper, err := s.sent.keeperOf(c, submission); err != nil {
		return api.Receipt{}, err
	} else if keeper != "" {
		return s.sent.send(ctx, c, keeper, submission)
	}
	p, err := s.prepare(ctx, c, submission)
	if err == nil {
		err = s.resolve(ctx, c, p, false)
	}
	if err == nil && c.keptFor != "" {
		err = s.keeping.admit(ctx, c, p)
	}
	if err != nil {
		return api.Receipt{}, err
	}
	accepted := p.submission(c.user)
	accepted.KeepWarnings = submission.KeepWarnings
	if accepted.KeepWarnings {
		submission.Warnings = job.SomeWarnings(submission.Warnings, s.siteWarnings(ctx, c, p))
	}
	if c.keptFor == "" {
		accepted.Organisations = s.organisationsOf(c.user)
	}
	warnings, err := s.admit(ctx, c, p, func() ([]string, error) { return s.engine.Submit(ctx, accepted) })
	return api.Receipt{ID: p.whole.ID, Number: accepted.Number, Warnings: warnings}, err
}

// Preview says what would become of a submission, before its inputs are uploaded. It stores nothing.
func (s *Submissions) Preview(ctx context.Context, c Caller, submission *api.Submission) (api.Preview, error) {
	const mostWithVerdicts = 20
	if keeper, err := s.sent.keeperOf(c, submission); err != nil {
		return api.Preview{}, err
	} else if keeper != "" {
		return s.sent.preview(ctx, c, keeper, submission)
	}
	p, err := s.prepare(ctx, c, submission)
	if err == nil {
		err = s.resolve(ctx, c, p, true)
	}
	if err != nil {
		return api.Preview{}, err
	}
	previews, shown := make([]api.Preview, len(p.given)), []*job.Spec{}
	for i, j := range p.given {
		previews[i] = api.Preview{Spec: j.Spec, Sites: []api.Verdict{}, Warnings: []string{}}
		if i < mostWithVerdicts {
			shown = append(shown, &j.Spec)
		}
	}
	s.awaitLocations(ctx, shown)
	warnings, err := s.admit(ctx, c, p, func() ([]string, error) {
		found, err := s.engine.Preview(ctx, p.submission(c.user), shown)
		for i, verdicts := range found.Verdicts {
			previews[i].Sites = describe.Verdicts(verdicts)
		}
		return found.Warnings, err
	})
	preview := previews[0]
	if p.isWorkflow() {
		preview = api.Preview{Spec: p.whole.Spec, Sites: []api.Verdict{}, Steps: previews}
		preview.Spec.Command = []string{}
	}
	preview.Warnings = warnings
	return preview, err
}

// awaitLocations gives the search for the jobs' data a few seconds, so that a preview knows which sites have it.
func (s *Submissions) awaitLocations(ctx context.Context, specs []*job.Spec) {
	const pause, mostPauses = 20 * time.Millisecond, 150
	for range mostPauses {
		if searching, err := s.engine.Locating(ctx, specs); err != nil || !searching || !clock.Sleep(ctx, pause) {
			return
		}
	}
}

// prepare returns a plan whose specs are valid, have the site's defaults, and ask for nothing that the caller may not.
func (s *Submissions) prepare(ctx context.Context, c Caller, submission *api.Submission) (*plan, error) {
	p, err := newPlan(submission)
	if err != nil {
		return nil, Refuse(api.CodeBadJob, "%v", err)
	}
	for _, id := range p.chosen {
		if _, err := s.find.store.Sent(ctx, id); err == nil {
			return nil, Refuse(api.CodeDuplicateJob, "there is a job %s already, which another site keeps", id)
		}
	}
	if p.isWorkflow() {
		if err := c.restrict(&p.whole.Spec); err != nil {
			return nil, err
		}
	}
	p.actsAsOwner = sync.OnceValue(func() error { return s.deliveries.ActsAs(ctx, c.user) })
	for _, j := range p.sorted {
		err := s.prepareSpec(ctx, c, p, &j.Spec)
		if err == nil {
			err = s.secrets.seal(j)
		}
		if err != nil {
			return nil, p.about(j, err)
		}
	}
	return p, nil
}

func (s *Submissions) prepareSpec(ctx context.Context, c Caller, p *plan, spec *job.Spec) error {
	if warning := s.settleRoute(c, spec); !slices.Contains(p.warnings, warning) {
		p.warnings = append(p.warnings, warning)
	}
	hasNoTime, hasNoMemory := spec.Time == 0, spec.Memory == 0
	s.settings.Current().Jobs.Fill(spec)
	if hasNoTime {
		p.defaultTime = spec.Time
	}
	warning, err := s.reservations.settle(ctx, c, spec, hasNoTime)
	if err != nil {
		return err
	} else if !slices.Contains(p.warnings, warning) {
		p.warnings = append(p.warnings, warning)
	}
	spec.RefreshedAt, spec.Sealed, spec.Seniority = 0, nil, 0
	if spec.Together {
		spec.Seniority = time.Now().UnixMilli()
	}
	spec.AllMemory = spec.AllMemory || spec.WholeNode && hasNoMemory
	if hasNoMemory && spec.MaxMemory > 0 {
		spec.Memory = min(spec.Memory, spec.MaxMemory)
	} else if err := checkMaxMemory(spec); err != nil {
		return err
	}
	if err := c.restrict(spec); err != nil {
		return err
	}
	err = s.mounts.complete(spec, p.actsAsOwner)
	if err == nil {
		err = spec.Validate()
	}
	if err == nil && spec.InPlace {
		err = scheduling.KeepAtHome(spec, s.federation.Name(s.id))
	}
	if err != nil {
		return Refuse(api.CodeBadJob, "%v", err)
	}
	return nil
}

// admit puts a plan to the engine, through ask. It returns all warnings for the submitter, and words any refusal.
func (s *Submissions) admit(ctx context.Context, c Caller, p *plan, ask func() (warnings []string, err error)) ([]string, error) {
	if err := s.settings.CheckRoom(); err != nil {
		return nil, err
	}
	warnings, err := ask()
	if _, unplaceable := errors.AsType[*engine.PlacementError](err); unplaceable {
		// A peer that has only just started may not have heard of the site that fits.
		s.federation.AwaitMembers(ctx)
		warnings, err = ask()
	}
	if err != nil {
		return nil, s.explainRefusal(ctx, p, err)
	}
	return append(warnings, s.siteWarnings(ctx, c, p)...), nil
}

// siteWarnings are those that do not depend on where the plan's jobs could run.
func (s *Submissions) siteWarnings(ctx context.Context, c Caller, p *plan) []string {
	if c.keptFor != "" { // the visitor's own site writes the results
		return slices.DeleteFunc(append(slices.Clone(p.warnings), s.notMember()), func(warning string) bool { return warning == "" })
	}
	warnings := append(slices.Clone(p.warnings), s.notMember(), s.accounts.Warning(ctx, c.user), s.find.expiryWarning(ctx, c.user))
	if p.anySpec(func(spec *job.Spec) bool { return spec.Delivers() && spec.HasOutputs() || spec.WritesToMounts() }) &&
		p.actsAsOwner() != nil {
		warnings = append(warnings, p.actsAsOwner().Error()+", so the job's files come back only when you run `forage fetch`")
	}
	if p.anySpec(func(spec *job.Spec) bool { return spec.Notify != nil }) && !s.settings.Current().Notify.Enabled() {
		warnings = append(warnings,
			"this site has no mail relay or hook, so no message will come; its admin can set one under [notify]")
	}
	return slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" })
}

// mayFitLater reports whether a site that joins could run a job. It could not if the job is limited to sites that are known.
func (s *Submissions) mayFitLater(spec *job.Spec) bool {
	known := []string{s.name}
	for _, member := range s.federation.Members() {
		known = append(known, member.Name)
	}
	return len(spec.Sites) == 0 || slices.ContainsFunc(spec.Sites, func(site string) bool { return !slices.Contains(known, site) })
}

// explainRefusal adds the remedy to a refusal of the engine's. It leaves any other error as it is.
func (s *Submissions) explainRefusal(ctx context.Context, p *plan, err error) error {
	if _, is := errors.AsType[*engine.TooManyJobsError](err); is {
		return Refuse(api.CodeTooManyJobs, "%v; wait, or submit many tasks as one --array", err)
	}
	if _, is := errors.AsType[*engine.DuplicateError](err); is {
		return Refuse(api.CodeDuplicateJob, "%v; if you sent it twice, it has been accepted once", err)
	}
	if wait, is := errors.AsType[*engine.HopelessWaitError](err); is && wait.State == job.Succeeded {
		return Refuse(api.CodeAwaitsFailure, "job %s has succeeded, so a job that awaits its failure would never run", wait.Awaited)
	} else if is {
		advice := "use --after-any"
		if cause := s.find.causeOfEnd(ctx, wait.Awaited); cause != "" {
			advice = "run `forage retry " + string(cause) + "` first, or " + advice
		}
		return Refuse(api.CodeAwaitsFailure,
			"job %s, which this one would await, has ended as %s; %s", wait.Awaited, wait.State, advice)
	}
	placement, is := errors.AsType[*engine.PlacementError](err)
	if !is {
		return err
	}
	err = p.about(p.byID[placement.Job], err)
	switch notMember := s.notMember(); {
	case notMember != "":
		return Refuse(api.CodeNotMember, "%v; %s", err, notMember)
	case errors.Is(err, scheduling.ErrTooLong) && p.byID[placement.Job].Time == p.defaultTime:
		return Refuse(api.CodeNoSiteFits, "%v; the job has this site's default time, so give it a shorter --time", err)
	case errors.Is(err, scheduling.ErrNoSite) && !s.mayFitLater(&p.byID[placement.Job].Spec):
		return Refuse(api.CodeNoSiteFits, "%v; change the job", err)
	case errors.Is(err, scheduling.ErrNoSite):
		return Refuse(api.CodeNoSiteFits, "%v; change the job, or add --hold-for-site to wait for a site that fits", err)
	}
	return Refuse(api.CodeBadJob, "%v", err)
}

func checkMaxMemory(spec *job.Spec) error {
	if spec.MaxMemory > 0 && spec.MaxMemory < spec.Memory {
		return Refuse(api.CodeBadJob, "--max-memory is less than the %s of memory that a task starts with; raise it, or lower --memory",
			job.FormatBytes(spec.Memory))
	}
	return nil
}
