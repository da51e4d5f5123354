package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"forage/api"
	"forage/internal/clock"
	"forage/internal/task/account"
	"forage/job"
	"forage/scheduling"
)

const maxSubmissionBytes = 64 << 20

// readPlan returns valid specs with the site's defaults filled in.
func (s *server) readPlan(r *request) (*plan, error) {
	decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxSubmissionBytes))
	decoder.DisallowUnknownFields()
	var submission api.Submission
	if err := decoder.Decode(&submission); err != nil {
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return nil, refuse(http.StatusRequestEntityTooLarge, "the job's description is over %s; split the job", job.FormatBytes(maxSubmissionBytes))
		}
		return nil, refuse(http.StatusBadRequest, "the job's description cannot be read: %v", err)
	}
	p, err := newPlan(&submission)
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "%v", err)
	}
	if p.isWorkflow() {
		if err := s.restrict(r, &p.whole.Spec); err != nil {
			return nil, err
		}
	}
	for _, j := range p.jobs {
		if err := s.prepare(r, &j.Spec); err != nil {
			return nil, p.about(j, err)
		}
	}
	return p, nil
}

// resolve finds the files and jobs that a plan names. A preview comes before the uploads.
func (s *server) resolve(r *request, preview bool) (*plan, error) {
	p, err := s.readPlan(r)
	if err != nil {
		return nil, err
	}
	known := map[string]job.Input{}
	for _, j := range p.jobs {
		if err := cmp.Or(s.keepAtHome(&j.Spec), s.resolveInputs(r, &j.Spec, known, preview)); err != nil {
			return nil, p.about(j, err)
		}
	}
	return p, s.findAwaited(r, p)
}

func (s *server) prepare(r *request, spec *job.Spec) error {
	s.Settings().Jobs.Fill(spec)
	if err := s.restrict(r, spec); err != nil {
		return err
	}
	if err := spec.Validate(); err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	return nil
}

func (s *server) keepAtHome(spec *job.Spec) error {
	if spec.InPlace {
		self := s.SiteName(s.self())
		if len(spec.Sites) > 0 && !slices.Contains(spec.Sites, self) {
			return refuse(http.StatusBadRequest, "the job runs in place, which it can do only at %s; leave out --site", self)
		}
		spec.Sites = []string{self}
	}
	return nil
}

func (s *server) preview(r *request) (preview api.Preview, err error) {
	p, err := s.resolve(r, true)
	if err != nil {
		return preview, err
	}
	const mostWithSites = 20
	shown := p.given[:min(len(p.given), mostWithSites)]
	s.awaitLocations(r, shown)
	previews := make([]api.Preview, len(p.given))
	for i, j := range p.given {
		previews[i] = api.Preview{Spec: j.Spec, Sites: []api.Verdict{}, Warnings: []string{}}
	}
	warnings, err := s.admit(r, p, func(site *scheduling.Site, now scheduling.Time) {
		for i, j := range shown {
			previews[i].Sites = verdicts(site.Preview(now, r.user, &j.Spec))
		}
	})
	if preview = previews[0]; p.isWorkflow() {
		preview = api.Preview{Spec: p.whole.Spec, Sites: []api.Verdict{}, Steps: previews}
		preview.Spec.Command = []string{}
	}
	preview.Warnings = warnings
	return preview, err
}

// awaitLocations gives the search for the jobs' data a moment, so that a preview knows who has it.
func (s *server) awaitLocations(r *request, jobs []*api.Submission) {
	const pause, mostPauses = 20 * time.Millisecond, 150
	for range mostPauses {
		searching := false
		err := s.Decide(r.Context(), func(site *scheduling.Site, now scheduling.Time) {
			for _, j := range jobs {
				searching = site.Locating(now, &j.Spec) || searching
			}
		})
		if err != nil || !searching || !clock.Sleep(r.Context(), pause) {
			return
		}
	}
}

func (s *server) submit(r *request) (receipt api.Receipt, err error) {
	p, err := s.resolve(r, false)
	if err != nil {
		return receipt, err
	}
	organisations := strings.Join(s.Settings().Gatekeeper().Vouch(r.user, sync.OnceValue(func() []string { return account.GroupNames(r.user) })), ",")
	receipt.ID = p.whole.ID
	receipt.Warnings, err = s.admit(r, p, func(site *scheduling.Site, now scheduling.Time) {
		records := make([]*scheduling.Job, len(p.jobs), len(p.jobs)+1)
		for i, j := range p.jobs {
			records[i] = &scheduling.Job{ID: j.ID, Seq: s.Store.NextSeq(), Shape: site.ShapeOf(r.user, &j.Spec), Spec: j.Spec}
			records[i].Shape.Organisations = organisations
		}
		if p.isWorkflow() {
			for _, step := range records {
				step.Workflow = receipt.ID
			}
			whole := &scheduling.Job{ID: receipt.ID, Seq: s.Store.NextSeq(), Shape: job.Shape{Owner: r.user}, Spec: p.whole.Spec, Steps: len(records)}
			records = append(records, whole)
		}
		site.Submit(now, records...)
	})
	return receipt, err
}
