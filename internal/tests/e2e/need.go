package e2e

import (
	"os"
	"os/exec"
	"testing"
)

// requireTools is set where every outside program has been installed, so that no test is skipped unseen.
const requireTools = "FORAGE_REQUIRE_TOOLS"

// Need returns the path of an outside program. Without it the test is skipped, or fails under FORAGE_REQUIRE_TOOLS=1.
func Need(tb testing.TB, program string) string {
	tb.Helper()
	path, found := find(program)
	if !found {
		Lacking(tb, program+" is not installed")
	}
	return path
}

// Lacking ends a test that this machine cannot run, as Need does.
func Lacking(tb testing.TB, reason string) {
	tb.Helper()
	if os.Getenv(requireTools) == "1" {
		tb.Fatal(reason)
	}
	tb.Skip(reason)
}

func find(program string) (path string, found bool) {
	for _, name := range []string{program, "/usr/sbin/" + program} {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

// installed is the condition [installed:PROGRAM] of scripts.
func installed(program string) (bool, error) {
	if _, found := find(program); found || os.Getenv(requireTools) != "1" {
		return found, nil
	}
	return false, &exec.Error{Name: program, Err: exec.ErrNotFound}
}
