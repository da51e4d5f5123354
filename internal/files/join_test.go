package files

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"testing"
)

func put(t testing.TB, cache *Cache, path string) string {
	t.Helper()
	tree := must(Scan(t.Context(), path))
	check(t, cache.Put(tree.CID(), bytes.NewReader(pack(t, tree))))
	cache.Unprotect(tree.CID())
	return tree.CID()
}

func readAll(t testing.TB, cache *Cache, cid string, offset int64) []byte {
	t.Helper()
	s := must(cache.OpenAt(cid, offset))
	defer s.Close()
	return must(io.ReadAll(s))
}

func TestJoin(t *testing.T) {
	cache := must(OpenCache(t.TempDir()))
	one := put(t, cache, folder(t, map[string]string{"out/1": "one", "out/up": "-> ../same", "same": "same"}))
	two := put(t, cache, folder(t, map[string]string{"out/2": "two", "same": "same"}))
	other := put(t, cache, folder(t, map[string]string{"out/2": "other"}))

	joined := must(cache.Join([]string{"", "", "by/2", "none"}, []string{one, two, other, ""}))
	dir, stream := t.TempDir(), readAll(t, cache, joined.CID, 0)
	check(t, unpack(stream, joined.CID, dir, "all"))
	expect(t, dir+"/all", map[string]string{
		"out/1": "one", "out/2": "two", "out/up": "-> ../same", "same": "same", "by/2/out/2": "other",
	})
	if tree := must(Scan(t.Context(), dir+"/all")); tree.CID() != joined.CID || tree.Size() != joined.Size {
		t.Errorf("joined %v, but a scan of the same gives %s of %d bytes", joined, tree.CID(), tree.Size())
	}

	_, err := cache.Join([]string{"", ""}, []string{two, other})
	expectError(t, err, `"out/2"`)
	if !errors.Is(err, ErrClash) {
		t.Errorf("a clash gave %v", err)
	}
	_, err = cache.Join([]string{"../up"}, []string{one})
	expectError(t, err, "outside")
	if _, err = cache.Join([]string{"a"}, []string{(&Tree{textBlock(t, "absent")}).CID()}); !errors.Is(err, ErrMissing) {
		t.Errorf("a missing part gave %v", err)
	}
}

func BenchmarkJoin(b *testing.B) {
	cache := must(OpenCache(b.TempDir()))
	cid := put(b, cache, folder(b, map[string]string{"result": "text"}))
	var names, cids []string
	for i := range 100_000 {
		names, cids = append(names, strconv.Itoa(i)), append(cids, cid)
	}
	for b.Loop() {
		joined := must(cache.Join(names, cids))
		cache.Unprotect(joined.CID)
		cache.Drop(joined.CID)
	}
}
