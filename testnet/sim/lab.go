package sim

import (
	"slices"
	"strconv"
	"time"

	"forage/internal/peer/engine"
	"forage/job"
	"forage/scheduling"
)

// lab is the policy "forage". It is a federation of real engines, in a world whose only faults are the outages of the workload.
type lab struct {
	e *experiment
	*federation
	command []string
	// hidesData keeps the jobs' files from the scheduler, so that each is fetched when a task starts.
	hidesData bool
}

func newLab(e *experiment, weight func(*scheduling.Candidate) float64, hidesData bool) *lab {
	l := &lab{e: e, command: []string{"work"}, hidesData: hidesData}
	l.federation = newFederation(&e.clock, e.rand, l, e.Gossip)
	l.files = &files{list: e.Files, bandwidth: e.Bandwidth, cache: e.Cache}
	e.files = l.files
	for _, site := range e.Sites {
		config := scheduling.Config{
			Name: site.Name, LostAfter: lostAfter, Weight: weight,
			// As under the baselines, a job runs again however often its lender goes.
			MaxAttempts: 1 << 30, Pilots: scheduling.PilotPolicy{MaxQueued: max(site.Cores/4, 4), BundleCores: bundleCores},
		}
		if site.Cores > 0 {
			config.Kinds = []scheduling.Kind{{Name: "node", Nodes: 1, Node: job.Resources{Cores: site.Cores}, Batch: site.BatchDelay > 0}}
		}
		p := l.addPeer(config)
		if site.BatchDelay > 0 && site.Cores > 0 {
			p.addCluster(site.BatchDelay)
		}
		if len(site.Outages) > 0 {
			p.store.disk = newDisk()
		}
	}
	l.start()
	return l
}

func (l *lab) submit(index int) {
	j := &l.e.Jobs[index]
	home, needs := l.peers[j.Home], job.Needs{Resources: job.Resources{Cores: j.Cores}, Nodes: 1, Time: j.Limit}
	spec, owner := &job.Spec{Command: l.command, Needs: needs}, "user"+strconv.Itoa(j.Owner)
	if j.Local {
		if c := home.machines.cluster; c != nil {
			c.enqueue(&batchJob{size: needs.Resources, begin: func() { l.after(j.Run, func() { c.giveBack(needs.Resources) }) }})
			home.handle(c.report)
			return
		}
		spec.Sites, owner = []string{home.config.Name}, "local"
	}
	if j.File > 0 {
		spec.Inputs = []job.Input{l.files.input(j.File-1, home)}
		if l.hidesData {
			spec.Inputs[0].Size, spec.Inputs[0].Away = 0, false
		}
	}
	l.e.queued[j.Home]++
	home.submit(job.ID(strconv.Itoa(index)), owner, spec)
}

func jobIndex(loan *scheduling.Loan) int {
	index, _ := strconv.Atoi(string(loan.Attempt.Job))
	return index
}

func (l *lab) switchOff(site int) {
	p := l.peers[site]
	p.crash()
	for _, w := range slices.Clone(p.machines.workers) {
		p.machines.end(w, job.CauseSite, "the site was switched off")
	}
	l.announce(p, false)
}

func (l *lab) switchOn(site int) {
	l.peers[site].boot()
	l.announce(l.peers[site], true)
}

func (l *lab) carry(from, to *peer, m *scheduling.Message, deliver func()) {
	if m.Ticket != nil || m.Answer != nil || m.Offer != nil || m.Bind != nil || m.Withdrawal != nil {
		l.e.messages++
	} else {
		l.e.otherMessages++
	}
	l.after(l.e.Delay(from.index, to.index), deliver)
}

// gossip wakes only the peers that could act on a summary, which keeps large runs quick.
func (l *lab) gossip(from *peer, summary *scheduling.Summary) {
	old, _ := l.view.Get(summary.Site)
	l.view.Hear(summary, l.now)
	if old.Summary == summary || summary.FreeCores() == 0 {
		return
	}
	for home, jobs := range l.e.queued {
		if jobs > 0 && home != from.index {
			l.peers[home].post(engine.Noticed{Site: summary.Site})
		}
	}
}

func (l *lab) behaviour(_ *worker, loan *scheduling.Loan) (time.Duration, job.Outcome) {
	return l.e.Jobs[jobIndex(loan)].Run, job.Outcome{Cause: job.CauseJob, Started: true}
}

func (l *lab) started(_ *worker, loan *scheduling.Loan) {
	index := jobIndex(loan)
	l.e.records[index].Starts++
	if l.e.records[index].Starts == 1 {
		l.e.queued[l.e.Jobs[index].Home]--
	}
}

func (l *lab) ended(w *worker, loan *scheduling.Loan, outcome *job.Outcome) {
	if outcome != nil && outcome.Cause == job.CauseJob {
		l.e.finished(jobIndex(loan), w.peer.index)
	}
}

func (*lab) survives(*peer) bool               { return true }
func (*lab) stored(*peer, *scheduling.Changes) {}
func (*lab) workerStarted(*worker)             {}
