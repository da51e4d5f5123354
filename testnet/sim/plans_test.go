package sim

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"forage/internal/peer/engine"
	"forage/job"
	"forage/scheduling"
	"forage/testnet/workload"
)

// planKind is how the wide jobs of a mix are submitted.
type planKind string

const (
	asArrays       planKind = "arrays"
	asGangs        planKind = "gangs"
	asReservations planKind = "reservations"
)

const (
	// A wide job has so many tasks of one core, each of which runs for wideRun.
	wideTasks, wideRun = 64, time.Hour
	// reservedAhead is how long before a wide job's time its owner asks for a reservation.
	reservedAhead = 12 * time.Hour
)

// mix is a lab in which a tenth of the work comes as wide jobs. Only the other jobs are measured.
type mix struct {
	*lab
	kind planKind
	// wantedAt has each wide job's time. One whose reservation is refused takes the earliest that it is told of.
	wantedAt map[job.ID]time.Duration
	homes    map[job.ID]*peer
	// waited sums the time from then until each wide task's start.
	waited time.Duration
	starts int
}

func isWide(loan *scheduling.Loan) bool { return strings.HasPrefix(string(loan.Attempt.Job), "wide") }

func (m *mix) behaviour(w *worker, loan *scheduling.Loan) (time.Duration, job.Outcome) {
	if isWide(loan) {
		return wideRun, job.Outcome{Cause: job.CauseJob, Started: true}
	}
	return m.lab.behaviour(w, loan)
}

func (m *mix) started(w *worker, loan *scheduling.Loan) {
	if isWide(loan) {
		m.waited, m.starts = m.waited+m.now-m.wantedAt[loan.Attempt.Job], m.starts+1
	} else {
		m.lab.started(w, loan)
	}
}

func (m *mix) ended(w *worker, loan *scheduling.Loan, outcome *job.Outcome) {
	if !isWide(loan) {
		m.lab.ended(w, loan, outcome)
	}
}

// Stepped answers for the owner of a reservation.
func (m *mix) Stepped(out *scheduling.Output) {
	for _, refused := range out.Refused {
		m.after(0, func() { m.reserve(refused.ID, max(refused.Earliest, reservedAhead)) })
	}
	for _, made := range out.Changes.Reservations {
		if !made.Ended {
			m.after(0, func() { m.submitWide(made.ID()) })
		}
	}
}

func (m *mix) wideSpec(id job.ID) *job.Spec {
	spec := &job.Spec{Command: m.command, Array: job.Array{{First: 1, Last: wideTasks, Step: 1}}}
	spec.Cores, spec.Nodes, spec.Time = 1, 1, 2*wideRun
	spec.Together, spec.Seniority = m.kind == asGangs, int64(m.now)
	if m.kind == asReservations { // its owner pays for the time, and so asks for little more than is needed
		spec.Reservation, spec.Time = id, wideRun+wideRun/10
	}
	return spec
}

func (m *mix) submitWide(id job.ID) { m.homes[id].submit(id, "planner"+string(id), m.wideSpec(id)) }

func (m *mix) reserve(id job.ID, in time.Duration) {
	home := m.homes[id]
	home.handle(func() {
		record := scheduling.Reservation{Shape: m.wideSpec(id).Shape("planner" + string(id)), Slots: wideTasks, BeginsIn: in}
		if err := home.core.Reserve(home.now(), record); err != nil {
			panic(err)
		}
	})
}

// runMix returns the mean turnaround of a workload's jobs, once a tenth of its work has been replaced by wide jobs.
func runMix(tb testing.TB, scenario *workload.Scenario, jobs int, seed uint64, kind planKind) (float64, *mix) {
	tb.Helper()
	scenario.Workload.Jobs = jobs
	w, err := scenario.Build(seed)
	if err != nil {
		tb.Fatal(err)
	}
	random, span := rand.New(rand.NewPCG(seed, 7)), w.Span()
	wide := int(w.Load() * float64(w.Cores()) * span.Hours() / 10 / wideTasks / wideRun.Hours())
	w.Jobs = slices.DeleteFunc(w.Jobs, func(workload.Job) bool { return random.IntN(10) == 0 })
	for i := range w.Jobs {
		w.Jobs[i].Submit += reservedAhead
	}
	m := &mix{kind: kind, wantedAt: map[job.ID]time.Duration{}, homes: map[job.ID]*peer{}}
	start := func(e *experiment) (placer, error) {
		m.lab = newLab(e, nil, false)
		m.world = m
		for _, p := range m.peers {
			p.config.Policy.MaxReservation, p.observers = 24*time.Hour, []engine.Observer{m}
			p.boot()
		}
		for i := range wide {
			id, at := job.ID("wide"+strconv.Itoa(i)), time.Duration(random.Int64N(int64(span)))
			m.wantedAt[id], m.homes[id] = at+reservedAhead, m.peers[w.Jobs[random.IntN(len(w.Jobs))].Home]
			if kind == asReservations {
				m.at(at, func() { m.reserve(id, reservedAhead) })
			} else {
				m.at(at+reservedAhead, func() { m.submitWide(id) })
			}
		}
		return m, nil
	}
	result, err := Run(tb.Context(), w, Policy{Name: "forage", start: start}, Options{Gossip: time.Minute, Seed: seed})
	if err != nil {
		tb.Fatal(err)
	} else if m.starts < wide*wideTasks*9/10 {
		tb.Fatalf("only %d of %d wide tasks have started as %s", m.starts, wide*wideTasks, kind)
	}
	return result.MeanTurnaround, m
}

func TestGangsAndReservationsCostOtherJobsLittle(t *testing.T) {
	if testing.Short() {
		t.Skip("three long simulations")
	}
	plain, _ := runMix(t, workload.Hotspot(), 40_000, 1, asArrays)
	for _, kind := range []planKind{asGangs, asReservations} {
		if mixed, _ := runMix(t, workload.Hotspot(), 40_000, 1, kind); mixed > 1.1*plain {
			t.Errorf("with a tenth of the work as %s, other jobs take %.0f s in place of %.0f s", kind, mixed, plain)
		}
	}
}

// BenchmarkPlans reports by how much other jobs' turnaround grows, against the same wide jobs as plain arrays.
func BenchmarkPlans(b *testing.B) {
	const jobs, seeds = 100_000, 3
	for _, load := range []float64{0.7, 0.9} {
		b.Run("load="+strconv.FormatFloat(load, 'f', -1, 64), func(b *testing.B) {
			turnaround := map[planKind]float64{}
			for _, kind := range []planKind{asArrays, asGangs, asReservations} {
				var waited time.Duration
				for seed := range uint64(seeds) {
					scenario := workload.Hotspot()
					scenario.Workload.Load = load
					mean, m := runMix(b, scenario, jobs, seed+1, kind)
					turnaround[kind], waited = turnaround[kind]+mean, waited+m.waited/time.Duration(m.starts*seeds)
				}
				b.ReportMetric(waited.Minutes(), string(kind)+"-wait-min")
				if kind != asArrays {
					b.ReportMetric(100*(turnaround[kind]/turnaround[asArrays]-1), string(kind)+"-%")
				}
			}
		})
	}
}
