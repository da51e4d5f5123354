package proc

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyTheFoldersOfDeadWorkersAreErased(t *testing.T) {
	self, err := Read(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	thisBoot, _, _ := strings.Cut(Boot(), "\n")
	for name, c := range map[string]struct {
		footprint Footprint
		erased    bool
	}{
		"alive":                {Footprint{Start: self.Start, Boot: Boot()}, false},
		"its number is reused": {Footprint{Start: self.Start + 1, Boot: Boot()}, true},
		"before a reboot":      {Footprint{Start: self.Start, Boot: "earlier\npid:[1]", Machine: machine()}, machine() != ""},
		"on another machine":   {Footprint{Boot: "other\npid:[1]", Machine: "other"}, false},
		"in another container": {Footprint{Boot: thisBoot + "\npid:[1]", Machine: machine()}, false},
	} {
		f := c.footprint
		f.PID, f.Scratch = self.PID, filepath.Join(t.TempDir(), "forage-worker")
		if err := os.Mkdir(f.Scratch, 0o700); err != nil {
			t.Fatal(err)
		} else if err := f.save(f.Scratch); err != nil {
			t.Fatal(err)
		}
		EraseAbandoned(t.Context(), f.Scratch)
		if _, err := os.Stat(f.Scratch); (err != nil) != c.erased {
			t.Errorf("%s: looking for the folder gives %v", name, err)
		}
	}
}

func TestAFolderIsLeftToTheWorkerThatIsErasingIt(t *testing.T) {
	f := Footprint{PID: os.Getpid(), Start: math.MaxUint64, Boot: Boot(), Scratch: filepath.Join(t.TempDir(), "forage-worker")}
	if err := errors.Join(os.Mkdir(f.Scratch, 0o700), f.save(f.Scratch)); err != nil {
		t.Fatal(err)
	}
	other, err := os.Open(f.Scratch)
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	for _, lock := range []int{unix.LOCK_EX, unix.LOCK_UN} {
		if err := unix.Flock(int(other.Fd()), lock); err != nil {
			t.Fatal(err)
		}
		EraseAbandoned(t.Context(), f.Scratch)
		if _, err := os.Stat(f.Scratch); (err == nil) != (lock == unix.LOCK_EX) {
			t.Errorf("with the lock %d, looking for the folder gives %v", lock, err)
		}
	}
}
