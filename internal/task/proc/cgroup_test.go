package proc

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFindCgroups(t *testing.T) {
	mounts := t.TempDir()
	for path, text := range map[string]string{
		"memory/m/tasks": "", "pids/tasks": "",
		"unit/cgroup.procs": "", "unit/cgroup.controllers": "cpu memory pids\n",
		"unit/peer/memory.max": "max\n", "unit/peer/cpu.max": "max 100000\n",
		"unit/peer/cpuset.cpus": "\n", "unit/capped/cpu.max": "50000 100000\n",
		"bare/cgroup.procs": "", "bare/cgroup.controllers": "cpu\n",
	} {
		path = filepath.Join(mounts, path)
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for membership, want := range map[string]Cgroups{
		"8:pids:/\n4:memory:/m\n0::/\n": {mounts + "/memory/m/w", mounts + "/pids/w"},
		"0::/unit/peer\n":               {mounts + "/unit/w", mounts + "/unit/w"},
		"0::/unit/capped\n":             {},
		"0::/unit/forage.service\n":     {},
		"0::/bare/peer\n":               {},
		"4:memory:/m\n":                 {},
		"":                              {},
	} {
		if got := findCgroups(membership, mounts, "w"); got != want {
			t.Errorf("%q: got %v, want %v", membership, got, want)
		}
	}
}
