package web_test

import (
	"fmt"
	"syscall"
	"testing"
	"time"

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
	if err := home.Signal(syscall.SIGTERM); err != nil {
		b.Fatal(err)
	}
	<-home.Exited()
	old := fill(b, home, 100_000)
	if err := net.Serve(b.Context(), home); err != nil {
		b.Fatal(err)
	}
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
