package squashfs

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"forage/internal/tests/e2e"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// contents has files of each awkward size, and so many that the tables take several blocks and a folder several runs.
func contents() map[string][]byte {
	random := make([]byte, (batchBlocks+1)*blockBytes+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	files := map[string][]byte{
		"empty": {}, "block": random[:blockBytes], "random": random, "zeros": make([]byte, 3*blockBytes-1),
		strings.Repeat("n", MaxNameBytes): []byte("long name"),
	}
	for i := range 1000 {
		files[fmt.Sprint("small ", i)] = bytes.Repeat([]byte{byte(i)}, i)
	}
	return files
}

func writeExample(t *testing.T) (path string) {
	file, err := os.Create(filepath.Join(t.TempDir(), "image"))
	must(t, err)
	defer file.Close()
	writer, folder := NewWriter(file), &Node{Mode: fs.ModeDir | 0o750, Children: map[string]*Node{}}
	files := contents()
	for name := range files {
		folder.Children[name] = &Node{Mode: 0o604, Modified: time.Unix(1e9, 0)}
	}
	for _, name := range sortedNames(folder) {
		must(t, writer.Store(folder.Children[name], bytes.NewReader(files[name]), int64(len(files[name]))))
	}
	must(t, writer.Finish(&Node{Mode: fs.ModeDir | 0o755, Children: map[string]*Node{
		"files": folder, "hard": folder.Children["block"], "hollow": {Mode: fs.ModeDir | 0o755},
		"soft": {Mode: fs.ModeSymlink | 0o777, Target: "/elsewhere"},
	}}))
	return file.Name()
}

func TestTheRealToolReadsWhatWasWritten(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out")
	if said, err := exec.Command(e2e.Need(t, "unsquashfs"), "-d", out, writeExample(t)).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	for name, want := range contents() {
		if got, err := os.ReadFile(filepath.Join(out, "files", name)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s has %d bytes that are not its own %d, %v", name, len(got), len(want), err)
		}
	}
	block, err := os.Stat(out + "/files/block")
	must(t, err)
	hard, _ := os.Stat(out + "/hard")
	target, _ := os.Readlink(out + "/soft")
	_, err = os.ReadDir(out + "/hollow")
	if !os.SameFile(block, hard) || block.ModTime().Unix() != 1e9 || block.Mode() != 0o604 || target != "/elsewhere" || err != nil {
		t.Errorf("the file is %+v, its link %+v, the target %q, and the empty folder gives %v", block, hard, target, err)
	}
}

func TestTheSameCallsGiveTheSameBytes(t *testing.T) {
	first, _ := os.ReadFile(writeExample(t))
	second, _ := os.ReadFile(writeExample(t))
	if len(first) == 0 || len(first)%sectorBytes != 0 || !bytes.Equal(first, second) {
		t.Errorf("the images have %d and %d bytes", len(first), len(second))
	}
}
