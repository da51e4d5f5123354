package userfiles

import (
	"bytes"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"forage/internal/files"
	"forage/job"
)

// deliverLog has a task write one file, and returns how many warnings that gives.
func deliverLog(t *testing.T, id job.ID, spec *job.Spec, submitted time.Time, task int, text string) int {
	t.Helper()
	made := t.TempDir()
	if err := os.WriteFile(filepath.Join(made, "log"), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	tree, err := files.Scan(t.Context(), made)
	if err != nil {
		t.Fatal(err)
	}
	var stream bytes.Buffer
	if _, err := tree.WriteTo(&stream); err != nil {
		t.Fatal(err)
	}
	receipt := NewDelivery(id, spec, submitted, Returned{Task: task, Outputs: tree.CID()}).Write(&stream)
	if receipt.Error != "" {
		t.Fatal(receipt.Error)
	}
	return len(receipt.Warnings)
}

func TestADeliveryReplacesOnlyWhatItsTaskOrAnAwaitedJobWrote(t *testing.T) {
	spec := &job.Spec{Folder: t.TempDir(), Outputs: []string{"l*"}}
	later := &job.Spec{Folder: spec.Folder, Outputs: spec.Outputs, After: []job.ID{"first"}}
	for i, step := range []struct {
		id         job.ID
		spec       *job.Spec
		task       int
		text, want string
		warnings   int
	}{
		{"first", spec, 0, "failed", "failed", 0},
		{"first", spec, 0, "retried", "retried", 0},
		{"first", spec, 1, "retried", "retried", 0},
		{"first", spec, 1, "sibling", "retried", 1},
		{"first", spec, 1, "sibling", "retried", 1}, // again, as after a crash
		{"other", spec, 0, "stranger", "retried", 1},
		{"later", later, 0, "next step", "next step", 0},
	} {
		warnings := deliverLog(t, step.id, step.spec, time.Now().Add(-time.Hour), step.task, step.text)
		if got, _ := os.ReadFile(filepath.Join(spec.Folder, "log")); string(got) != step.want || warnings != step.warnings {
			t.Fatalf("step %d left %q, with %d warnings", i, got, warnings)
		}
	}
	if all, _ := filepath.Glob(filepath.Join(spec.Folder, "*")); len(all) != 3 {
		t.Fatalf("the folder has %v", all)
	}
}

func TestALenderWritesOnlyWhatTheJobAskedFor(t *testing.T) {
	declared, changed := &Delivery{Declared: []string{"out/*.txt", "plots", ".envrc"}}, &Delivery{Changed: true}
	untrusted := &Delivery{Declared: []string{"out", ".envrc"}, Untrusted: true}
	for _, c := range []struct {
		*Delivery
		name            string
		folder, welcome bool
	}{
		{declared, "out", true, true},
		{declared, "out/a.txt", false, true},
		{declared, "plots/a/b.svg", false, true},
		{declared, ".envrc", false, true},
		{declared, "out/run.sh", false, false},
		{declared, "job.sh", false, false},
		{declared, "plots/.git", true, false},
		{untrusted, ".envrc", false, false},
		{untrusted, "out", false, true},
		{changed, "job.sh", false, true},
		{changed, ".git", true, false},
		{changed, "sub/.ssh", true, false},
	} {
		if reason := c.whyRefused(c.name, c.folder); (reason == "") != c.welcome {
			t.Errorf("%s: %q", c.name, reason)
		}
	}
}

func TestAFileWrittenDuringTheUploadIsKept(t *testing.T) {
	spec := &job.Spec{CopiedAt: 1000}
	if d := NewDelivery("job", spec, time.UnixMilli(5000), Returned{}); d.Submitted.UnixMilli() != 1000 {
		t.Fatalf("files count as unchanged until %v", d.Submitted)
	}
}

func TestADeliveryLeavesAPipeAlone(t *testing.T) {
	spec := &job.Spec{Folder: t.TempDir(), Outputs: []string{"log"}}
	pipe := filepath.Join(spec.Folder, "log")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	warnings := deliverLog(t, "job", spec, time.Now().Add(time.Hour), 0, "text") // so a file there would be replaced
	if info, err := os.Lstat(pipe); err != nil || info.Mode().IsRegular() || warnings != 1 {
		t.Fatalf("the pipe is now %v, with %d warnings", info, warnings)
	}
}
