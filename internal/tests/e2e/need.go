package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const (
	// requireAllVariable is 1 on a machine that should be able to run every test.
	requireAllVariable = "FORAGE_REQUIRE_ALL"
	// slowVariable is 1 to run the slowest suites too.
	slowVariable = "FORAGE_TEST_SLOW"
)

// ender is the part of a test that ends it early. Go tests and scripts both have it.
type ender interface {
	Skip(args ...any)
	Fatal(args ...any)
}

// skippingForbidden decides whether a test that cannot run fails. Under -short it never does, because that tier
// may count on nothing but Go.
func skippingForbidden() bool { return os.Getenv(requireAllVariable) == "1" && !testing.Short() }

func skipOrFail(test ender, reason string) {
	if tb, isGoTest := test.(testing.TB); isGoTest {
		tb.Helper()
	}
	if skippingForbidden() {
		test.Fatal(reason + ", and " + requireAllVariable + "=1 forbids skipping the test")
	} else {
		test.Skip(reason)
	}
}

// Lacking ends a test that this machine cannot run. The test is skipped, or fails under FORAGE_REQUIRE_ALL=1.
func Lacking(tb testing.TB, reason string) {
	tb.Helper()
	skipOrFail(tb, reason)
}

// NotShort skips a test under -short. The reason completes the sentence "This test ...".
func NotShort(tb testing.TB, reason string) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("-short leaves out this test, which " + reason)
	}
}

// SlowWanted reports whether the slowest tier runs.
func SlowWanted() bool { return os.Getenv(slowVariable) == "1" && !testing.Short() }

// Slow puts a test into the slowest tier, which runs only under FORAGE_TEST_SLOW=1.
func Slow(tb testing.TB) {
	tb.Helper()
	if !SlowWanted() {
		Lacking(tb, "this test is slow; set "+slowVariable+"=1, and leave out -short, to run it")
	}
}

// Need returns the path of an outside program. If the program is missing, the test ends as in Lacking.
func Need(tb testing.TB, program string) string {
	tb.Helper()
	NotShort(tb, "needs "+program)
	path, found := find(program)
	if !found {
		Lacking(tb, program+" is not installed")
	}
	return path
}

// NeedRoot ends a test as in Lacking, unless root runs it. The purpose says what root is needed for.
func NeedRoot(tb testing.TB, purpose string) {
	tb.Helper()
	if os.Geteuid() != 0 {
		Lacking(tb, purpose+" needs root")
	}
}

// installed is the condition [installed:PROGRAM] of scripts.
func installed(program string) (bool, error) {
	_, found := find(program)
	if !found && skippingForbidden() {
		return false, &exec.Error{Name: program, Err: exec.ErrNotFound}
	}
	return found, nil
}

// find looks for a program on PATH, and in /usr/sbin, which an ordinary user's PATH often leaves out.
func find(program string) (path string, found bool) {
	for _, name := range []string{program, "/usr/sbin/" + program} {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

// Worlds is where .ci/install-worlds puts conda, workflow engines and Debian 13.
const Worlds = "/srv/forage-worlds"

// NeedWorld ends a test as in Lacking, unless one of the Worlds is installed.
func NeedWorld(tb testing.TB, name string) {
	tb.Helper()
	if _, err := os.Stat(filepath.Join(Worlds, name, "ready")); err != nil {
		Lacking(tb, name+" is not installed; .ci/install-worlds does that")
	}
}

// OnRequest skips a test unless a variable is 1. It is for a test that needs more than CI installs.
func OnRequest(tb testing.TB, variable string) {
	tb.Helper()
	if os.Getenv(variable) != "1" || testing.Short() {
		tb.Skip("this test runs only with " + variable + "=1")
	}
}
