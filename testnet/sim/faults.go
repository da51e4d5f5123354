package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"forage/internal/lab/check"
	"forage/job"
	"forage/scheduling"
	"forage/testnet/workload"
)

const (
	faultPeriod    = 10 * time.Minute // during which jobs come and things go wrong
	healingPeriod  = 24 * time.Hour   // in which all must then finish
	faultLostAfter = 90 * time.Second
	// endless is the run time of jobs that are cancelled, so one that is not stopped is seen running.
	endless = 100 * healingPeriod
)

// faultRun is a small federation under faults whose kinds and rates the seed picks.
type faultRun struct {
	*federation
	history *check.History
	tally   *FaultTally
	period  time.Duration // during which jobs come

	loss, repeat, late, crash, siteFailure float64
	cut                                    map[[2]int]int           // one-way partitions in force
	heardAt                                map[[2]int]time.Duration // when a home last heard a lender, or started
	runTimes                               map[job.ID]time.Duration
	lacking                                map[job.ID]int // a bit for each site that lacks the job's program
	cancelled                              map[job.ID]bool
	lost                                   map[job.AttemptID]bool
	brokenUntil                            map[string]time.Duration // by machine, which fails every task until then
	origins                                map[job.ID]*peer         // of the kept jobs
	submitted                              int64
	// gathered counts the jobs that were given the outputs of another. misstarted has an error for each
	// attempt that ran without those, or at a site that it was to keep away from.
	gathered   int
	misstarted []error
}

// FaultTally shows that a run exercised something.
type FaultTally struct {
	Seeds        int `json:"seeds"`
	Jobs         int `json:"jobs"`
	Starts       int `json:"starts"`
	Forwarded    int `json:"forwarded"`
	Crashes      int `json:"crashes"`
	LostMessages int `json:"lost_messages"`
	GivenUp      int `json:"given_up"`
	Pilots       int `json:"pilots"`
	Gangs        int `json:"gangs"`
	Reservations int `json:"reservations"`
	// ReservedStarts counts the tasks that have started in a reservation.
	ReservedStarts int `json:"reserved_starts"`
	Kept           int `json:"kept"`
}

// RunFaults puts the scheduling code through the faults that a seed picks, and heals them. It then puts it through a
// rush of competing jobs. It returns every promise that was broken, and adds what happened to a tally.
func RunFaults(seed uint64, tally *FaultTally) error {
	return errors.Join(newFaultRun(seed, tally).finish(), newRush(seed, tally).finish())
}

// emptyFaultRun returns a run that has yet to be given its federation.
func emptyFaultRun(tally *FaultTally) *faultRun {
	return &faultRun{
		tally: tally, period: faultPeriod,
		history: check.New(faultLostAfter), cut: map[[2]int]int{}, heardAt: map[[2]int]time.Duration{},
		runTimes: map[job.ID]time.Duration{}, cancelled: map[job.ID]bool{}, lacking: map[job.ID]int{},
		lost: map[job.AttemptID]bool{}, brokenUntil: map[string]time.Duration{}, origins: map[job.ID]*peer{},
	}
}

func newFaultRun(seed uint64, tally *FaultTally) *faultRun {
	tally.Seeds++
	r := emptyFaultRun(tally)
	r.federation = newFederation(&clock{}, rand.New(rand.NewPCG(seed, 0)), r, 10*time.Second)
	r.loss, r.repeat, r.late = r.rate(0.3), r.rate(0.3), r.rate(0.2)
	r.crash, r.siteFailure = r.rate(0.01), r.rate(0.2)
	for i := range 2 + r.rand.IntN(4) {
		r.addSite(i)
	}
	r.files = &files{bandwidth: 100 << 20, cache: 2 << 30}
	for range 4 {
		r.files.list = append(r.files.list, workload.File{Size: job.LargeBytes << r.rand.IntN(7), Site: r.rand.IntN(len(r.peers))})
	}
	for range 10 + r.rand.IntN(30) {
		r.at(r.upTo(faultPeriod), r.submitJob)
	}
	for range r.rand.IntN(20) {
		r.at(r.upTo(faultPeriod), r.causeFault)
	}
	for range r.rand.IntN(8) {
		r.at(r.upTo(faultPeriod), []func(){r.submitGang, r.reserve, r.submitKept}[r.rand.IntN(3)])
	}
	return r
}

// rate is 0 for half the seeds, so that each kind of fault is also met without the others.
func (r *faultRun) rate(most float64) float64 { return max(r.rand.Float64()*2-1, 0) * most }

func (r *faultRun) chance(rate float64) bool { return r.now < faultPeriod && r.rand.Float64() < rate }

func (r *faultRun) anyPeer() *peer { return r.peers[r.rand.IntN(len(r.peers))] }

func (r *faultRun) addSite(i int) {
	config := scheduling.Config{
		Name: fmt.Sprintf("site%d", i), LostAfter: faultLostAfter, MaxAttempts: 5,
		Pilots: scheduling.PilotPolicy{MaxQueued: 3, BundleCores: bundleCores},
	}
	cores := r.rand.IntN(7)
	if i == 0 {
		cores = 4 // so that every job fits somewhere
	}
	batch := cores > 0 && r.rand.IntN(4) == 0
	if cores > 0 {
		sizes := []int{cores}
		for !batch && len(sizes) < 4 && r.rand.IntN(3) == 0 {
			sizes = append(sizes, 1+r.rand.IntN(4))
		}
		config.Kinds = machineKinds(config.Name, sizes, batch)
	}
	if r.rand.IntN(3) == 0 {
		config.Policy = r.drawPolicy()
	}
	config.Policy.MaxReservation = time.Hour
	if batch && r.rand.IntN(3) == 0 {
		allocateWholeNodes(&config.Kinds[0])
	}
	p := r.addFaultyPeer(config, batch)
	if batch && r.rand.IntN(3) == 0 {
		p.machines.cluster.maxPilots = 1
	}
}

func allocateWholeNodes(kind *scheduling.Kind) {
	terms := job.Terms{WholeNodes: true, CoreStep: kind.Node.Cores}
	kind.Routes = []scheduling.Route{{Terms: terms}, {Terms: terms, Guests: true}}
}

// machineKinds makes a kind of one machine for each number of cores. No two machines of a federation share a name.
func machineKinds(site string, cores []int, batch bool) (kinds []scheduling.Kind) {
	for i, n := range cores {
		size := job.Resources{Cores: n, Memory: 8 << 30, GPUs: 2}
		kinds = append(kinds, scheduling.Kind{Name: fmt.Sprintf("%s.%d", site, i), Nodes: 1, Node: size, Batch: batch})
	}
	return kinds
}

// addFaultyPeer adds a peer that has a store to restart from, and hears only the gossip that reaches it.
func (r *faultRun) addFaultyPeer(config scheduling.Config, batch bool) *peer {
	p := r.addPeer(config)
	p.store.disk, p.view = newDisk(), &scheduling.View{}
	if batch {
		p.addCluster(r.upTo(5 * time.Second))
	}
	return p
}

func (r *faultRun) isBroken(w *worker) bool { return r.now < r.brokenUntil[w.Kind] }

// drawPolicy gives a site caps and evictions. The site still takes every job in the end.
func (r *faultRun) drawPolicy() scheduling.Policy {
	return scheduling.Policy{
		MaxCores: 4 + r.rand.IntN(3), EvictAfter: time.Duration(r.rand.IntN(2)) * 10 * time.Second,
		Admit: func(home scheduling.SiteID, shape *job.Shape) scheduling.Grant {
			perUser := scheduling.Cap{Group: shape.Owner + "@" + string(home), Cores: 4}
			return scheduling.Grant{Accounts: []string{"one", "two"}, Caps: []scheduling.Cap{perUser}}
		},
	}
}

func (r *faultRun) submitJob() {
	r.submitted++
	id := job.ID(fmt.Sprintf("job%d", r.submitted))
	spec := &job.Spec{Command: []string{"work"}, NoRerun: r.rand.IntN(4) == 0, Priority: r.rand.IntN(3)}
	spec.Cores, spec.Nodes, spec.GPUs = []int{1, 1, 1, 2, 4}[r.rand.IntN(5)], 1, r.rand.IntN(5)/4
	spec.Memory = int64(r.rand.IntN(3)) << 30
	runTime := []time.Duration{20 * time.Millisecond, 5 * time.Second, 3 * time.Minute}[r.rand.IntN(3)]
	if r.rand.IntN(3) == 0 {
		spec.Array = job.Array{{First: 1, Last: 1 + r.rand.IntN(min(int(10*time.Minute/runTime), 60)), Step: 1}}
	}
	if r.rand.IntN(4) == 0 {
		r.lacking[id] = r.rand.IntN(1 << len(r.peers))
	}
	home := r.anyPeer()
	if r.rand.IntN(8) == 0 {
		runTime = endless
		r.after(r.upTo(time.Duration(1+r.rand.IntN(2)*300)*200*time.Millisecond), func() { r.cancel(home, id) })
	}
	spec.Time, r.runTimes[id] = 2*runTime, runTime
	r.addOptions(spec, home)
	if !home.paused {
		home.submit(id, fmt.Sprintf("user%d", r.rand.IntN(2)), spec)
	}
}

// addOptions gives some jobs data, a cap, retries, checkpoints, a folder, or another job to await and read.
func (r *faultRun) addOptions(spec *job.Spec, home *peer) {
	sometimes := func() bool { return r.rand.IntN(5) == 0 }
	if sometimes() {
		spec.Inputs = []job.Input{r.files.input(r.rand.IntN(len(r.files.list)), home)}
	}
	if sometimes() {
		spec.AtOnce = 1 + r.rand.IntN(3)
	}
	if sometimes() && !spec.NoRerun {
		spec.Retries = 2
	}
	if sometimes() && !spec.NoRerun && spec.Time < time.Hour {
		spec.Checkpoint = &job.Checkpointing{Path: "state", Every: spec.Time / 16, Signal: "TERM"}
	}
	if sometimes() {
		spec.Folder = "/results"
	}
	earlier := job.ID(fmt.Sprintf("job%d", r.submitted-1-r.rand.Int64N(3)))
	if saved, there := home.store.disk.jobs[earlier]; there && !saved.Tally.State.Ended() {
		spec.After = []job.ID{earlier}
		if r.rand.IntN(2) == 0 {
			spec.Inputs = append(spec.Inputs, job.Input{Path: "earlier", From: earlier})
		}
	}
}

// cancel tries until the home has stored the cancellation, as a user would.
func (r *faultRun) cancel(home *peer, id job.ID) {
	if saved, accepted := home.store.disk.jobs[id]; accepted && !saved.Tally.State.Ended() {
		r.cancelled[id] = true
		home.handle(func() { home.core.Cancel(home.now(), id) })
		r.after(10*time.Second, func() { r.cancel(home, id) })
	}
}

// causeFault causes one fault, and plans its end.
func (r *faultRun) causeFault() {
	p, lasts := r.anyPeer(), r.upTo([]time.Duration{time.Second, 20 * time.Second, 3 * faultLostAfter}[r.rand.IntN(3)])
	switch r.rand.IntN(7) {
	case 6:
		if kinds := p.config.Kinds; len(kinds) > 0 {
			r.brokenUntil[kinds[r.rand.IntN(len(kinds))].Name] = r.now + lasts
		}
	case 5:
		drain := scheduling.Drain{On: true, Own: r.rand.IntN(2) == 0, Evict: r.rand.IntN(2) == 0}
		p.drain(drain)
		r.after(lasts, func() { p.drain(scheduling.Drain{}) })
	case 0:
		r.kill(p, lasts)
	case 1:
		other := r.anyPeer()
		r.partition(p, other, lasts)
		if r.rand.IntN(2) == 0 {
			r.partition(other, p, lasts)
		}
	case 2:
		if workers := p.machines.workers; len(workers) > 0 {
			p.machines.end(workers[r.rand.IntN(len(workers))], job.CauseSite, "the worker was killed")
		}
	case 3:
		if p.isUp() && !p.paused {
			p.paused = true
			r.after(lasts, p.resume)
		}
	default:
		p.skew += r.upTo([]time.Duration{10 * time.Second, 24 * time.Hour}[r.rand.IntN(2)])
		p.handle(func() {})
	}
}

func (r *faultRun) kill(p *peer, downFor time.Duration) {
	if !p.isUp() {
		return
	}
	r.tally.Crashes++
	p.crash()
	// A killed process closes its connections; a machine that loses power does not.
	if r.rand.IntN(2) == 0 {
		r.after(0, func() { r.announce(p, false) })
	}
	r.after(downFor, func() {
		for _, other := range r.peers {
			r.heardAt[[2]int{p.index, other.index}] = p.now()
		}
		p.boot()
		r.announce(p, true)
	})
}

func (r *faultRun) partition(from, to *peer, lasts time.Duration) {
	link := [2]int{from.index, to.index}
	r.cut[link]++
	r.after(lasts, func() { r.cut[link]-- })
}

// stormEvents is many times what a sound run ever has planned. A storm of messages would otherwise use up all memory.
const stormEvents = 50_000

// finish runs until all is quiet after the faults, and returns the broken promises.
func (r *faultRun) finish() error {
	r.start()
	for quietAt := r.period; r.now < r.period+healingPeriod && r.step(); {
		if len(r.events) > stormEvents {
			return fmt.Errorf("over %d messages are on their way at %v, so sites answer each other without end", stormEvents, r.now)
		} else if r.now >= quietAt {
			quietAt = r.now + time.Minute
			if len(r.unfinished()) == 0 {
				break
			}
		}
	}
	for _, what := range r.unfinished() {
		r.history.LeftBehind(what)
	}
	return errors.Join(append(r.misstarted, r.history.Verdict())...)
}

func (r *faultRun) unfinished() []string {
	var found []string
	for _, p := range r.peers {
		if !p.isUp() || !p.core.Idle() {
			found = append(found, p.config.Name+" still holds a job, ticket, offer, loan or pilot")
		}
		disk := p.store.disk
		if n := len(disk.attempts) + len(disk.loans) + len(disk.pilots) + len(disk.pledges) + len(disk.reservations); n > 0 {
			found = append(found, fmt.Sprintf("%d open records in the store of %s", n, p.config.Name))
		}
		for _, w := range p.machines.workers {
			if len(w.runs) > 0 || w.deadline > 0 {
				found = append(found, fmt.Sprintf("worker %s of %s, with %d attempts", w.ID, p.config.Name, len(w.runs)))
			}
		}
	}
	return found
}
