package gpu

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOnlyTheDriversOwnFilesGoIntoAnotherSystem(t *testing.T) {
	root := t.TempDir()
	var want []string
	for name, wanted := range map[string]bool{
		"lib/x86_64-linux-gnu/libcuda.so.1": true, "lib/x86_64-linux-gnu/libnvidia-ml.so.1": true, "bin/nvidia-smi": true,
		"lib/i386-linux-gnu/libcuda.so.1": false, "lib/libcuda.so.1": false, "lib/x86_64-linux-gnu/libcudart.so.12": false,
		"local/nvidia/lib64/libnvcuvid.so.1": true,
	} {
		path := filepath.Join(root, "usr", name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, 0o644)); err != nil {
			t.Fatal(err)
		}
		if wanted {
			want = append(want, path)
		}
	}
	slices.Sort(want)
	if got := slices.Sorted(slices.Values(driverFiles(root))); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
