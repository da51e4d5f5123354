package machine

import (
	"fmt"
	"testing"
	"testing/fstest"
)

func TestDetect(t *testing.T) {
	m := Detect()
	free, err := FreeDisk(t.TempDir())
	if err != nil || free <= 0 || m.Cores < 1 || m.Memory <= 0 || m.Attributes["kernel"].Text == "" {
		t.Errorf("%+v, %d, %v", m, free, err)
	}
}

func TestDescribeAContainer(t *testing.T) {
	root := fstest.MapFS{}
	for name, text := range map[string]string{
		"proc/cpuinfo":                 "vendor_id\t: Acme\nmodel\t: 1\nmodel name\t: Acme 9\nflags\t\t: sse avx2\n",
		"proc/meminfo":                 "MemTotal:       1000 kB\n",
		"proc/self/cgroup":             "0::/a/b\n",
		"sys/fs/cgroup/a/memory.max":   "4096\n",
		"sys/fs/cgroup/a/b/memory.max": "max\n",
		"sys/fs/cgroup/a/b/cpu.max":    "250000 100000\n",
	} {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	m := describe(root, 64)
	got := fmt.Sprintln(m.Cores, m.Memory,
		m.Attributes["cpu_vendor"].Text, m.Attributes["cpu_model"].Text, m.Attributes["cpu_flags"].List)
	if got != "2 4096 Acme Acme 9 [avx2 sse]\n" {
		t.Error(got)
	}
}
