package setup

import (
	"os"
	"path/filepath"
	"testing"
)

// A backup either gives the site back or leaves nothing, and never writes outside the directory.
func FuzzRestore(f *testing.F) {
	dir := f.TempDir()
	site, path := filepath.Join(dir, "site"), filepath.Join(dir, "backup")
	if _, err := Init(Options{Dir: site, Name: "alpha", Listen: "127.0.0.1:0"}); err != nil {
		f.Fatal(err)
	}
	if _, err := Backup(f.Context(), site, path); err != nil {
		f.Fatal(err)
	}
	whole, err := os.ReadFile(path)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(whole)
	f.Add(whole[:len(whole)-1536])
	f.Add(whole[:2048])
	f.Fuzz(func(t *testing.T, backup []byte) {
		dir := t.TempDir()
		path := filepath.Join(dir, "backup")
		if err := os.WriteFile(path, backup, 0o600); err != nil {
			t.Fatal(err)
		}
		restored, err := Restore(t.Context(), filepath.Join(dir, "site"), path)
		want := 1
		if err == nil {
			want = 2
		}
		remaining, _ := os.ReadDir(dir)
		isWhole := string(backup) == string(whole)
		if len(remaining) != want || (err == nil && restored.Name != "alpha") || (err != nil && isWhole) {
			t.Fatalf("%+v, %v, leaving %v", restored, err, remaining)
		}
	})
}
