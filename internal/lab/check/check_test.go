package check

import (
	"strings"
	"testing"
	"time"

	"forage/job"
)

var (
	first, second = job.AttemptID{Job: "j", Number: 1}, job.AttemptID{Job: "j", Number: 2}
	core          = job.Resources{Cores: 1}
	success       = &job.Outcome{Cause: job.CauseJob}
)

func finish(h *History, attempt job.AttemptID) {
	h.Started(attempt, "b", core)
	h.Exited(attempt, 0)
	h.Result(attempt, success)
	h.State(attempt.Job, job.Succeeded)
}

// Each history differs from a sound one by the one promise that it breaks.
var histories = map[string]struct {
	noRerun bool
	events  func(*History)
	want    string
}{
	"a plain job":           {events: func(h *History) { finish(h, first) }},
	"a rerun after a death": {events: func(h *History) { h.Started(first, "a", core); h.Died(first); finish(h, second) }},
	"a rerun after lost_after": {events: func(h *History) {
		h.Started(first, "a", core)
		h.GaveUp(first, time.Minute)
		finish(h, second)
		h.Exited(first, 0)
	}},
	"a lost job": {want: "results for 0 of its 1 tasks", events: func(*History) {}},
	"a job that nobody submitted": {want: "never accepted", events: func(h *History) {
		finish(h, first)
		h.Started(job.AttemptID{Job: "other"}, "a", core)
	}},
	"two results": {want: "both results", events: func(h *History) { finish(h, first); h.Result(second, success) }},
	"an invented result": {want: "no run of it gave", events: func(h *History) {
		h.Result(first, success)
		h.State("j", job.Succeeded)
	}},
	"a wrong exit code": {want: "no run of it gave", events: func(h *History) {
		h.Started(first, "a", core)
		h.Exited(first, 1)
		h.Result(first, success)
		h.State("j", job.Succeeded)
	}},
	"a damaged output": {want: "is damaged", events: func(h *History) { finish(h, first); h.Damaged("j", "it differs") }},
	"an attempt that starts twice": {want: "started twice", events: func(h *History) {
		h.Started(first, "a", core)
		h.Died(first)
		finish(h, first)
	}},
	"a rerun beside a living attempt": {want: "neither dead nor given up", events: func(h *History) {
		h.Started(first, "a", core)
		finish(h, second)
		h.Died(first)
	}},
	"a rerun of a finished attempt": {want: "neither dead nor given up", events: func(h *History) {
		h.Started(first, "a", core)
		h.Exited(first, 0)
		finish(h, second)
	}},
	"giving up early": {want: "given up after 59s", events: func(h *History) { h.GaveUp(first, 59*time.Second); finish(h, second) }},
	"a rerun of a no-rerun job": {noRerun: true, want: "no-rerun", events: func(h *History) {
		h.Started(first, "a", core)
		h.Died(first)
		finish(h, second)
	}},
	"an oversubscribed worker": {want: "had only", events: func(h *History) {
		h.Started(first, "b", job.Resources{Cores: 2})
		h.Died(first)
		finish(h, second)
	}},
	"a cancelled job that runs on": {want: "still running", events: func(h *History) {
		h.Started(first, "a", core)
		h.Cancelled("j")
		h.State("j", job.Cancelled)
	}},
	"a forgotten cancellation": {want: "should be cancelled", events: func(h *History) { h.Cancelled("j"); finish(h, first) }},
	"a job that ends twice":    {want: "went from failed", events: func(h *History) { h.State("j", job.Failed); finish(h, first) }},
	"a leftover": {want: "left behind: a ticket", events: func(h *History) {
		finish(h, first)
		h.LeftBehind("a ticket")
	}},
	"two homes": {want: "two homes", events: func(h *History) { h.StoredAt("j", "a"); h.StoredAt("j", "b"); finish(h, first) }},

	"a backfill that ends in time": {events: lentBesidePledge(Loan{Until: time.Hour})},
	"a task that may outlast":      {want: "reserved for r", events: lentBesidePledge(Loan{Until: time.Hour + 1})},
	"a task in its reservation":    {events: lentBesidePledge(Loan{From: time.Hour, Reservation: "r"})},
	"a task before its time":       {want: "more than its reservation", events: lentBesidePledge(Loan{Reservation: "r"})},
	"a gamble that stays": {want: "still in a slot", events: func(h *History) {
		lentBesidePledge(Loan{})(h)
		h.Look("a", time.Hour)
	}},

	"a gang that starts and ends within the bound": {events: gangOfTwo(time.Minute, time.Minute, 1)},
	"a task that starts long after its gang":       {want: "without the rest", events: gangOfTwo(time.Minute+1, 0, 1)},
	"a task that outlives its gang":                {want: "without the rest", events: gangOfTwo(0, time.Minute+1, 1)},
	"results of two rounds":                        {want: "did not run together", events: gangOfTwo(0, 0, 2)},
}

// lentBesidePledge lends the one core of a worker that is pledged for the second hour.
func lentBesidePledge(loan Loan) func(*History) {
	return func(h *History) {
		h.Pledged("p", Pledge{Reservation: "r", Sizes: map[string]job.Resources{"a": core}, From: time.Hour, Until: 2 * time.Hour})
		loan.Worker, loan.Size = "a", core
		h.Lent(first, loan)
		finish(h, first)
	}
}

// gangOfTwo has a second task start late, and end some time after the first has died. Its result is of the given round.
func gangOfTwo(late, outlives time.Duration, round int) func(*History) {
	return func(h *History) {
		finish(h, first)
		one, other := job.AttemptID{Job: "g", Number: 1}, job.AttemptID{Job: "g", Task: 1, Number: 1}
		h.Accepted("g", 2, false)
		h.Together("g", time.Minute)
		h.Started(one, "a", core)
		h.At(late)
		h.Started(other, "b", core)
		h.Died(one)
		h.At(late + outlives)
		h.Died(other)
		other.Number = round
		h.Result(one, &job.Outcome{Cause: job.CauseSite})
		h.Result(other, &job.Outcome{Cause: job.CauseRecalled})
		h.State("g", job.Failed)
	}
}

func TestEachBrokenPromiseIsCaught(t *testing.T) {
	for name, history := range histories {
		h := New(time.Minute)
		h.Worker("a", core)
		h.Worker("b", core)
		h.Accepted("j", 1, history.noRerun)
		history.events(h)
		var got string
		if err := h.Verdict(); err != nil {
			got = err.Error()
		}
		if (got == "") != (history.want == "") || !strings.Contains(got, history.want) || strings.Contains(got, "\n") {
			t.Errorf("%s: the verdict is %q, and should be %q alone", name, got, history.want)
		}
	}
}
