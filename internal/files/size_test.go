package files

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestAVetHearsTheSizeBeforeAnythingIsRead(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.Mkdir(dir+"/in", 0o755), os.WriteFile(dir+"/in/a", []byte("12345"), 0o644),
		os.WriteFile(dir+"/outside", []byte("678"), 0o644),
		os.Symlink("a", dir+"/in/kept"), os.Symlink("../outside", dir+"/in/taken")); err != nil {
		t.Fatal(err)
	}
	var read bytes.Buffer
	var announced int64
	_, err := ScanVetted(t.Context(), dir+"/in", func(bytes int64) (io.Writer, error) {
		announced = bytes
		return &read, nil
	})
	if err != nil || announced != 8 || read.String() != "12345678" {
		t.Errorf("announced %d bytes and read %q: %v", announced, &read, err)
	}
	read.Reset()
	_, err = ScanVetted(t.Context(), dir+"/in", func(int64) (io.Writer, error) { return &read, ErrFull })
	if !errors.Is(err, ErrFull) || read.Len() > 0 {
		t.Errorf("a refused scan read %q: %v", &read, err)
	}
}

func TestEveryScanRefusesFilesThatAreTooLargeTogether(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a", "b"} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.WriteFile(path, nil, 0o644), os.Truncate(path, maxStreamBytes/2+1)); err != nil {
			t.Fatal(err)
		}
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	_, whole := Scan(t.Context(), dir)
	_, items := ScanItems(t.Context(), dir, []Item{{Path: "a"}, {Path: "b"}}, nil)
	_, _, outputs := ScanOutputs(t.Context(), root, []string{"*"}, nil)
	for name, err := range map[string]error{"a folder": whole, "items": items, "outputs": outputs} {
		if !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
