package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestTheExampleReportsEachPolicy(t *testing.T) {
	path := filepath.Join(t.TempDir(), "stdout")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	stdout := os.Stdout
	os.Stdout = file
	main()
	os.Stdout = stdout
	printed, _ := os.ReadFile(path)
	want := regexp.MustCompile(`^forage +waits .*\nby-size +waits .*\nsquared +waits +\d+\.\d s, with 0\.\d+ messages a job\n$`)
	if !want.Match(printed) {
		t.Fatalf("%s", printed)
	}
}
