package userfiles

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"forage/internal/files"
	"forage/job"
)

func folderWith(t *testing.T, ignore string, names ...string) string {
	folder := t.TempDir()
	for _, name := range append(names, ignoreFile) {
		path, text := filepath.Join(folder, name), name
		if name == ignoreFile {
			text = ignore
		}
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func TestAFolderTravelsWithoutWhatIsIgnored(t *testing.T) {
	const ignore = "\ufeff# old runs\r\n*.tmp\r\n!keep.tmp\r\n/top\r\nscratch/\r\ndata/**/raw\r\n"
	kept := []string{"a", "sub/top", "sub/keep.tmp", "data/x/cooked"}
	omitted := []string{"b.tmp", "sub/c.tmp", "top", "sub/scratch/d", "data/x/raw", ".git/config", ".ssh/id", "job.sh"}
	whole := folderWith(t, ignore, append(kept, omitted...)...)
	if err := os.Symlink("/absent", filepath.Join(whole, "broken")); err != nil {
		t.Fatal(err)
	}
	got, err := new(Inputs).ScanFolder(t.Context(), whole, FolderRules{Apart: []string{"job.sh"}, World: &job.World{}, Limit: 1000})
	if err != nil {
		t.Fatal(err)
	}
	if want, err := files.Scan(t.Context(), folderWith(t, ignore, kept...)); err != nil || got.Parts[0].CID() != want.CID() {
		t.Errorf("it is not the folder of %q: %v", kept, err)
	}
	if w := got.Warnings; len(w) != 2 || !strings.HasPrefix(w[0], ".ssh may hold") ||
		!strings.HasPrefix(w[1], "broken cannot be read") {
		t.Errorf("the warnings are %q", w)
	}
}

func TestTheLimitCountsWhatLinksLeadTo(t *testing.T) {
	folder := folderWith(t, "", "a")
	if err := os.Symlink(folderWith(t, strings.Repeat("#", 2048)), filepath.Join(folder, "big")); err != nil {
		t.Fatal(err)
	}
	_, err := new(Inputs).ScanFolder(t.Context(), folder, FolderRules{World: &job.World{}, Limit: 1000})
	if err == nil || !strings.Contains(err.Error(), "the largest are big (2K)") {
		t.Errorf("got %v", err)
	}
}
