package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"forage/api"
	"forage/internal/net/tasklink"
	"forage/internal/peer/engine"
	"forage/internal/peer/keepers"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

// SentJobs hands jobs to the sites that are to keep them (send.go), and leads their owners' requests there. Most requests pass
// through as they are. Those that this file has methods for need this site's own record too.
type SentJobs struct {
	*thisSite
	store      *store.Store
	engine     *engine.Engine
	data       *Data
	keepers    *keepers.Keepers
	deliveries Deliveries
	// results has the job of each file that a user has lately been told of, since a request for a file does not name its job.
	results *lru.Cache[userFile, *Sent]
}

type userFile struct{ user, cid string }

// rememberedResults is many pages of attempts.
const rememberedResults = 20_000

// Sent is a sent job that a caller may see and steer.
type Sent struct {
	store.SentJob
	// Name is what the keeper knows the job, or a step of it, by.
	Name    string
	Visitor *keepers.Visitor
}

// Find returns the sent job that a name stands for, or nil if it stands for none.
func (sj *SentJobs) Find(ctx context.Context, c Caller, name string) (*Sent, error) {
	if c.level() < User {
		return nil, nil
	}
	id, _, _ := strings.Cut(name, ".")
	found, err := sj.store.Sent(ctx, job.ID(id))
	if id == "last" {
		found, err = sj.newest(ctx, c)
	}
	switch {
	case errors.Is(err, store.ErrNoJob):
		return nil, nil
	case err != nil:
		return nil, err
	case found.Owner != c.user && !c.admin:
		return nil,
			Refuse(api.CodeForbidden, "job %s belongs to another user; only its owner or this site's admin may see or cancel it", id)
	}
	return &Sent{found, string(found.ID) + name[len(id):], sj.keepers.Visit(found.Keeper, found.Owner)}, nil
}

// newest returns ErrNoJob unless the caller's newest job is a sent one.
func (sj *SentJobs) newest(ctx context.Context, c Caller) (store.SentJob, error) {
	filter := store.Filter{Owner: c.user, Limit: 1}
	sent, sentErr := sj.store.SentJobs(ctx, filter)
	own, ownErr := sj.store.Jobs(ctx, filter)
	if err := cmp.Or(sentErr, ownErr); err != nil || len(sent) == 0 || len(own) > 0 && own[0].Seq > sent[0].Seq {
		return store.SentJob{}, cmp.Or(err, store.ErrNoJob)
	}
	return sent[0], nil
}

// FindResult returns the sent job that has a file among its results, or nil.
func (sj *SentJobs) FindResult(c Caller, cid string) *Sent {
	sent, _ := sj.results.Get(userFile{c.user, cid})
	if c.level() < User {
		return nil
	}
	return sent
}

// Explain words an error that came from a job's keeper, or from the way there.
func (sj *SentJobs) Explain(sent *Sent, err error) error { return sj.explainKeeper(sent.Keeper, err) }

func (sj *SentJobs) explainKeeper(keeper scheduling.SiteID, err error) error {
	name := sj.federation.Name(keeper)
	refusal, refused := errors.AsType[*api.Error](err)
	switch {
	case err == nil || codeOf(err) != "" || errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, tasklink.ErrKeepsNoJobs):
		return Refuse(api.CodeForbidden, "%s cannot be a job's home: %v", name, tasklink.ErrKeepsNoJobs)
	case refused && refusal.Code != api.CodeStopping && refusal.Code != api.CodeStoreUnreadable:
		return Refuse(refusal.Code, "%.2000s", refusal.Message)
	}
	return Refuse(api.CodeHomeAway, "the job's home %s cannot be reached; what it keeps is safe, so try again once it is back", name)
}

// describe adds what only this site knows to a keeper's word on a job.
func (sj *SentJobs) describe(record *store.SentJob, j api.Job) api.Job {
	j.Owner, j.Home, j.Number, j.Warning = record.Owner, sj.federation.Name(record.Keeper), 0, cmp.Or(record.Warning, j.Warning)
	return j
}

// recordOf returns the record of the job or step that a keeper has answered about. It refuses any other job, whose folder the
// keeper must have no say in.
func (sj *SentJobs) recordOf(ctx context.Context, sent *Sent, id job.ID) (store.SentJob, error) {
	record, err := sj.store.Sent(ctx, id)
	if errors.Is(err, store.ErrNoJob) || err == nil && id != sent.ID && record.Workflow != sent.ID {
		err = Refuse(api.CodeSiteUnreachable, "%s has answered about another job than %s", sj.federation.Name(sent.Keeper), sent.ID)
	}
	return record, err
}

// Wait returns once a job has ended at its keeper, and its results have been written here.
func (sj *SentJobs) Wait(ctx context.Context, sent *Sent, wait func() (api.Job, error)) (api.Job, error) {
	ended, err := wait()
	if err != nil {
		return ended, sj.Explain(sent, err)
	}
	record, err := sj.recordOf(ctx, sent, ended.ID)
	if err == nil {
		err = sj.Explain(sent, sj.keepers.Collect(ctx, &record))
	}
	if err == nil {
		record, err = sj.store.Sent(ctx, ended.ID)
	}
	return sj.describe(&record, ended), err
}

// Details completes a keeper's details. `forage fetch` writes where the spec says, so that comes from this site's record.
func (sj *SentJobs) Details(ctx context.Context, c Caller, sent *Sent, theirs *api.Details) (api.Details, error) {
	record, err := sj.recordOf(ctx, sent, theirs.ID)
	if err != nil {
		return api.Details{}, err
	}
	details := *theirs
	if details.Spec, err = sj.store.SentSpec(ctx, record.ID); err != nil {
		return details, err
	}
	spec, amended := &details.Spec, &theirs.Spec
	spec.Command = append([]string{}, spec.Command...)
	spec.Needs, spec.GPUChoice, spec.MaxMemory = amended.Needs, amended.GPUChoice, amended.MaxMemory
	spec.Name, spec.Comment, spec.Priority, spec.AtOnce = amended.Name, amended.Comment, amended.Priority, amended.AtOnce
	spec.Require, spec.Rank, spec.Sites, spec.BeginAt = amended.Require, amended.Rank, amended.Sites, amended.BeginAt
	details.Job, details.SubmittedAt = sj.describe(&record, theirs.Job), record.SubmittedAt
	details.Steps = slices.DeleteFunc(details.Steps, func(step api.Step) bool {
		own, err := sj.store.Sent(ctx, step.ID)
		return err != nil || own.Workflow != record.ID
	})
	details.Attempts = slices.DeleteFunc(details.Attempts, func(a api.Attempt) bool {
		_, isTask := spec.Array.Position(a.Task)
		return !isTask
	})
	for _, a := range details.Attempts {
		for _, cid := range [...]string{a.Outputs, a.Changes, a.Checkpoint} {
			if cid != "" && sj.data.cache.Size(cid) == 0 {
				sj.results.Add(userFile{c.user, cid}, sent)
			}
		}
	}
	return details, nil
}

// Retry runs tasks again at their keeper, which is first given any refreshed files.
func (sj *SentJobs) Retry(ctx context.Context, c Caller, sent *Sent, wanted *api.Repair) (api.Job, error) {
	v := sent.Visitor
	if refresh := wanted.Refresh; refresh != nil {
		if c.user != sent.Owner {
			return api.Job{}, Refuse(api.CodeForbidden, "only its owner may give job %s other files", sent.ID)
		}
		names := &resolver{data: sj.data, caller: c, inputs: map[string]job.Input{}}
		for i := range refresh.Inputs {
			if err := names.resolveInput(ctx, &refresh.Inputs[i]); err != nil {
				return api.Job{}, err
			}
		}
		if err := sj.upload(ctx, c.user, v, refresh.Inputs); err != nil {
			return api.Job{}, sj.Explain(sent, err)
		}
	}
	retried, err := v.Repair(ctx, job.ID(sent.Name), wanted)
	// Even a retry whose answer is lost may have been made.
	defer sj.keepers.Wake()
	if err := cmp.Or(sj.store.ReopenSent(sent.Keeper, sent.Owner), sj.Explain(sent, err)); err != nil {
		return retried, err
	}
	record, err := sj.recordOf(ctx, sent, retried.ID)
	if err == nil && wanted.Refresh != nil {
		var spec job.Spec
		if spec, err = sj.store.SentSpec(ctx, record.ID); err == nil {
			wanted.Refresh.Apply(&spec)
			err = sj.store.ReviseSent(record.ID, &spec)
		}
	}
	return sj.describe(&record, retried), err
}

// MayStream refuses the admin a stream into another user's task, as for any job.
func (sent *Sent) MayStream(c Caller) error {
	if c.user != sent.Owner {
		return Refuse(api.CodeForbidden, "only %s, who owns job %s, may run commands in it or use its ports", sent.Owner, sent.ID)
	}
	return nil
}

// addTo merges the sent jobs that a filter chooses into a page of the site's own. If a keeper is away, its jobs are as last seen.
func (sj *SentJobs) addTo(ctx context.Context, own []store.Job, filter store.Filter) ([]api.Job, error) {
	sj.keepers.Refresh(ctx, filter.Owner)
	sent, err := sj.store.SentJobs(ctx, filter)
	jobs := make([]api.Job, 0, len(own)+len(sent))
	for len(jobs) < filter.Limit && len(own)+len(sent) > 0 {
		if len(sent) == 0 || len(own) > 0 && own[0].Seq > sent[0].Seq {
			jobs, own = append(jobs, sj.describeJob(&own[0])), own[1:]
		} else {
			j := sj.describe(&sent[0], *sent[0].Seen)
			j.ID = sent[0].ID
			jobs, sent = append(jobs, j), sent[1:]
		}
	}
	return jobs, err
}
