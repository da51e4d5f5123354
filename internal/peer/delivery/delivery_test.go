package delivery

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"forage/internal/files"
	"forage/internal/peer/runas"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

// peerUser is the account of the peer in these tests, so its deliveries need no other process.
const peerUser = "ann"

type result struct {
	id       job.ID
	written  bool
	warnings string
}

type fixture struct {
	*Queues
	t       *testing.T
	results chan result
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFixture(t *testing.T) *fixture {
	records, err := store.Create(filepath.Join(t.TempDir(), "store.db"))
	must(t, err)
	t.Cleanup(func() { _ = records.Close() })
	cache, err := files.OpenCache(t.TempDir())
	must(t, err)
	f := &fixture{t: t, results: make(chan result)}
	f.Queues = New(t.Context(), Options{
		Accounts: runas.Accounts{Peer: peerUser}, Store: records, Cache: cache,
		SiteName: func(site scheduling.SiteID) string { return string(site) },
		Done: func(attempt job.AttemptID, written bool, warnings []string) {
			f.results <- result{attempt.Job, written, strings.Join(warnings, "\n")}
		},
	})
	return f
}

// deliver queues the outputs of a job. They are one file, which has the job's ID as its name and its content.
func (f *fixture) deliver(id job.ID, owner, folder string) {
	outputs := f.t.TempDir()
	must(f.t, os.WriteFile(filepath.Join(outputs, string(id)), []byte(id), 0o600))
	tree, err := files.Scan(f.t.Context(), outputs)
	must(f.t, err)
	var stream bytes.Buffer
	_, err = tree.WriteTo(&stream)
	must(f.t, err)
	must(f.t, f.Cache.Put(tree.CID(), &stream))
	j := &scheduling.Job{ID: id, Seq: f.Store.TakeNumbers(1), Shape: job.Shape{Owner: owner}}
	j.Spec = job.Spec{Folder: folder, Outputs: []string{string(id)}}
	must(f.t, f.Store.Commit(&scheduling.Changes{Jobs: []*scheduling.Job{j}}, time.Now()))
	f.Add(scheduling.Delivery{Job: j, Attempt: job.AttemptID{Job: id}, Outputs: tree.CID()})
}

func TestAnOwnersDeliveriesAreWrittenInOrder(t *testing.T) {
	f, folder := newFixture(t), t.TempDir()
	ids := []job.ID{"first", "second", "third"}
	for _, id := range ids {
		f.deliver(id, peerUser, folder)
	}
	for _, id := range ids {
		got := <-f.results
		content, err := os.ReadFile(filepath.Join(folder, string(id)))
		if got != (result{id: id, written: true}) || string(content) != string(id) {
			t.Errorf("%s: %+v, and the file has %q, %v", id, got, content, err)
		}
	}
}

func TestAFailedDeliverySaysHowToGetTheResultsAndTheNextGoesOn(t *testing.T) {
	f := newFixture(t)
	f.deliver("lost", peerUser, filepath.Join(t.TempDir(), "removed"))
	f.deliver("next", peerUser, t.TempDir())
	if got := <-f.results; got.written || !strings.Contains(got.warnings, "`forage fetch lost`") {
		t.Errorf("into a folder that is gone: %+v", got)
	}
	if got := <-f.results; !got.written {
		t.Errorf("the next delivery: %+v", got)
	}
}

func TestThePeerWritesNothingItselfForAnotherOwner(t *testing.T) {
	const stranger = "forage-test-no-such-user"
	f, folder := newFixture(t), t.TempDir()
	f.deliver("theirs", stranger, folder)
	got := <-f.results
	entries, err := os.ReadDir(folder)
	if got.written || !strings.Contains(got.warnings, stranger) || len(entries) > 0 || err != nil {
		t.Errorf("%+v, and the folder has %v, %v", got, entries, err)
	}
}
