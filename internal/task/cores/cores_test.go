package cores

import (
	"crypto/rand"
	"fmt"
	"testing"
)

func TestWorkersThatShareAMachineTakeDifferentProcessors(t *testing.T) {
	prefix := "@" + rand.Text()
	worker := func() *Table { return &Table{prefix: prefix, allowed: []int{2, 3, 6, 7}, held: map[seat]int{}} }
	one, other := worker(), worker()
	claim := func(table *Table, count int, want string) func() {
		t.Helper()
		processors, release := table.Claim(count)
		if fmt.Sprint(processors) != want {
			t.Errorf("got %v, want %s", processors, want)
		}
		return release
	}
	release := claim(one, 1, "[2]")
	defer claim(other, 2, "[3 6]")()
	release()
	defer claim(other, 1, "[2]")()
	defer claim(one, 3, "[2 3 7]")() // the one that is free, and two that are shared
	defer claim(other, 1, "[6]")()
	defer claim(one, 9, "[2 3 6 7]")()
}

func TestTheFilesShowASmallMachine(t *testing.T) {
	const cpuinfo = "processor\t: 0\nmodel\t: a\n\nprocessor\t: 10\nmodel\t: b\n\nHardware\t: board\n"
	const meminfo = "MemTotal:       24000000 kB\nCached:   12 kB\nHugePages_Total:       0\nHugepagesize:  2048 kB\n"
	for got, want := range map[string]string{
		Online([]int{1, 10}):        "1,10\n",
		CPUInfo(cpuinfo, []int{10}): "processor\t: 10\nmodel\t: b\n\nHardware\t: board\n",
		MemInfo(meminfo, 1<<30): "MemTotal:        1048576 kB\nCached:                0 kB\n" +
			"HugePages_Total:       0\nHugepagesize:  2048 kB\n",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
