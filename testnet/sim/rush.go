package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"forage/internal/lab/check"
	"forage/job"
	"forage/scheduling"
)

const (
	rushPeriod = 25 * time.Minute // during which jobs come
	lookEvery  = 5 * time.Second
)

// rushBounds allow for two gossip periods, and for many times the limit of the tasks that keep coming.
var rushBounds = check.Bounds{Grace: 20 * time.Second, Patience: 15 * time.Minute}

// rush is the second half of a fault run: a federation with a sound network, where jobs of all widths and priorities
// compete under caps, and some machines are broken. Beside the promises, it checks who runs where.
type rush struct {
	*faultRun
	placement *check.Placement
	// blamed has an error for each attempt that marked a site for a broken machine.
	blamed []error
}

func newRush(seed uint64, tally *FaultTally) *rush {
	r := &rush{faultRun: emptyFaultRun(tally), placement: check.NewPlacement(rushBounds)}
	r.federation = newFederation(&clock{}, rand.New(rand.NewPCG(seed, 1)), r, 10*time.Second)
	r.period = rushPeriod
	for i := range 2 + r.rand.IntN(6) {
		r.addSite(i)
	}
	// Homes without cores make every other site a lender to the same users.
	for _, name := range []string{"north", "south"} {
		r.addDeclared(scheduling.Config{Name: name}, check.Site{}, 0)
	}
	r.planJobs()
	for at := lookEvery; at < rushPeriod; at += lookEvery {
		r.at(at, func() { r.placement.Look(r.now) })
	}
	return r
}

func (r *rush) sometimes(oneIn int) bool { return r.rand.IntN(oneIn) == 0 }

// addSite gives each site a machine of four cores, so that every job fits if the caps allow it.
func (r *rush) addSite(i int) {
	config := scheduling.Config{Name: fmt.Sprintf("site%d", i), Pilots: scheduling.PilotPolicy{MaxQueued: 3}}
	declared := check.Site{Batch: i > 0 && r.sometimes(5)}
	sizes := []int{4 + 2*r.rand.IntN(2)}
	for !declared.Batch && len(sizes) < 3 && r.sometimes(3) {
		sizes = append(sizes, 1+r.rand.IntN(4))
	}
	sound := len(sizes)
	for !declared.Batch && len(sizes) < sound+2 && r.sometimes(4) {
		sizes = append(sizes, 1+r.rand.IntN(4))
	}
	config.Kinds = machineKinds(config.Name, sizes, declared.Batch)
	for _, kind := range config.Kinds[sound:] {
		r.brokenUntil[kind.Name] = endless
	}
	if r.sometimes(3) {
		declared.GuestCores = 4
	}
	if r.sometimes(4) {
		declared.UserCores = 4
	}
	if declared.Batch && r.sometimes(2) {
		declared.AllCores = 4
	}
	if declared.Batch && sizes[0] == 4 && r.sometimes(2) {
		allocateWholeNodes(&config.Kinds[0])
	}
	r.addDeclared(config, declared, sound)
}

// addDeclared adds a peer with the caps that the checker is told of. The first of its machines are the sound ones.
func (r *rush) addDeclared(config scheduling.Config, declared check.Site, sound int) {
	config.LostAfter, config.MaxAttempts, config.Pilots.BundleCores = faultLostAfter, 5, bundleCores
	config.Pilots.MaxCores, config.Policy.MaxCores = declared.AllCores, declared.GuestCores
	if declared.UserCores > 0 {
		config.Policy.Admit = func(home scheduling.SiteID, shape *job.Shape) scheduling.Grant {
			return scheduling.Grant{Caps: []scheduling.Cap{{Group: shape.Owner + "@" + string(home), Cores: declared.UserCores}}}
		}
	}
	p := r.addFaultyPeer(config, declared.Batch)
	if declared.Batch {
		declared.Stranded = p.machines.cluster.stranded
	}
	var names []string
	var sizes []job.Resources
	for _, kind := range config.Kinds[:sound] {
		names, sizes = append(names, kind.Name), append(sizes, kind.Node)
	}
	declared.Name = config.Name
	r.placement.Site(declared, names, sizes)
}

func (r *rush) behaviour(w *worker, loan *scheduling.Loan) (time.Duration, job.Outcome) {
	if r.isBroken(w) {
		return r.upTo(time.Second), job.Outcome{Cause: job.CauseSite, Reason: "the machine is broken"}
	}
	runTime := r.runTimes[loan.Attempt.Job]
	return runTime/2 + r.upTo(runTime), job.Outcome{Cause: job.CauseJob, Started: true}
}

func (r *rush) stored(p *peer, changes *scheduling.Changes) {
	r.faultRun.stored(p, changes)
	for _, j := range changes.Jobs {
		r.placement.Submitted(r.now, check.Job{
			ID: j.ID, User: check.User{Home: p.config.Name, Name: j.Shape.Owner}, Needs: j.Shape.Needs,
			Tasks: j.Count(), Priority: j.Spec.Priority, Sites: j.Spec.Sites, Machine: machineRequired[j.Spec.Require],
		})
	}
	for _, tally := range changes.Tallies {
		if tally.State == job.Cancelled {
			r.placement.Cancelled(tally.Job)
		}
	}
	for _, a := range changes.Attempts {
		if a.Outcome != nil && a.Outcome.Cause == job.CauseSite && len(r.blamed) == 0 {
			r.blamed = append(r.blamed, fmt.Errorf("%v counts against %s, which has a sound machine for it", a.ID, a.Lender))
		}
	}
}

func (r *rush) started(w *worker, loan *scheduling.Loan) {
	r.faultRun.started(w, loan)
	r.placement.Started(r.now, loan.Attempt, w.Kind)
}

func (r *rush) ended(w *worker, loan *scheduling.Loan, outcome *job.Outcome) {
	r.faultRun.ended(w, loan, outcome)
	r.placement.Ended(loan.Attempt)
}

func (r *rush) finish() error {
	promises := r.faultRun.finish()
	return errors.Join(append(r.blamed, promises, r.placement.Verdict())...)
}
