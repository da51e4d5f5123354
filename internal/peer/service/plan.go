package service

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"forage/api"
	"forage/internal/peer/engine"
	"forage/job"
)

const maxSteps = 100_000

// plan is a submission, seen as the jobs that will run. Those are the submission itself, or else its steps.
type plan struct {
	// warnings are for the submitter, of what has been left out of the specs.
	warnings []string
	// defaultTime is what a job of the plan has got for want of its own, or 0.
	defaultTime time.Duration
	whole       *api.Submission
	// given has the jobs in the caller's order, and sorted has each of them after those that it awaits.
	given, sorted []*api.Submission
	byID          map[job.ID]*api.Submission
	// awaited are the jobs outside the plan that it awaits.
	awaited []job.ID
	// chosen are the IDs that the caller has chosen, and so might send twice.
	chosen []job.ID
	// actsAsOwner says why the peer cannot act as the caller, if it cannot. It finds that out once.
	actsAsOwner func() error
}

func newPlan(whole *api.Submission) (*plan, error) {
	p := &plan{whole: whole, byID: map[job.ID]*api.Submission{}}
	if len(whole.Steps) > maxSteps {
		return nil, fmt.Errorf("the workflow has %d steps and the limit is %d; make like steps one array", len(whole.Steps), maxSteps)
	}
	if err := p.giveID(whole); err != nil {
		return nil, err
	}
	if !p.isWorkflow() {
		p.given = []*api.Submission{whole}
		p.sorted = p.given
		return p, nil
	}
	for i := range whole.Steps {
		step := &whole.Steps[i]
		if len(step.Steps) > 0 {
			return nil, fmt.Errorf("step %s has steps of its own; list them all in the one workflow", step.Name)
		}
		if err := p.giveID(step); err != nil {
			return nil, err
		}
		p.given = append(p.given, step)
	}
	if err := p.sort(); err != nil {
		return nil, err
	}
	// What the whole workflow awaits is awaited by its first steps, which are those that await no other step.
	for _, step := range p.sorted {
		if !slices.ContainsFunc(step.Awaits(), func(id job.ID) bool { return p.byID[id] != nil }) {
			step.After, step.AfterAny = append(step.After, whole.After...), append(step.AfterAny, whole.AfterAny...)
			step.AfterFailure = append(step.AfterFailure, whole.AfterFailure...)
		}
		step.Hold, step.BeginAt = step.Hold || whole.Hold, max(step.BeginAt, whole.BeginAt)
	}
	whole.Spec = job.Spec{Name: cmp.Or(whole.Name, "workflow"), Notify: whole.Notify, Hold: whole.Hold}
	// A workflow has only a name and an address to check, so they are put into the least spec that is valid.
	least := job.Spec{Name: whole.Name, Notify: whole.Notify, Command: []string{"-"}}
	least.Cores, least.Nodes, least.Time = 1, 1, 1
	return p, least.Validate()
}

// giveID gives a job a new ID, or checks the one that the caller has chosen.
func (p *plan) giveID(j *api.Submission) error {
	if j.ID == "" {
		j.ID = job.NewID()
	} else {
		p.chosen = append(p.chosen, j.ID)
	}
	if !j.ID.Valid() || p.byID[j.ID] != nil {
		return fmt.Errorf("%q cannot be a new job's ID; make each with job.NewID, or leave it out", j.ID)
	}
	p.byID[j.ID] = j
	return nil
}

// sort puts each step after those that it awaits, and otherwise keeps the caller's order.
func (p *plan) sort() error {
	const longestShown = 10
	// placed is false for a step while the search is inside it, and true once the step is in p.sorted.
	placed := make(map[job.ID]bool, len(p.given))
	var path []string
	var visit func(*api.Submission) error
	visit = func(step *api.Submission) error {
		if done, seen := placed[step.ID]; done {
			return nil
		} else if seen {
			cycle := slices.Concat(path[max(slices.Index(path, step.Name), len(path)-longestShown, 0):], []string{step.Name})
			return fmt.Errorf("the steps await each other in a cycle: %s; remove one of these links", strings.Join(cycle, " after "))
		}
		placed[step.ID], path = false, append(path, step.Name)
		for _, id := range step.Awaits() {
			if id == p.whole.ID {
				return fmt.Errorf("step %s awaits its own workflow; name one of the steps", step.Name)
			} else if awaited := p.byID[id]; awaited != nil {
				if err := visit(awaited); err != nil {
					return err
				}
			}
		}
		placed[step.ID], path, p.sorted = true, path[:len(path)-1], append(p.sorted, step)
		return nil
	}
	for _, step := range p.given {
		if err := visit(step); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) isWorkflow() bool { return len(p.whole.Steps) > 0 }

// anySpec reports whether the workflow itself, or any of its jobs, has some property.
func (p *plan) anySpec(has func(*job.Spec) bool) bool {
	return has(&p.whole.Spec) || slices.ContainsFunc(p.sorted, func(j *api.Submission) bool { return has(&j.Spec) })
}

// about makes an error name the step that it is about, if the plan has steps.
func (p *plan) about(j *api.Submission, err error) error {
	if !p.isWorkflow() {
		return err
	}
	if refusal, refused := errors.AsType[*Error](err); refused {
		return Refuse(refusal.Code, "step %s: %s", j.Name, refusal.Message)
	}
	return fmt.Errorf("step %s: %w", j.Name, err)
}

// submission returns the plan in the engine's terms.
func (p *plan) submission(owner string) *engine.Submission {
	s := &engine.Submission{Owner: owner, Jobs: make([]engine.NewJob, len(p.sorted)), Chosen: p.chosen, Awaited: p.awaited}
	for i, j := range p.sorted {
		s.Jobs[i] = engine.NewJob{
			ID: j.ID, Spec: &j.Spec, HoldForSite: j.HoldForSite || p.whole.HoldForSite,
			Delay: untilBegin(&j.Spec),
		}
	}
	if p.isWorkflow() {
		s.Workflow = &engine.NewJob{ID: p.whole.ID, Spec: &p.whole.Spec}
	}
	return s
}
