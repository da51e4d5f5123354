// Package compare simulates several policies over a sweep of settings and seeds, and reports how they differ.
//
// Sweep.Run returns a Report, which has a Case for each combination of load and sites. A Case has a Row for each
// policy and gossip period, and each figure of a Row is an Estimate over the seeds. The other files turn a Report
// into tables, SVG charts and a page.
package compare

import (
	"context"
	"math"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"forage/testnet/sim"
	"forage/testnet/workload"
)

// Sweep is the runs to make: each policy at each combination of settings, for each seed. A list of
// settings that is empty stands for the scenario's own.
type Sweep struct {
	Scenario *workload.Scenario
	// Policies are measured against "ideal", which is run whether or not it is among them.
	Policies []sim.Policy
	Gossip   []time.Duration
	Loads    []float64
	Sites    []int
	Seeds    []uint64
	// OnRun, if set, sees each run as it ends. Calls may overlap.
	OnRun func(Run) error
}

// Run is one result, and the place in the sweep that it belongs to.
type Run struct {
	*sim.Result
	Case       int // an index of Report.Cases
	UsesGossip bool
}

// Report is a sweep's outcome.
type Report struct {
	Workload string   `json:"workload"`
	Seeds    []uint64 `json:"seeds"`
	Notes    []string `json:"notes"`
	Cases    []Case   `json:"cases"`
}

// Case is one combination of load and sites.
type Case struct {
	Sites int `json:"sites"`
	Jobs  int `json:"jobs"`
	// Load is the mean of what the seeds' workloads came to.
	Load float64 `json:"load"`
	Rows []Row   `json:"rows"`
}

// Row is one policy at one gossip period.
type Row struct {
	Policy string `json:"policy"`
	// GossipSeconds is 0 for a policy that does not use gossip.
	GossipSeconds float64 `json:"gossip_s"`
	// Ratio is mean turnaround over ideal's, seed by seed.
	Ratio      Estimate `json:"ratio_to_ideal"`
	Turnaround Estimate `json:"mean_turnaround_s"`
	Wait       Estimate `json:"mean_wait_s"`
	P99Wait    Estimate `json:"p99_wait_s"`
	Messages   Estimate `json:"messages_per_job"`
	Moved      Estimate `json:"bytes_moved"`

	policy sim.Policy
	// The plots use these, which come from the first seed only.
	waits       []float64
	queues      [][]int
	sampleEvery time.Duration
}

func (s *Sweep) rows() (rows []Row) {
	policies := s.Policies
	if !slices.ContainsFunc(policies, func(p sim.Policy) bool { return p.Name == "ideal" }) {
		ideal, _ := sim.FindPolicy("ideal", "")
		policies = append(slices.Clone(policies), ideal)
	}
	for _, policy := range policies {
		periods := slices.Compact(slices.Sorted(slices.Values(orOnly(s.Gossip, s.Scenario.Gossip.Duration))))
		if !policy.UsesGossip {
			periods = []time.Duration{0}
		}
		for _, period := range periods {
			rows = append(rows, Row{Policy: policy.Name, GossipSeconds: period.Seconds(), policy: policy})
		}
	}
	return rows
}

// orOnly returns the list, or a list of one value if it is empty.
func orOnly[T any](list []T, only T) []T {
	if len(list) == 0 {
		return []T{only}
	}
	return list
}

// Runs counts the sweep's runs.
func (s *Sweep) Runs() int {
	return len(s.rows()) * max(len(s.Loads), 1) * max(len(s.Sites), 1) * max(len(s.Seeds), 1)
}

// Run makes the runs, on all cores. The report does not depend on their order.
func (s *Sweep) Run(ctx context.Context) (*Report, error) {
	report := &Report{Workload: s.Scenario.String(), Seeds: orOnly(s.Seeds, 1), Notes: []string{}}
	scenario := *s.Scenario
	for _, scenario.Workload.Sites = range orOnly(s.Sites, s.Scenario.Workload.Sites) {
		for _, scenario.Workload.Load = range orOnly(s.Loads, s.Scenario.Workload.Load) {
			c := Case{Rows: s.rows()}
			for _, seed := range report.Seeds {
				w, err := scenario.Build(seed)
				if err != nil {
					return nil, err
				}
				if err := s.runSeed(ctx, w, seed, &c, len(report.Cases)); err != nil {
					return nil, err
				}
				c.Sites = len(w.Sites)
				c.Load += w.Load() / float64(len(report.Seeds))
				report.Notes = append([]string{}, w.Notes...)
			}
			report.Cases = append(report.Cases, c)
		}
	}
	return report, nil
}

func (s *Sweep) runSeed(ctx context.Context, w *workload.Workload, seed uint64, c *Case, index int) error {
	runs, ctx := errgroup.WithContext(ctx)
	runs.SetLimit(runtime.GOMAXPROCS(0))
	results := make([]*sim.Result, len(c.Rows))
	for i := range c.Rows {
		runs.Go(func() (err error) {
			row := &c.Rows[i]
			gossip := time.Duration(row.GossipSeconds * float64(time.Second))
			if !row.policy.UsesGossip {
				gossip = s.Scenario.Gossip.Duration
			}
			result, err := sim.Run(ctx, w, row.policy, sim.Options{Gossip: gossip, Seed: seed})
			if err == nil && s.OnRun != nil {
				err = s.OnRun(Run{result, index, row.policy.UsesGossip})
			}
			if err != nil {
				return err
			}
			if row.waits == nil {
				row.waits, row.queues, row.sampleEvery = thin(result.Waits()), result.Queues, result.SampleEvery
			}
			result.Records, results[i] = nil, result
			return nil
		})
	}
	if err := runs.Wait(); err != nil {
		return err
	}
	ideal := results[slices.IndexFunc(c.Rows, func(r Row) bool { return r.Policy == "ideal" })]
	for i, result := range results {
		row := &c.Rows[i]
		row.Ratio.add(result.MeanTurnaround / math.Max(ideal.MeanTurnaround, 1e-9))
		row.Turnaround.add(result.MeanTurnaround)
		row.Wait.add(result.MeanWait)
		row.P99Wait.add(result.P99Wait)
		row.Messages.add(result.MessagesPerJob)
		row.Moved.add(float64(result.BytesMoved))
	}
	c.Jobs = ideal.Jobs
	return nil
}

// thin keeps evenly spaced quantiles of a sorted list.
func thin(sorted []float64) []float64 {
	const points = 1000
	kept := make([]float64, points)
	for i := range kept {
		kept[i] = sorted[i*(len(sorted)-1)/(points-1)]
	}
	return kept
}
