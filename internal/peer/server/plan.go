package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"forage/api"
	"forage/job"
)

const maxSteps = 100_000

// plan is a submission as the jobs that will run: itself, or its steps.
type plan struct {
	whole *api.Submission
	// given has the jobs in the caller's order, and jobs has each after those that it awaits.
	given, jobs []*api.Submission
	byID        map[job.ID]*api.Submission
	// earlier are the jobs outside the plan that it awaits.
	earlier []job.ID
	// chosen are the IDs that the caller gave, who might send one twice.
	chosen []job.ID
}

func newPlan(whole *api.Submission) (*plan, error) {
	p := &plan{whole: whole, byID: map[job.ID]*api.Submission{}}
	if len(whole.Steps) > maxSteps {
		return nil, fmt.Errorf("the workflow has %d steps and the limit is %d; make like steps one array", len(whole.Steps), maxSteps)
	}
	if err := p.name(whole); err != nil || len(whole.Steps) == 0 {
		p.given = []*api.Submission{whole}
		p.jobs = p.given
		return p, err
	}
	for i := range whole.Steps {
		step := &whole.Steps[i]
		if len(step.Steps) > 0 {
			return nil, fmt.Errorf("step %s has steps of its own; list them all in the one workflow", step.Name)
		}
		if err := p.name(step); err != nil {
			return nil, err
		}
		p.given = append(p.given, step)
	}
	if err := p.sort(); err != nil {
		return nil, err
	}
	for _, step := range p.jobs {
		if !slices.ContainsFunc(step.Awaits(), func(id job.ID) bool { return p.byID[id] != nil }) {
			step.After = append(step.After, whole.After...)
		}
	}
	whole.Spec = job.Spec{Name: cmp.Or(whole.Name, "workflow"), Notify: whole.Notify}
	// Only the name and the address are left to check.
	check := job.Spec{Name: whole.Name, Notify: whole.Notify, Command: []string{"-"}, Needs: job.Needs{Resources: job.Resources{Cores: 1}, Nodes: 1, Time: 1}}
	return p, check.Validate()
}

func (p *plan) name(j *api.Submission) error {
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

// sort keeps the caller's order where it can.
func (p *plan) sort() error {
	done := make(map[job.ID]bool, len(p.given)) // false while a step is on the path
	var path []string
	var visit func(*api.Submission) error
	visit = func(step *api.Submission) error {
		if finished, seen := done[step.ID]; finished {
			return nil
		} else if seen {
			cycle := slices.Concat(path[max(slices.Index(path, step.Name), len(path)-10, 0):], []string{step.Name})
			return fmt.Errorf("the steps await each other in a cycle: %s; remove one of these links", strings.Join(cycle, " after "))
		}
		done[step.ID], path = false, append(path, step.Name)
		for _, id := range step.Awaits() {
			if id == p.whole.ID {
				return fmt.Errorf("step %s awaits its own workflow; name one of the steps", step.Name)
			} else if awaited := p.byID[id]; awaited != nil {
				if err := visit(awaited); err != nil {
					return err
				}
			}
		}
		done[step.ID], path, p.jobs = true, path[:len(path)-1], append(p.jobs, step)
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

func (p *plan) any(has func(*job.Spec) bool) bool {
	return has(&p.whole.Spec) || slices.ContainsFunc(p.jobs, func(j *api.Submission) bool { return has(&j.Spec) })
}

// about names the step that an error, which may be nil, is about.
func (p *plan) about(j *api.Submission, err error) error {
	if err == nil || !p.isWorkflow() {
		return err
	}
	if refusal, refused := errors.AsType[*api.Error](err); refused {
		return refuse(refusal.Status, "step %s: %s", j.Name, refusal.Message)
	}
	return fmt.Errorf("step %s: %w", j.Name, err)
}

// findAwaited checks that the caller may see each earlier job that the plan awaits, and gives it its real ID.
func (s *server) findAwaited(r *request, p *plan) error {
	found := map[job.ID]job.ID{}
	resolve := func(id *job.ID, forOutputs bool) error {
		if p.isWorkflow() && p.byID[*id] != nil {
			return nil
		}
		if found[*id] == "" || forOutputs {
			j, err := s.find(r, string(*id))
			if err != nil {
				return err
			} else if j.IsWorkflow && forOutputs {
				return refuse(http.StatusBadRequest, "job %s is a workflow and has no outputs of its own; name a step, as in %[1]s.NAME", j.Job)
			}
			found[*id], p.earlier = j.Job, append(p.earlier, j.Job)
		}
		*id = found[*id]
		return nil
	}
	for _, j := range p.jobs {
		var err error
		for i := range j.After {
			err = cmp.Or(err, resolve(&j.After[i], false))
		}
		for i := range j.Inputs {
			if j.Inputs[i].From != "" {
				err = cmp.Or(err, resolve(&j.Inputs[i].From, true))
			}
		}
		if err != nil {
			return p.about(j, err)
		}
	}
	return nil
}
