package wholefile

import (
	"os"
	"path/filepath"
	"testing"
)

func TestWriteReplacesContentAndModeAndLeavesNothingElse(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "key")
	if err := os.WriteFile(path, []byte("a longer, older text"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := Write(path, []byte("new"), 0o600); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(path)
	entries, _ := os.ReadDir(dir)
	if info, err := os.Stat(path); err != nil || string(text) != "new" || info.Mode() != 0o600 || len(entries) != 1 {
		t.Errorf("the file has %q, and the folder %v: %v, %v", text, entries, info, err)
	}
}
