package files

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"forage/job"
)

// noise returns a file of so many bytes, and its stream.
func noise(t testing.TB, seed byte, size int) (job.File, []byte) {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	tree := must(ScanBytes(t.Context(), bytes.NewReader(data), int64(size)))
	return job.File{CID: tree.CID(), Size: tree.Size()}, pack(t, tree)
}

func TestEviction(t *testing.T) {
	const size = 100_000
	cache, cids := must(OpenCache(t.TempDir())), map[string]string{}
	cache.Limit = 5*size + size/2
	cache.Keep = func([]string) map[string]bool { return map[string]bool{cids["kept"]: true} }
	store := func(name string, bytesOf int, result bool) error {
		file, stream := noise(t, byte(len(cids)), bytesOf)
		cids[name] = file.CID
		return cache.Store(Arrival{File: file, Result: result}, bytes.NewReader(stream))
	}
	holds := func(want ...string) {
		t.Helper()
		for name, cid := range cids {
			_, err := os.Stat(cache.path(cid))
			if wanted := slices.Contains(want, name); wanted != (err == nil) || wanted != (cache.Size(cid) > 0) {
				t.Errorf("%s: %v, with a size of %d; want only %v", name, err, cache.Size(cid), want)
			}
		}
	}
	check(t, errors.Join(store("kept", size, false), store("open", size, false), store("fresh", size, false)))
	open := must(cache.Open(cids["open"]))
	check(t, errors.Join(store("used", size, false), store("old", size, false)))
	cache.Unprotect(cids["kept"], cids["open"], cids["used"], cids["old"])
	cache.Has(cids["used"])
	if room := cache.Room(); room < 2*size || room > 3*size {
		t.Errorf("room for %d bytes, with two files to evict", room)
	}

	if err := store("huge", 3*size, false); !errors.Is(err, ErrFull) {
		t.Errorf("what cannot fit: %v", err)
	}
	holds("kept", "open", "fresh", "used", "old")
	check(t, store("new", size, false))
	holds("kept", "open", "fresh", "used", "new")

	check(t, store("result", 3*size, true))
	cache.Trim()
	holds("kept", "open", "fresh", "new", "result")
	check(t, open.Close())
	cache.Unprotect(cids["fresh"], cids["new"], cids["result"])
	cache.Sweep(func(cid string, _ time.Duration) bool { return cid != cids["new"] })
	holds("kept", "new")
	if used, _ := must(OpenCache(cache.dir)).Usage(); used != cache.total {
		t.Errorf("the cache counts %d bytes, and its folder holds %d", cache.total, used)
	}
}

func TestReceiveGoesOnFromTheLastSoundBlock(t *testing.T) {
	file, stream := noise(t, 0, 10*chunkBytes)
	dir, away := t.TempDir(), errors.New("no more replicas")
	var offsets []int64
	var causes []error
	source := func(readers ...func(offset int64) io.Reader) Source {
		return func(offset int64, cause error) (io.Reader, error) {
			if len(readers) == 0 {
				return nil, away
			}
			next := readers[0]
			offsets, causes, readers = append(offsets, offset), append(causes, cause), readers[1:]
			return next(offset), nil
		}
	}
	breaks := func(offset int64) io.Reader {
		return io.MultiReader(bytes.NewReader(stream[offset:3*chunkBytes]), iotest.ErrReader(io.ErrClosedPipe))
	}
	lies := func(offset int64) io.Reader {
		wrong := slices.Clone(stream)
		wrong[6*chunkBytes]++
		return bytes.NewReader(wrong[offset:])
	}
	cache := must(OpenCache(dir))
	if err := cache.Receive(Arrival{File: file}, source(breaks, lies)); !errors.Is(err, away) || cache.Has(file.CID) {
		t.Fatal(err)
	}
	// A crash may leave a torn block behind.
	torn := must(os.OpenFile(filepath.Join(dir, partialPrefix+file.CID), os.O_WRONLY|os.O_APPEND, 0))
	must(torn.Write(make([]byte, 3*len(stream))))
	check(t, torn.Close())

	var copied bytes.Buffer
	sound := source(func(offset int64) io.Reader { return bytes.NewReader(stream[offset:]) })
	check(t, must(OpenCache(dir)).Receive(Arrival{File: file, Copy: &copied}, sound))
	if offsets[0] != 0 || offsets[1]/chunkBytes != 2 || offsets[2]/chunkBytes != 5 ||
		causes[0] != nil || !errors.Is(causes[1], io.ErrClosedPipe) || causes[2] != nil {
		t.Errorf("opened at %v, after %v", offsets, causes)
	}
	entries := must(os.ReadDir(dir))
	if len(entries) != 1 || !bytes.Equal(must(os.ReadFile(filepath.Join(dir, file.CID))), stream) ||
		!bytes.Equal(copied.Bytes(), stream) {
		t.Errorf("the cache holds %v, or a stream differs", entries)
	}
}

func TestACacheMovesWithItsFiles(t *testing.T) {
	dir, first, second := filepath.Join(t.TempDir(), "files"), t.TempDir()+"/a", t.TempDir()+"/b"
	file, stream := noise(t, 0, 1000)
	check(t, must(OpenCacheAt(dir, "")).Put(file.CID, bytes.NewReader(stream)))
	for _, place := range []string{"", first, first, second, second + "/../b", "", first} {
		cache := must(OpenCacheAt(dir, place))
		_, err := os.Stat(filepath.Join(dir, file.CID))
		if !bytes.Equal(readAll(t, cache, file.CID, 0), stream) || err != nil || place != "" && cache.Dir() != place {
			t.Fatalf("at %q: %s, %v", place, cache.Dir(), err)
		}
	}
	expect(t, second, nil)
	check(t, os.RemoveAll(first))
	_, err := OpenCacheAt(dir, first)
	expectError(t, err, "mount it")
}
