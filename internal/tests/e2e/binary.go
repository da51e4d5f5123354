package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"testing"
)

// scratch is the folder that Main makes and removes.
var scratch string

// Main runs a package's tests with a scratch folder that every account can enter.
func Main(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "forage-e2e-"); err == nil {
		err = os.Chmod(scratch, 0o755)
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	// By default a binary with the race detector sleeps for a second as it exits.
	_ = os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	// These tests mostly wait, so several share a core unless -parallel says otherwise.
	_ = flag.Set("test.parallel", strconv.Itoa(3*runtime.GOMAXPROCS(0)))
	m.Run()
}

// Dir makes a folder that every account can enter. Main removes it.
func Dir(tb testing.TB) string {
	dir, err := os.MkdirTemp(scratch, "")
	if err == nil {
		err = os.Chmod(dir, 0o755)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return dir
}

// RaceDetector reports whether this test was built with the race detector.
func RaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Build links the forage binary of the module in sourceDir, and copies it to path. An empty sourceDir means this
// module. The flags are further flags for the go command.
//
// Linking takes seconds, and many packages' tests need the same binary. Go's build cache keeps what `go run`
// links, but not what `go build` links. So this is `go run`, told to copy the program instead of starting it.
func Build(sourceDir, path string, flags ...string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	command := exec.Command("go", slices.Concat([]string{"run", "-exec=cp"}, flags, []string{"forage/cmd/forage", path})...)
	command.Dir = sourceDir
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("building forage: %w\n%s", err, output)
	}
	return os.Chmod(path, 0o755)
}

// binaryVariable names a forage binary to test in place of one that is built, for a machine that has no Go.
const binaryVariable = "FORAGE_TEST_BINARY"

var buildOnce = sync.OnceValues(func() (string, error) {
	if path := os.Getenv(binaryVariable); path != "" {
		return path, nil
	}
	path := filepath.Join(scratch, "bin", "forage")
	return path, Build("", path, "-race="+strconv.FormatBool(RaceDetector()))
})

// Binary returns the path of the forage binary, which has the race detector if the test has it.
// Under -short it skips the test.
func Binary(tb testing.TB) string {
	tb.Helper()
	NotShort(tb, "needs the forage binary")
	path, err := buildOnce()
	if err != nil {
		tb.Fatal(err)
	}
	return path
}
