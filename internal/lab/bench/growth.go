package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

const growthCores, fewLenders = 4, 2

// trial is a batch of jobs whose cost is wanted. A job's cost is the processor time of all peers
// together. Tasks and workers are left out, since their fixed cost would hide the growth.
type trial struct {
	federation
	name, measure string
	jobs          int
	command       []string
	all, home     []float64 // µs for a job, in each round
}

func (f federation) noOpTrial(name, measure string, jobs int) *trial {
	return &trial{federation: f, name: name, measure: measure, jobs: jobs, command: []string{"true"}}
}

// steadyTrial is a trial that keeps every lender equally busy. With no-ops, each of many lenders would be nearly
// idle.
func (f federation) steadyTrial(name string, seconds int) *trial {
	return &trial{
		federation: f, name: name, measure: fmt.Sprintf("of 1 s, with every slot of %d sites busy", len(f.Sites)),
		jobs: seconds * growthCores * (len(f.Sites) - 1), command: []string{"sleep", "1"},
	}
}

func (t *trial) round(ctx context.Context) error {
	allBefore, err1 := t.processorTime()
	homeBefore, err2 := processorTime(t.Sites[0].PID)
	err := t.runJobs(ctx, t.jobs, t.command...)
	all, err3 := t.processorTime()
	home, err4 := processorTime(t.Sites[0].PID)
	t.all = append(t.all, float64((all-allBefore).Microseconds())/float64(t.jobs))
	t.home = append(t.home, float64((home-homeBefore).Microseconds())/float64(t.jobs))
	return cmp.Or(err, err1, err2, err3, err4)
}

// costs runs the trials for some rounds and adds their median costs. The trials take turns, because the speed of a
// shared machine drifts within minutes.
func (r *run) costs(ctx context.Context, rounds int, trials ...*trial) error {
	for range rounds {
		for _, t := range trials {
			if err := t.round(ctx); err != nil {
				return err
			}
		}
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	for _, t := range trials {
		r.add(Figure{Name: t.name, Measure: "cost of a job " + t.measure, Value: median(t.all), Unit: "µs"})
		r.add(Figure{Name: t.name + "_home", Measure: "  of that, at its home", Value: median(t.home), Unit: "µs"})
	}
	return nil
}

// growth measures how the cost of a job grows with ten times the jobs, the history or the sites.
func (r *run) growth(ctx context.Context) error {
	few := r.scaled(3000)
	// The first batch warms the peers up, and is the history of the second.
	err := r.with(ctx, sites(0, fewLenders, growthCores), func(f federation) error {
		return cmp.Or(f.runJobs(ctx, few, "true"), r.costs(ctx, 1,
			f.noOpTrial("cost", fmt.Sprintf("among %d, at 3 sites, after %[1]d", few), few),
			f.noOpTrial("cost_jobs", fmt.Sprint("among ", 10*few), 10*few),
			f.noOpTrial("cost_history", fmt.Sprint("after ", 12*few), few)))
	})
	for _, of := range []string{"jobs", "history"} {
		r.addRatio(Figure{Name: "growth_" + of, Measure: "growth of a no-op's cost with ten times the " + of, AtMost: 1.5},
			"cost_"+of, "cost")
	}
	if err != nil {
		return err
	}
	return r.with(ctx, sites(0, fewLenders, growthCores), func(small federation) error {
		return r.with(ctx, sites(0, max(r.scaled(29), 3), growthCores), func(large federation) error {
			return r.growthWithSites(ctx, small, large, few)
		})
	})
}

func (r *run) growthWithSites(ctx context.Context, small, large federation, jobs int) error {
	at := func(f federation, name string) *trial {
		return f.noOpTrial(name, fmt.Sprintf("at %d sites", len(f.Sites)), jobs)
	}
	err := cmp.Or(small.runJobs(ctx, jobs, "true"), large.runJobs(ctx, jobs, "true"),
		r.costs(ctx, 3, at(small, "cost_few_sites"), at(large, "cost_sites")),
		r.costs(ctx, 1, small.steadyTrial("cost_steady", r.scaled(15)), large.steadyTrial("cost_steady_sites", r.scaled(15))))
	r.addRatio(Figure{Name: "growth_sites", Measure: "growth of a no-op's cost with ten times the sites", AtMost: 1.25},
		"cost_sites", "cost_few_sites")
	r.addRatio(Figure{Name: "growth_sites_home", Measure: "  of the home's part"}, "cost_sites_home", "cost_few_sites_home")
	r.addRatio(Figure{Name: "growth_sites_steady", Measure: "  of the cost with every slot busy"},
		"cost_steady_sites", "cost_steady")
	return err
}
