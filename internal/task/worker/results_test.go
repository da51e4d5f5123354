package worker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"forage/internal/files"
	"forage/internal/tests/e2e"
	"forage/job"
)

func TestResultsThatCouldNeverBeStoredAreNotRead(t *testing.T) {
	e2e.Need(t, "truncate")
	t.Parallel()
	s := newSite(t)
	a := script("truncate -s 2T out")
	a.Task.Outputs = []string{"out"}
	expect(t, s.run(a), job.CauseJob, true, exitFailed, "outputs: too large: it takes 2T")

	if _, disk, _ := files.Disk(s.opts.Cache.Dir()); files.CheckSize(disk+1) == nil {
		a = script(fmt.Sprint("truncate -s ", disk+1, " out"))
		a.Task.Outputs = []string{"out"}
		expect(t, s.run(a), job.CauseSite, true, 0, "the site's whole disk has")
	}

	a = script("truncate -s 2T state; echo; exec sleep 600")
	a.Task.Checkpoint = &job.Checkpointing{Path: "state", Every: time.Hour, Signal: "TERM", Grace: time.Minute}
	s.begin(a)
	s.pool.Evict(s.worker, a.Attempt)
	if o := s.finish(a); o.Checkpoint.CID != "" || !strings.Contains(fmt.Sprint(o.Warnings), "not saved: too large") {
		t.Errorf("%+v", o)
	}
}
