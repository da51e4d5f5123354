package web_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"forage/api"
	"forage/internal/peer/store"
	"forage/internal/site/sitedir"
	"forage/internal/tests/e2e/peers"
	"forage/job"
	"forage/scheduling"
	"forage/testnet"
)

// fill writes jobs that have ended into the store of a site whose peer is stopped. Only the oldest
// has failed. It returns the 101st.
func fill(b *testing.B, site *testnet.Site, jobs int) job.ID {
	book, err := store.Open(sitedir.Dir(site.Dir).Store())
	if err != nil {
		b.Fatal(err)
	}
	defer book.Close()
	var changes scheduling.Changes
	for i := range jobs {
		j := &scheduling.Job{
			ID: job.NewID(), Seq: book.TakeNumbers(1), Shape: job.Shape{Owner: fmt.Sprint("user", i%20)},
			Spec: job.Spec{Name: fmt.Sprintf("job-%06d", i)},
		}
		changes.Jobs = append(changes.Jobs, j)
		changes.Tallies = append(changes.Tallies, scheduling.Tally{Job: j.ID, State: job.Succeeded})
	}
	changes.Tallies[0].State = job.Failed
	if err := book.Commit(&changes, time.Now()); err != nil {
		b.Fatal(err)
	}
	return changes.Jobs[100].ID
}

// From asking for a page of the list until the browser has drawn it, among 100,000 jobs.
func BenchmarkListOfJobs(b *testing.B) {
	tab, net := newBrowser(b), peers.Up(b, testnet.Plan{Name: "home"})
	home := net.Sites[0]
	var old job.ID
	restart(b, net, syscall.SIGTERM, func() { old = fill(b, home, 100_000) })
	tab.signIn(home)
	for _, page := range [][3]string{
		{"newest", "", "job-099999"},
		{"deep", "?after=" + string(old), "job-000099"},
		{"state", "?state=failed", "job-000000"},
		{"search", "?search=b-000001", "job-000001"},
	} {
		b.Run(page[0], func(b *testing.B) {
			for tab := (&browser{b, tab.ctx}); b.Loop(); {
				tab.visit("#/jobs" + page[1])
				tab.sees("tbody tr:first-child", page[2])
			}
		})
	}
}

// fillArray is like fill, for an array that has ended. One task in a thousand has failed.
// The middle one has used the most memory.
func fillArray(b *testing.B, site *testnet.Site, tasks int) job.ID {
	book, err := store.Open(sitedir.Dir(site.Dir).Store())
	if err != nil {
		b.Fatal(err)
	}
	defer book.Close()
	array := &scheduling.Job{ID: job.NewID(), Seq: book.TakeNumbers(1), Spec: script("sweep", "true", tasks).Spec}
	changes := &scheduling.Changes{Jobs: []*scheduling.Job{array}}
	for task := 1; task <= tasks; task++ {
		outcome := &job.Outcome{Cause: job.CauseJob, Started: true, Ran: time.Second}
		outcome.PeakMemory, outcome.Node = int64(min(task, tasks-task))<<10, "node"
		if task%1000 == 777 {
			outcome.ExitCode, outcome.LastLine = 1, "no input"
		}
		changes.Attempts = append(changes.Attempts, scheduling.Attempt{
			ID: job.AttemptID{Job: array.ID, Task: task, Number: 1}, Lender: scheduling.SiteID(site.ID),
			Phase: job.PhaseEnded, Final: true, TaskEnded: true, Outcome: outcome,
		})
	}
	changes.Tallies = []scheduling.Tally{
		{Job: array.ID, State: job.Failed, Bound: tasks, Succeeded: tasks - tasks/1000, Failed: tasks / 1000},
	}
	if err := book.Commit(changes, time.Now()); err != nil {
		b.Fatal(err)
	}
	return array.ID
}

// From opening the page of an array of a million tasks until the browser has drawn one part of it.
func BenchmarkTableOfTasks(b *testing.B) {
	tab, net := newBrowser(b), peers.Up(b, testnet.Plan{Name: "home"})
	var id job.ID
	restart(b, net, syscall.SIGTERM, func() { id = fillArray(b, net.Sites[0], 1_000_000) })
	tab.signIn(net.Sites[0])
	const first = ".tasks tr:first-child [name=open]"
	for _, part := range [][4]string{
		{"first", "", first, "1"},
		{"last", "?descending=true", first, "1000000"},
		{"failed", "?state=failed", first, "777"},
		{"memory", "?sort=memory&descending=true", first, "500000"},
		{"failures", "", ".failures", "1,000 times"},
		{"use", "", ".card-head", "over 1,000,000 tasks"},
	} {
		b.Run(part[0], func(b *testing.B) {
			for tab := (&browser{b, tab.ctx}); b.Loop(); {
				tab.visit(pageOf(id) + part[1])
				tab.sees(part[2], part[3])
				b.StopTimer()
				tab.sees(".use", "") // The next round would otherwise compete with this one's slowest query.
				b.StartTimer()
			}
		})
	}
}

// A download of 1 GiB from the dashboard's port, with the most memory that the peer has ever held.
func BenchmarkDownload(b *testing.B) {
	const size = 1 << 30
	tab, home := newBrowser(b), peers.Up(b, testnet.Plan{Name: "home", Cores: 1}).Sites[0]
	large := script("large", fmt.Sprintf("head -c %d /dev/urandom > out", size), 1)
	large.Outputs, large.LeaveOver = []string{"out"}, 2*size
	id := await(b, home, submit(b, home, large)).ID
	tab.signIn(home, api.RightDownloads)
	b.SetBytes(size)
	for b.Loop() {
		tab.eval(`(window.offer = null, import('./api.js')
			.then((api) => api.request('downloads/jobs/` + string(id) + `/outputs/file?number=1', { method: 'POST' }))
			.then((answer) => answer.json()).then(({ url }) => { window.offer = new URL(url, location); }))`)
		tab.until("window.offer")
		response, err := http.Get(tab.eval("offer"))
		if err != nil {
			b.Fatal(err)
		}
		got, err := io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		if got != size {
			b.Fatalf("got %d bytes: %v", got, err)
		}
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", home.PID))
	if err != nil {
		b.Fatal(err)
	}
	peak, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	b.ReportMetric(peak/1024, "peer-MiB")
}
