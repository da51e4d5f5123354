package draft

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"forage/job"
)

// Order returns the positions of the steps in an order in which each comes after those that it waits for. It also
// returns each step's position by name. It refuses a repeated name, a link to a missing step, and a cycle.
func Order(steps []*Job) (order []int, byName map[string]int, err error) {
	byName = make(map[string]int, len(steps))
	for i, step := range steps {
		if first, taken := byName[step.Name]; taken {
			return nil, nil, step.At.Errorf("there is already a step called %q, on line %d; rename one", step.Name, steps[first].At.Line)
		}
		byName[step.Name] = i
	}
	s := sorter{steps: steps, byName: byName, seen: make([]bool, len(steps)), done: make([]bool, len(steps))}
	for i := range steps {
		if err := s.visit(i); err != nil {
			return nil, nil, err
		}
	}
	return s.order, byName, nil
}

// sorter is the state of Order's depth-first search.
type sorter struct {
	steps  []*Job
	byName map[string]int
	// A step is seen when the search enters it, and done when the search has finished it. A link to a step that is
	// seen but not done closes a cycle.
	seen, done []bool
	// trail has the names of the steps that the search is inside, to describe a cycle.
	trail []string
	order []int
}

func (s *sorter) visit(i int) error {
	if s.seen[i] {
		return nil
	}
	step := s.steps[i]
	s.seen[i], s.trail = true, append(s.trail, step.Name)
	for _, link := range step.Links {
		other, found := s.byName[link.Step]
		switch {
		case !found:
			return link.At.Errorf("%s waits for %q, but no step has that name; add it, or mend the spelling", step.Name, link.Step)
		case s.seen[other] && !s.done[other]:
			cycle := slices.Concat(s.trail[slices.Index(s.trail, link.Step):], []string{link.Step})
			if len(cycle) > 10 {
				cycle = slices.Concat(cycle[:5], []string{"..."}, cycle[len(cycle)-4:])
			}
			return link.At.Errorf("the steps form a cycle, so none could start: %s; remove one of these links",
				strings.Join(cycle, " waits for "))
		}
		if err := s.visit(other); err != nil {
			return err
		}
	}
	s.done[i], s.trail, s.order = true, s.trail[:len(s.trail)-1], append(s.order, i)
	return nil
}

// NameSteps makes the plan a workflow if it has several jobs, and gives each of them a different name.
func (p *Plan) NameSteps(name string) {
	if len(p.Jobs) < 2 {
		return
	}
	p.Workflow = &job.Spec{Name: name}
	uses := map[string]int{}
	for _, j := range p.Jobs {
		j.Name = cmp.Or(j.Name, name)
		uses[j.Name]++
	}
	for i, j := range p.Jobs {
		if uses[j.Name] > 1 {
			j.Name += "-" + strconv.Itoa(i+1)
		}
		p.Workflow.Notify, j.Notify = cmp.Or(p.Workflow.Notify, j.Notify), nil // the whole file sends one message
	}
}
