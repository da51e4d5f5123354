package userfiles

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sys/unix"

	"forage/identity"
	"forage/internal/files"
	"forage/internal/mount"
	"forage/internal/net/mesh/meshtest"
	"forage/job"
)

// changesOf returns the delivery of some changes and its stream. Each file that they carry holds letters x.
func changesOf(t *testing.T, spec *job.Spec, changes ...mount.Change) (*Delivery, *bytes.Buffer) {
	var all []mount.Written
	for _, c := range changes {
		content := strings.Repeat("x", int(c.Size))
		open := func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil }
		all = append(all, mount.Written{Change: c, Open: open})
	}
	mount.SortChanges(all)
	tree, err := files.ScanWritten(t.Context(), "changes", func(w io.Writer) error { return mount.WriteChanges(w, all) })
	meshtest.Must(t, err)
	var stream bytes.Buffer
	_, err = tree.WriteTo(&stream)
	meshtest.Must(t, err)
	returned := Returned{Site: identity.Site{Name: "north"}, Changes: tree.CID()}
	return NewDelivery("job", spec, time.Now().Add(time.Hour), returned), &stream
}

// contents lists the files and links below a folder, with what each holds or leads to.
func contents(t *testing.T, top string) (all []string) {
	meshtest.Must(t, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if target, notLink := os.Readlink(path); notLink == nil {
			all = append(all, path[len(top)+1:]+">"+target)
		} else if text, _ := os.ReadFile(path); !entry.IsDir() {
			all = append(all, path[len(top)+1:]+"="+string(text[:min(len(text), 4)]))
		}
		return err
	}))
	return all
}

func TestALenderChangesNothingBeyondTheWritableMounts(t *testing.T) {
	top, _ := mount.Resolve(t.TempDir())
	for _, folder := range []string{"out", "ro", "south", "rw/inner"} {
		meshtest.Must(t, os.MkdirAll(filepath.Join(top, folder), 0o755))
		meshtest.Must(t, os.WriteFile(filepath.Join(top, folder, "file"), []byte("mine"), 0o644))
	}
	meshtest.Must(t, os.Symlink("../out", top+"/rw/link"))
	var spec job.Spec
	spec.Mounts = []job.Mount{
		{Path: top + "/rw", Writable: true},
		{Path: top + "/rw/inner"},
		{Path: top + "/ro"},
		{Path: top + "/south", Writable: true, Sites: []string{"south"}},
	}
	before := contents(t, top)
	for _, name := range []string{"out/file", "ro/file", "south/file", "rw/inner/file", "rw/link/file"} {
		path := filepath.Join(top, name)
		var stat unix.Stat_t
		meshtest.Must(t, unix.Stat(path, &stat))
		found := mount.Entry{Name: top + "/rw/taken", Mode: 0o644, Size: 4, Modified: stat.Mtim.Nano(), Version: mount.VersionOf(&stat)}
		for _, c := range []mount.Change{
			{Entry: mount.Entry{Name: path, Mode: 0o644, Size: 1}, Base: found.AsBase()},
			{Entry: mount.Entry{Name: path}, Removed: true, Base: found.AsBase()},
			{Entry: found, From: path},
		} {
			d, stream := changesOf(t, &spec, c)
			receipt := d.Write(stream)
			meshtest.Must(t, os.RemoveAll(top+"/rw/link.forage-job_0")) // what cannot be written is set aside
			if after := contents(t, top); !slices.Equal(after, before) || receipt.Error != "" {
				t.Fatalf("%+v leaves %q (%+v)", c, after, receipt)
			}
		}
	}
	d, stream := changesOf(t, &spec,
		mount.Change{Entry: mount.Entry{Name: top + "/rw/far", Mode: fs.ModeSymlink, Target: "../out/file"}},
		mount.Change{Entry: mount.Entry{Name: top + "/rw/near", Mode: fs.ModeSymlink, Target: "../ro/file"}},
		mount.Change{Entry: mount.Entry{Name: top + "/rw/new", Mode: 0o644, Size: 2}})
	receipt := d.Write(stream)
	want := []string{"inner/file=mine", "link>../out", "near>../ro/file", "new=xx"}
	if after := contents(t, top+"/rw"); !slices.Equal(after, want) {
		t.Errorf("the mount holds %q (%+v)", after, receipt)
	}
}

// mountWithOneFile returns a job whose writable mount holds the file "a".
func mountWithOneFile(t *testing.T, text string) (top string, spec job.Spec, stat unix.Stat_t) {
	top, _ = mount.Resolve(t.TempDir())
	spec.Mounts = []job.Mount{{Path: top, Writable: true}}
	meshtest.Must(t, os.WriteFile(top+"/a", []byte(text), 0o644))
	meshtest.Must(t, unix.Stat(top+"/a", &stat))
	return top, spec, stat
}

func TestADeliveryThatIsCutShortLeavesNoPartAndRemovesNothing(t *testing.T) {
	top, spec, stat := mountWithOneFile(t, "raw")
	d, stream := changesOf(t, &spec,
		mount.Change{Entry: mount.Entry{Name: top + "/a"}, Removed: true, Base: &mount.Base{Version: mount.VersionOf(&stat)}},
		mount.Change{Entry: mount.Entry{Name: top + "/a.gz", Mode: 0o644, Size: 5 << 20}})
	receipt := d.Write(io.MultiReader(bytes.NewReader(stream.Bytes()[:3<<20]), iotest.ErrReader(io.ErrClosedPipe)))
	if after := contents(t, top); receipt.Error == "" || !slices.Equal(after, []string{"a=raw"}) {
		t.Fatalf("half a delivery leaves %q (%+v)", after, receipt)
	}
	meshtest.Must(t, os.WriteFile(top+"/.forage-job_0.part", []byte("half"), 0o600)) // as a peer that is killed leaves it
	receipt = d.Write(stream)
	if after := contents(t, top); !slices.Equal(after, []string{"a.gz=xxxx"}) {
		t.Errorf("the next delivery leaves %q (%+v)", after, receipt)
	}
}

func TestADeliveryThatFailsKeepsAFileThatWasMovedAndReplaced(t *testing.T) {
	top, spec, stat := mountWithOneFile(t, "old")
	found := mount.Entry{Name: top + "/c", Mode: 0o644, Size: 3, Modified: stat.Mtim.Nano(), Version: mount.VersionOf(&stat)}
	d, stream := changesOf(t, &spec, mount.Change{Entry: mount.Entry{Name: top + "/a", Mode: 0o644, Size: 1}, Base: found.AsBase()},
		mount.Change{Entry: mount.Entry{Name: top + "/b", Mode: 0o644, Size: 5 << 20}}, mount.Change{Entry: found, From: top + "/a"})
	if receipt := d.Write(bytes.NewReader(stream.Bytes()[:3<<20])); !strings.HasPrefix(receipt.Error, top+"/b: ") {
		t.Fatalf("half a delivery gives %+v", receipt)
	}
	d.Writer = ".fetch"
	receipt := d.Write(stream)
	if after := contents(t, top); !slices.Equal(after, []string{"a=x", "b=xxxx", "c=old"}) || len(receipt.Warnings) > 0 {
		t.Errorf("the next delivery leaves %q (%+v)", after, receipt)
	}
}
