// Package sim answers the question "what would this federation do?" It runs a workload on a simulated clock, network
// and machines, under Forage itself or under a baseline. One seed gives one run, event for event.
//
// Under Forage, each site is a peer (peer.go) that runs the real engine and scheduler. Only the engine's four ways out
// are simulated: its store (store.go), network (network.go), workers (machines.go, cluster.go) and files (cache.go,
// results.go). Such a federation lives in one of three worlds. The lab (lab.go) measures it for Run. For RunFaults, a
// fault run (faults.go) crashes and cuts it, a rush (rush.go) overloads it, and both check that it keeps Forage's promises.
//
// The baselines, in broker.go, ideal.go and plain.go, share only the clock and the measurements with it.
//
// Everything runs on the caller's goroutine.
package sim

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"forage/testnet/workload"
)

// lostAfter is the product's default, which the baselines share.
const lostAfter = 30 * time.Minute

// Options are the settings of one run.
type Options struct {
	// Gossip is the time between a site's summaries. There are none in between.
	Gossip time.Duration
	// Seed fixes all that the policy and the sites draw at random.
	Seed uint64
}

// experiment is one run's clock and measurements, whatever the policy.
type experiment struct {
	clock
	*workload.Workload
	Options
	rand    *rand.Rand
	records []Record
	ended   []bool // by job
	queued  []int  // jobs that wait at each site
	open    int    // measured jobs that have not ended
	endAt   time.Duration
	files   *files // nil under a baseline

	messages, otherMessages int
	queues                  [][]int // samples of queued
	sampleEvery             time.Duration
}

// placer is the seam between an experiment and a policy.
type placer interface {
	submit(job int)
	// switchOff loses what runs at a site, and switchOn brings it back empty.
	switchOff(site int)
	switchOn(site int)
}

// Run simulates a workload under a policy, until every job has ended.
func Run(ctx context.Context, w *workload.Workload, policy Policy, options Options) (*Result, error) {
	if err := validate(w, policy, options); err != nil {
		return nil, err
	}
	e := &experiment{
		Workload: w, Options: options, rand: rand.New(rand.NewPCG(options.Seed, 2)),
		records: make([]Record, len(w.Jobs)), ended: make([]bool, len(w.Jobs)), queued: make([]int, len(w.Sites)),
	}
	p, err := policy.start(e)
	if err != nil {
		return nil, err
	}
	e.plan(p)
	longest := slices.MaxFunc(w.Jobs, func(a, b workload.Job) int { return cmp.Compare(a.Run, b.Run) }).Run
	const patience = 400 * 24 * time.Hour // beyond any outage
	for steps := 0; e.open > 0; steps++ {
		if !e.step() || e.now > max(e.endAt, w.Span())+longest+patience {
			return nil, fmt.Errorf("policy %s left %d jobs waiting for ever", policy.Name, e.open)
		}
		if steps%(1<<16) == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return e.measure(policy.Name), nil
}

func (e *experiment) measure(policy string) *Result {
	r := Measure(e.Workload, e.records)
	r.Policy, r.Seed, r.GossipSeconds, r.Queues, r.SampleEvery = policy, e.Seed, e.Gossip.Seconds(), e.queues, e.sampleEvery
	r.MessagesPerJob, r.OtherMessagesPerJob = float64(e.messages)/float64(r.Jobs), float64(e.otherMessages)/float64(r.Jobs)
	if e.files != nil {
		r.BytesMoved = int64(e.files.moved)
	} else if len(e.Files) > 0 {
		r.Notes = append(r.Notes, "under every policy but forage and no-data, each site has every file")
	}
	return r
}

// plan sets the submissions, outages and samples going.
func (e *experiment) plan(p placer) {
	for site := range e.Sites {
		for _, outage := range e.Sites[site].Outages {
			e.at(outage.From, func() { p.switchOff(site) })
			e.at(outage.Until, func() { p.switchOn(site) })
		}
	}
	for i := range e.Jobs {
		if !e.Jobs[i].Local {
			e.open++
		}
	}
	var arrive func(job int)
	arrive = func(job int) {
		e.at(e.Jobs[job].Submit, func() {
			e.whenOn(e.Jobs[job].Home, func() { p.submit(job) })
			if job+1 < len(e.Jobs) {
				arrive(job + 1)
			}
		})
	}
	arrive(0)
	e.sampleQueues()
}

// whenOn does something now, or else as soon as a site is back.
func (e *experiment) whenOn(site int, do func()) {
	outages := e.Sites[site].Outages
	i, _ := slices.BinarySearchFunc(outages, e.now,
		func(o workload.Outage, now time.Duration) int { return cmp.Compare(o.Until, now+1) })
	if i < len(outages) && outages[i].From <= e.now {
		e.at(outages[i].Until, do)
	} else {
		do()
	}
}

func (e *experiment) sampleQueues() {
	const samples, mostSites = 400, 200
	if len(e.Sites) > mostSites {
		return
	}
	e.sampleEvery, e.queues = max(e.Span()/samples, time.Second), make([][]int, len(e.Sites))
	for i := range samples + 1 {
		e.at(time.Duration(i)*e.sampleEvery, func() {
			for site, n := range e.queued {
				e.queues[site] = append(e.queues[site], n)
			}
		})
	}
}

// finished records the run of a job that gave its result.
func (e *experiment) finished(job, site int) {
	if record := &e.records[job]; !e.Jobs[job].Local && !e.ended[job] {
		record.Site, record.Start, record.End, e.ended[job] = site, e.now-e.Jobs[job].Run, e.now, true
		e.open--
		e.endAt = e.now
	}
}
