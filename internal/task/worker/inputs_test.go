package worker

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"forage/internal/files"
	"forage/internal/tests/e2e"
	"forage/job"
)

func TestAnInputCrossesOnceAndNoTaskChangesIt(t *testing.T) {
	e2e.NotShort(t, "moves large files")
	t.Parallel()
	s := unopenedSite(t)
	var asked atomic.Int64
	fetch := s.opts.Fetch
	s.opts.Fetch = func(ctx context.Context, home, owner, cid string) error {
		asked.Add(1)
		if owner == "stranger" {
			return files.ErrRefused
		}
		return fetch(ctx, home, owner, cid)
	}
	s.opts.Cache.Shared = true
	s.open()
	dir := t.TempDir()
	for _, name := range []string{"large", "small"} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte("sound\n"), 0o644))
	}
	check(t, os.Truncate(filepath.Join(dir, "large"), files.SplitBytes))
	inputs := []job.Input{s.input("in", dir)}
	const spoil = `head -qn 1 in/large in/small; for f in in/*; do chmod u+w $f; echo spoilt 1<>$f; done 2>/dev/null; true`
	for range 2 {
		own, guest := script(spoil), foreign(t, script(spoil))
		guest.Home, guest.Owner = own.Home, own.Owner
		own.Task.Inputs, guest.Task.Inputs = inputs, inputs
		expectSuccess(t, s.run(own), "sound\nsound\n")
		expectSuccess(t, s.run(guest), "sound\nsound\n")
	}
	if asked.Load() != 1 {
		t.Errorf("the peer was asked %d times", asked.Load())
	}

	// Only another account's task, which does not return the input, is spared the copy.
	for _, outputs := range [][]string{nil, {"i*/small"}} {
		a := foreign(t, script(`test -w in/large && echo own || echo linked`))
		a.Task.Inputs, a.Task.Outputs = inputs, outputs
		got := strings.TrimSpace(s.text(s.run(a).Stdout))
		if mayLink := os.Geteuid() == 0 && outputs == nil; got != "own" && !mayLink || got != "linked" && mayLink && !clones(t) {
			t.Errorf("with the outputs %v, the file is %s", outputs, got)
		}
	}

	// A task of the worker's own account can reach the cache, and the next task is none the worse.
	for _, name := range []string{"0", "stream"} {
		a := script(`head -qn 1 in/large in/small; chmod u+w ../input-*/* && for f in ../input-*/` + name +
			`; do echo spoilt 1<>$f; done`)
		a.Task.Inputs = inputs
		expectSuccess(t, s.run(a), "sound\nsound\n")
	}
	a := script(spoil)
	a.Task.Inputs = inputs
	expectSuccess(t, s.run(a), "sound\nsound\n")

	a = script(spoil)
	a.Task.Inputs, a.Owner = inputs, "stranger"
	expect(t, s.run(a), job.CauseJob, false, 126, "may not read")
}

// clones reports whether the tests' file system gives a copy for nothing.
func clones(t *testing.T) bool {
	from, to := must(os.CreateTemp(t.TempDir(), "")), must(os.CreateTemp(t.TempDir(), ""))
	defer from.Close()
	defer to.Close()
	return unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil
}
