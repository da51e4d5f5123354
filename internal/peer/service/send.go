package service

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"forage/api"
	"forage/internal/net/tasklink"
	"forage/internal/peer/keepers"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

// sending is one submission on its way to the site that is to keep it.
type sending struct {
	*SentJobs
	caller  Caller
	keeper  scheduling.SiteID
	visitor *keepers.Visitor
	plan    *plan
}

// keeperOf returns the other site that a submission names as its home, or "".
func (sj *SentJobs) keeperOf(c Caller, submission *api.Submission) (scheduling.SiteID, error) {
	if submission.Home == "" {
		return "", nil
	}
	keeper, err := sj.findMember(submission.Home)
	switch {
	case err != nil || keeper == sj.id:
		return "", err
	case c.level() < User:
		return "", Refuse(api.CodeNotForTasks, "a job that a task submits has that task's home; leave out --home")
	case !sj.data.curator.Allows(keeper):
		return "",
			Refuse(api.CodeForbidden, "this site's admin lets no jobs go to %s; see `forage members`, and jobs.sites in config.toml",
				submission.Home)
	}
	return keeper, nil
}

// prepare makes a submission fit to be sent: it names no data by name, and no site to which this one's jobs may not go.
func (sj *SentJobs) prepare(
	ctx context.Context, c Caller, keeper scheduling.SiteID, whole *api.Submission, isPreview bool,
) (*sending, error) {
	p, err := newPlan(whole)
	if err != nil {
		return nil, Refuse(api.CodeBadJob, "%v", err)
	}
	whole.Home = ""
	s := &sending{SentJobs: sj, caller: c, keeper: keeper, visitor: sj.keepers.Visit(keeper, c.user), plan: p}
	names := &resolver{data: sj.data, caller: c, isPreview: isPreview, inputs: map[string]job.Input{}}
	for _, j := range p.sorted {
		j.Home = ""
		if err := cmp.Or(s.check(&j.Spec), s.limitSites(ctx, &j.Spec), s.resolve(ctx, names, &j.Spec)); err != nil {
			return nil, p.about(j, err)
		}
	}
	return s, nil
}

func (s *sending) check(spec *job.Spec) error {
	name, filled := s.federation.Name(s.keeper), *spec
	if what := whatNeedsItsSite(spec); what != "" {
		return Refuse(api.CodeBadJob, "a job that %s keeps cannot %s; change the job, or keep it here with --home %s",
			name, what, s.name)
	}
	for _, m := range spec.Mounts {
		if len(m.Sites) > 0 && !slices.Contains(m.Sites, name) {
			return Refuse(api.CodeBadJob, "you have not allowed %s to read %.200s; add it with `forage mounts add`, or use --home %s",
				name, m.Path, s.name)
		}
	}
	s.settings.Current().Jobs.Fill(&filled)
	if err := filled.Validate(); err != nil {
		return Refuse(api.CodeBadJob, "%v", err)
	}
	return nil
}

// limitSites holds a job to the sites that this site's admin allows now, of which its keeper knows nothing. It also leaves this
// site out, unless the job names no other.
func (s *sending) limitSites(ctx context.Context, spec *job.Spec) error {
	members, err := s.engine.Members(ctx, "", s.caller.user)
	settings := &s.settings.Current().Jobs
	if err != nil || len(spec.Sites) == 0 && len(settings.Sites) == 0 && !settings.ApproveMembers {
		return err
	}
	var allowed, named []string
	for _, member := range members {
		if len(spec.Sites) == 0 || slices.Contains(spec.Sites, member.Name) || slices.Contains(spec.Sites, string(member.Site)) {
			named = append(named, member.Name)
			if !member.Self && s.data.curator.Allows(member.Site) {
				allowed = append(allowed, member.Name)
			}
		}
	}
	switch {
	case len(named) < len(slices.Compact(slices.Sorted(slices.Values(spec.Sites)))):
		return Refuse(api.CodeNoSiteFits, "the job names a site that is no member; `forage sites` lists those there are")
	case len(allowed) > 0:
		spec.Sites = allowed
	case len(spec.Sites) == 0 || !slices.Equal(named, []string{s.name}):
		return Refuse(api.CodeNoSiteFits, "this site's admin lets the job go to none of its sites; see `forage members`")
	}
	return nil
}

func (s *sending) resolve(ctx context.Context, names *resolver, spec *job.Spec) (err error) {
	for i := range spec.Inputs {
		if input := &spec.Inputs[i]; input.From != "" {
			err = cmp.Or(err, s.resolveJob(ctx, &input.From))
		} else {
			err = cmp.Or(err, names.resolveInput(ctx, input))
		}
	}
	for _, awaited := range [...][]job.ID{spec.After, spec.AfterAny, spec.AfterFailure} {
		for i := range awaited {
			err = cmp.Or(err, s.resolveJob(ctx, &awaited[i]))
		}
	}
	return err
}

// resolveJob refuses to await a job of another home, whose end the keeper would never hear of.
func (s *sending) resolveJob(ctx context.Context, name *job.ID) error {
	if s.plan.byID[*name] != nil {
		return nil
	}
	sent, err := s.Find(ctx, s.caller, string(*name))
	if err != nil {
		return err
	} else if sent == nil || sent.Keeper != s.keeper || sent.Owner != s.caller.user {
		return Refuse(api.CodeBadJob,
			"%s keeps no job %.40q of yours, and a job can await only those of its own home; give both the same --home",
			s.federation.Name(s.keeper), *name)
	}
	*name = job.ID(sent.Name)
	return nil
}

// send hands a submission over. The record comes first, so a job that the keeper has taken is found again after any crash. It is
// never run here, whatever becomes of the answer, so it has at most one home.
func (sj *SentJobs) send(ctx context.Context, c Caller, keeper scheduling.SiteID, whole *api.Submission) (api.Receipt, error) {
	s, err := sj.prepare(ctx, c, keeper, whole, false)
	if err != nil {
		return api.Receipt{}, err
	}
	var inputs []job.Input
	for _, j := range s.plan.sorted {
		inputs = append(inputs, j.Inputs...)
	}
	if _, err := s.visitor.Jobs(ctx, api.Filter{Limit: 1}); errors.Is(err, api.ErrUnreachable) &&
		!errors.Is(err, tasklink.ErrKeepsNoJobs) {
		return api.Receipt{}, Refuse(api.CodeHomeAway, "%s cannot be reached, so nothing was submitted; try again, or use --home %s",
			sj.federation.Name(keeper), sj.name)
	}
	if err := sj.upload(ctx, c.user, s.visitor, inputs); err != nil {
		return api.Receipt{}, sj.explainKeeper(keeper, err)
	} else if err := s.record(ctx); err != nil {
		return api.Receipt{}, err
	}
	defer sj.keepers.Wake()
	receipt, err := s.visitor.Submit(ctx, whole)
	if refusal, refused := errors.AsType[*api.Error](err); refused && refusal.Code != api.CodeDuplicateJob &&
		refusal.Code != api.CodeStopping {
		return receipt, errors.Join(sj.explainKeeper(keeper, err), sj.store.DropUnsent(whole.ID))
	} else if errors.Is(err, api.ErrUnreachable) && !errors.Is(err, tasklink.ErrKeepsNoJobs) {
		return receipt, Refuse(api.CodeHomeAway, "no answer came from %s; if it has taken the job, `forage jobs` will list it as %s",
			sj.federation.Name(keeper), whole.ID)
	} else if err != nil {
		return receipt, sj.explainKeeper(keeper, err)
	}
	seen := &api.Job{ID: whole.ID, Name: whole.Name, State: job.Waiting, SubmittedAt: time.Now()}
	if err := sj.deliveries.ActsAs(ctx, c.user); err != nil &&
		s.plan.anySpec(func(spec *job.Spec) bool { return spec.Folder != "" }) {
		receipt.Warnings = append(receipt.Warnings, err.Error()+", so the job's files come back only when you run `forage fetch`")
	}
	_ = sj.store.SeeSent(whole.ID, seen) // the next look at the keeper would store it too
	return api.Receipt{ID: whole.ID, Warnings: receipt.Warnings}, nil
}

func (s *sending) record(ctx context.Context) error {
	whole := s.plan.whole
	records := []store.SentJob{{ID: whole.ID, Owner: s.caller.user, Keeper: s.keeper}}
	specs := []*job.Spec{&whole.Spec}
	for i := range whole.Steps {
		records = append(records, store.SentJob{ID: whole.Steps[i].ID, Workflow: whole.ID, Owner: s.caller.user, Keeper: s.keeper})
		specs = append(specs, &whole.Steps[i].Spec)
	}
	for _, id := range s.plan.chosen {
		_, notOwn := s.store.Job(ctx, id)
		if sent, notSent := s.store.Sent(ctx, id); notOwn == nil || notSent == nil && (sent.Keeper != s.keeper ||
			sent.Owner != s.caller.user) {
			return Refuse(api.CodeDuplicateJob, "there is a job %s already", id)
		}
	}
	return s.store.AddSent(records, specs)
}

// upload gives a keeper the inputs that it does not have for this user yet.
func (sj *SentJobs) upload(ctx context.Context, user string, v *keepers.Visitor, inputs []job.Input) error {
	const atOnce = 8
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	isSent := map[string]bool{"": true}
	for _, input := range inputs {
		for _, cid := range append([]string{input.CID}, input.PerTask...) {
			if !isSent[cid] {
				isSent[cid] = true
				group.Go(func() error { return sj.uploadOne(ctx, user, v, cid) })
			}
		}
	}
	return group.Wait()
}

func (sj *SentJobs) uploadOne(ctx context.Context, user string, v *keepers.Visitor, cid string) error {
	there, err := v.Data(ctx, cid, false)
	if refusal, refused := errors.AsType[*api.Error](err); there.Here || err != nil && (!refused ||
		refusal.Code != api.CodeNoSuchData) {
		return err
	}
	if _, err := sj.data.curator.Bring(ctx, user, cid, nil); err != nil {
		return sj.data.unavailable(user, cid, err)
	}
	stream, err := sj.data.cache.Open(cid)
	if err != nil {
		return err
	}
	defer stream.Close()
	return v.Upload(ctx, cid, io.NopCloser(stream))
}

func (sj *SentJobs) preview(ctx context.Context, c Caller, keeper scheduling.SiteID, whole *api.Submission) (api.Preview, error) {
	s, err := sj.prepare(ctx, c, keeper, whole, true)
	if err != nil {
		return api.Preview{}, err
	}
	preview, err := s.visitor.Preview(ctx, whole)
	return preview, sj.explainKeeper(keeper, err)
}
