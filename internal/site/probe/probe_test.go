package probe

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"forage/api"
)

// The scripts of cmd/forage show that a confined probe passes. This one is not confined at all.
func TestAProbeThatNothingConfinesDoesNotPass(t *testing.T) {
	dir := t.TempDir()
	key := filepath.Join(dir, "site.key")
	if err := os.WriteFile(key, []byte("secret"), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]api.CheckResult{key: api.CheckFailed, key + ".elsewhere": api.CheckWarned} {
		shell := exec.Command("/bin/sh", "-c", script, "probe", path)
		shell.Dir = dir
		output, err := shell.Output()
		// A probe that ran as root would fail for that alone, so the test hides it.
		if got := judge(strings.Replace(string(output), "uid=0\n", "uid=1\n", 1)); err != nil || got.Result != want || got.Fix == "" {
			t.Errorf("with the key at %s: want %s, got %+v, %v", path, want, got, err)
		}
	}
}
