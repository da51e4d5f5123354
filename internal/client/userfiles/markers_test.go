package userfiles

import (
	"bytes"
	"slices"
	"testing"

	"forage/internal/mount"
)

func TestAnEndMarkerComesOnlyWithAllOtherFiles(t *testing.T) {
	top, spec, _ := mountWithOneFile(t, "raw")
	file := func(name string, size int64) mount.Change {
		return mount.Change{Entry: mount.Entry{Name: top + "/" + name, Mode: 0o644, Size: size}}
	}
	d, stream := changesOf(t, &spec, file(".exitcode", 1), file("7_0_result.pkl", 1), file("rc", 1), file("z", 5<<20))
	receipt := d.Write(bytes.NewReader(stream.Bytes()[:3<<20]))
	if after := contents(t, top); receipt.Error == "" || !slices.Equal(after, []string{"a=raw"}) {
		t.Fatalf("half a delivery leaves %q (%+v)", after, receipt)
	}
	receipt = d.Write(stream)
	if after := contents(t, top); !slices.Equal(after, []string{".exitcode=x", "7_0_result.pkl=x", "a=raw", "rc=x", "z=xxxx"}) {
		t.Errorf("the next delivery leaves %q (%+v)", after, receipt)
	}
}
