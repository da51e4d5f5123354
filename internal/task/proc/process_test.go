package proc

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

// Package worker tests families and footprints, since each takes a whole process.

func TestFindAndSignalAChild(t *testing.T) {
	// The name imitates the fields that follow it.
	program := filepath.Join(t.TempDir(), "a) Z 1 (b")
	if err := os.Symlink("/bin/sh", program); err != nil {
		t.Fatal(err)
	}
	cmd := &exec.Cmd{Path: program, Args: []string{"sh", "-c", "echo; read line"}}
	_, _ = cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	_, _ = bufio.NewReader(stdout).ReadByte()
	child, err := Read(cmd.Process.Pid)
	if err != nil || child.Parent != os.Getpid() || child.Ended || child.Memory().Private <= 0 {
		t.Errorf("%+v, %v", child, err)
	}
	lists := [][]Process{scannedChildren()(os.Getpid())}
	if kernelListsChildren() {
		lists = append(lists, listedChildren(os.Getpid()))
	}
	for _, children := range lists {
		if !slices.ContainsFunc(children, func(p Process) bool { return p.PID == child.PID }) {
			t.Errorf("the child is not among %+v", children)
		}
	}

	namesake := child
	namesake.Start--
	namesake.Signal(syscall.SIGKILL)
	child.Signal(syscall.SIGTERM)
	_ = cmd.Wait()
	if signal := cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(); signal != syscall.SIGTERM {
		t.Errorf("it was ended by %v", signal)
	}
}

func TestPagesOfFilesAreNotCountedOnAnyKernel(t *testing.T) {
	const status = "Name:\tx\nRssAnon:\t  100 kB\nRssFile:\t 9000 kB\nRssShmem:\t   20 kB\n"
	for rollup, want := range map[string]Memory{
		"0-1 [rollup]\nPss: 9060 kB\nPss_Anon: 50 kB\nPss_File: 9000 kB\nPss_Shmem: 10 kB\n": {50 << 10, 10 << 10},
		"0-1 [rollup]\nPss: 9060 kB\n": {100 << 10, 20 << 10},
		"0-1 [rollup]\nPss: 60 kB\n":   {60 << 10, 20 << 10},
		"":                             {100 << 10, 20 << 10},
	} {
		if got := memoryOf([]byte(rollup), []byte(status)); got != want {
			t.Errorf("%q gives %+v, want %+v", rollup, got, want)
		}
	}
}
