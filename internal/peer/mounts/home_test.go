package mounts

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"testing"

	"forage/internal/mount"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/peer/peertest"
	"forage/job"
	"forage/scheduling"
)

// newHome returns a home whose peer runs under an account. The process for any other account dies at once.
func newHome(t *testing.T, account string) (*peertest.Site, *Home) {
	site := peertest.New(t)
	owners := NewOwners(t.Context(), account, nil, func(ctx context.Context, _ string) (*exec.Cmd, error) {
		return exec.CommandContext(ctx, "false"), nil
	})
	return site,
		NewHome(site.ID, site.Store, site.Settings, func(id scheduling.SiteID) string { return string(id) }, owners, site.Audit)
}

func withMounts(mounts ...job.Mount) (spec job.Spec) {
	spec.Mounts = mounts
	return spec
}

func TestALenderGetsOnlyTheMountsOfItsLiveAttempt(t *testing.T) {
	site, home := newHome(t, peertest.Ada)
	folder, _ := mount.Resolve(t.TempDir())
	spec := withMounts(job.Mount{Path: folder}, job.Mount{Path: folder, Sites: []string{"south"}},
		job.Mount{Path: folder, Copy: "cid"})
	spec.Offer = &job.SystemOffer{Mounts: []job.Mount{{Path: "/usr", Kind: job.SystemMount}}}
	attempt := site.Running("north", spec)
	expect := func(what string, lender scheduling.SiteID, request mount.Request, want mount.FaultKind) {
		t.Helper()
		request.Op, request.Path = mount.Stat, "."
		if _, err := home.For(lender).Ask(t.Context(), request); mount.KindOf(err) != want {
			t.Errorf("%s gives %v", what, err)
		}
	}
	own, guessed := mount.Request{Attempt: attempt.ID}, attempt.ID
	guessed.Token++
	expect("its own mount", "north", own, 0)
	expect("another lender's", "south", own, mount.Ended)
	expect("a guessed attempt", "north", mount.Request{Attempt: guessed}, mount.Ended)
	for what, index := range map[string]int{"for other sites": 1, "copied": 2, "withdrawn": 3, "unknown": 4, "negative": -1} {
		expect("a mount that is "+what, "north",
			mount.Request{Attempt: attempt.ID, Mount: index, Root: &job.Mount{Path: folder}}, mount.Missing)
	}
	meshtest.Must(t, os.Remove(folder))
	expect("a root of its own choice", "north", mount.Request{Attempt: attempt.ID, Root: &job.Mount{Path: "/usr"}}, mount.Missing)
	attempt.Phase, attempt.Outcome = job.PhaseEnded, &job.Outcome{Cause: job.CauseJob}
	site.Commit(&scheduling.Changes{Attempts: []scheduling.Attempt{attempt}})
	expect("an attempt that has ended", "north", own, mount.Ended)
}

func TestAFileServerThatKeepsDyingIsTheSitesFailure(t *testing.T) {
	site, home := newHome(t, "another")
	attempt := site.Running("north", withMounts(job.Mount{Path: "/data"}))
	_, err := home.For("north").Ask(t.Context(), mount.Request{Op: mount.Stat, Attempt: attempt.ID})
	if mount.KindOf(err) != mount.Broken {
		t.Error(err)
	}
}

func TestLaterTasksAreToldWhatTheFirstHasRead(t *testing.T) {
	habits, j := newHabits(), &servedJob{owner: "ada", mounts: []job.Mount{{Path: "/other"}, {Path: "/data"}}}
	first, second := job.AttemptID{Job: "job"}, job.AttemptID{Job: "job", Task: 1}
	for i, asker := range []job.AttemptID{first, second} {
		spans := []mount.Span{{Path: "file", Offset: int64(i+2) * mount.BlockBytes, Length: 1}}
		habits.note(&mount.Request{Op: mount.Read, Attempt: asker, Root: &j.mounts[1], Spans: spans}, j)
	}
	if got := habits.recall(second, j); !slices.Equal(got, []mount.Habit{{Mount: 1, Path: "file", Block: 2}}) {
		t.Errorf("the job's habits are %+v", got)
	}
	if got := habits.recall(job.AttemptID{Job: "another"}, j); len(got) > 0 {
		t.Errorf("another job is told %+v", got)
	}
}
