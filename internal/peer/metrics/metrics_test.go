package metrics

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"forage/internal/tests/e2e"
	"forage/job"
	"forage/scheduling"
)

func scrape(counts *Counts) string {
	response := httptest.NewRecorder()
	scheduler := &Scheduler{Others: []Site{{Name: "far"}}}
	scheduler.SetAside = []scheduling.SetAside{{Machine: "lab", Failures: 1}}
	Serve(response, httptest.NewRequest(http.MethodGet, "/metrics", nil), counts,
		&Reading{Name: "here", Batch: true, Scheduler: scheduler})
	return response.Body.String()
}

func TestEachWaitAndEachEndIsCountedOnce(t *testing.T) {
	var counts Counts
	start := time.Now()
	observe := func(after time.Duration, changes scheduling.Changes) {
		counts.Observe("here", &scheduling.Output{Changes: changes}, start.Add(after))
	}
	array := &scheduling.Job{ID: "a", Spec: job.Spec{Array: job.Array{{First: 1, Last: 2, Step: 1}}}}
	attempt := func(
		task, number int, lender scheduling.SiteID, phase job.Phase, outcome *job.Outcome, taskEnded bool,
	) scheduling.Attempt {
		return scheduling.Attempt{
			ID: job.AttemptID{Job: "a", Task: task, Number: number}, Lender: lender, Phase: phase, Outcome: outcome, TaskEnded: taskEnded,
		}
	}
	broke := &job.Outcome{Cause: job.CauseSite, Started: true}
	returned := &job.Outcome{Cause: job.CauseRecalled}
	done := &job.Outcome{Cause: job.CauseJob, Started: true}
	observe(0, scheduling.Changes{Jobs: []*scheduling.Job{array}, Attempts: []scheduling.Attempt{
		attempt(1, 1, "far", job.PhaseRunning, nil, false), attempt(2, 1, "far", job.PhaseBound, nil, false),
	}})
	observe(time.Second, scheduling.Changes{Attempts: []scheduling.Attempt{
		attempt(1, 1, "far", job.PhaseEnded, broke, false), attempt(2, 1, "far", job.PhaseEnded, returned, false),
	}})
	observe(20*time.Second, scheduling.Changes{
		Tallies: []scheduling.Tally{{Job: "a", State: job.Succeeded}},
		Attempts: []scheduling.Attempt{
			attempt(1, 1, "far", job.PhaseEnded, broke, true), attempt(1, 2, "here", job.PhaseEnded, done, true),
			attempt(2, 1, "far", job.PhaseEnded, returned, true), attempt(2, 2, "far", job.PhaseEnded, done, true),
		},
		Loans: []scheduling.Loan{{Home: "here", Outcome: done}, {Home: "far"}},
	})
	text := scrape(&counts)
	for _, want := range []string{
		`task_wait_seconds_bucket{le="10"} 1`, `task_wait_seconds_sum 20`, `task_wait_seconds_count 2`,
		`attempts_total{outcome="site_failed",role="borrowed"} 1`, `attempts_total{outcome="succeeded",role="own"} 1`,
		`attempts_total{outcome="succeeded",role="lent"} 0`,
	} {
		if !strings.Contains(text, "\nforage_"+want+"\n") {
			t.Errorf("no %s", want)
		}
	}
	if len(counts.open)+len(counts.counted) > 0 {
		t.Errorf("still remembered: %v, %v", counts.open, counts.counted)
	}
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheManualAndTheAlertsNameTheMetricsThatThereAre(t *testing.T) {
	text, manual := scrape(new(Counts)), read(t, "../../../docs/monitoring.md")
	alerts := read(t, "../../../examples/prometheus/alerts.yml")
	for _, name := range regexp.MustCompile(`forage_\w+`).FindAllString(manual+alerts, -1) {
		if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(text) {
			t.Errorf("there is no metric %s", name)
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (forage_\w+)`).FindAllStringSubmatch(text, -1) {
		if !strings.Contains(manual, "`"+match[1]+"`") {
			t.Errorf("docs/monitoring.md leaves out %s", match[1])
		}
	}
}

func TestPrometheusAcceptsTheMetricsAndFiresTheAlerts(t *testing.T) {
	for _, args := range [][]string{{"check", "metrics"}, {"test", "rules", "testdata/alerts.yml"}} {
		promtool := exec.Command(e2e.Need(t, "promtool"), args...)
		promtool.Stdin = strings.NewReader(scrape(new(Counts)))
		if said, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", args, err, said)
		}
	}
}
