package cli

import (
	"fmt"
	"slices"
	"strings"

	"forage/api"
	"forage/internal/client/console"
	"forage/job"
)

// printSteps draws a workflow as a tree, in which each step hangs from the last one that it awaits.
func (a *app) printSteps(workflow job.ID, steps []api.Step) {
	const mostRows = 200
	g := graph{
		rows: a.Table("STEP", "ID", "STATE", "SITE", "AFTER", "DETAIL"), steps: steps,
		position: map[job.ID]int{}, children: map[int][]int{}, rowsRemaining: mostRows,
	}
	for i := range steps {
		parent := -1
		for _, id := range steps[i].After {
			if at, isStep := g.position[id]; isStep {
				parent = max(parent, at)
			}
		}
		g.position[steps[i].ID], g.children[parent] = i, append(g.children[parent], i)
	}
	for _, first := range g.children[-1] {
		g.draw(first, "", "")
	}
	g.rows.Print()
	if len(steps) > mostRows {
		a.Say("%d more steps are left out; --json has them all, and `forage show %s.NAME` any one", len(steps)-mostRows, workflow)
	}
}

var stateMarks = map[job.State]string{
	job.Waiting: "○", job.Running: "◐", job.Succeeded: "●", job.Failed: "✗", job.Cancelled: "-",
}

// graph is a workflow's tree while it is being drawn.
type graph struct {
	rows     *console.Table
	steps    []api.Step
	position map[job.ID]int // each step's index in steps
	children map[int][]int  // by index; the steps that await no other are under -1
	// rowsRemaining is how many more steps may be drawn.
	rowsRemaining int
}

func (g *graph) draw(at int, branch, indent string) {
	g.rowsRemaining--
	if g.rowsRemaining < 0 {
		return
	}
	step := &g.steps[at]
	mark := stateMarks[step.State]
	g.rows.Row(branch+mark+" "+step.Name, string(step.ID), string(step.State), step.Site, g.after(step), stepDetail(&step.Job))
	next := g.children[at]
	for i, child := range next {
		switch {
		case len(next) == 1: // A chain of steps stays in one column.
			g.draw(child, indent, indent)
		case i < len(next)-1:
			g.draw(child, indent+"├─", indent+"│ ")
		default:
			g.draw(child, indent+"└─", indent+"  ")
		}
	}
}

func (g *graph) after(step *api.Step) string {
	const mostNames = 3
	var names []string
	for _, id := range step.After {
		if at, isStep := g.position[id]; isStep {
			names = append(names, g.steps[at].Name)
		} else {
			names = append(names, string(id))
		}
	}
	slices.Sort(names)
	if len(names) > mostNames {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:mostNames-1], ", "), len(names)-mostNames+1)
	}
	return strings.Join(names, ", ")
}

func stepDetail(step *api.Job) string {
	switch {
	case step.Tasks.Total > 1 && step.State != job.Cancelled:
		return describeCounts(step.Tasks)
	case step.State == job.Failed && step.Reason == "" && step.ExitCode != nil:
		return fmt.Sprintf("exit code %d", *step.ExitCode)
	}
	return step.Reason
}
