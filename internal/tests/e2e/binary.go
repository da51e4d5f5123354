// Package e2e helps tests drive the real forage binary.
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

var root string

// Main runs a package's tests with a scratch folder that every account can enter.
func Main(m *testing.M) {
	var err error
	if root, err = os.MkdirTemp("", "forage-e2e-"); err == nil {
		err = os.Chmod(root, 0o755)
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(root)
	// By default a binary with the race detector sleeps for a second as it exits.
	_ = os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	// These tests mostly wait, so several share a core unless -parallel says otherwise.
	_ = flag.Set("test.parallel", strconv.Itoa(3*runtime.GOMAXPROCS(0)))
	m.Run()
}

// Dir makes a folder that every account can enter. Main removes it.
func Dir(tb testing.TB) string {
	dir, err := os.MkdirTemp(root, "")
	if err == nil {
		err = os.Chmod(dir, 0o755)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return dir
}

var build = sync.OnceValues(func() (string, error) {
	path := filepath.Join(root, "bin", "forage")
	args := []string{"build", "-ldflags=-s -w", "-o", path}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if output, err := exec.Command("go", append(args, "forage/cmd/forage")...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, nil
})

// Binary builds forage once, with the race detector if the test has it.
func Binary(tb testing.TB) string {
	path, err := build()
	if err != nil {
		tb.Fatal(err)
	}
	return path
}
