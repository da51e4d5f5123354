package files

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASetGivesTheStreamOfAScanFromAnyOffset(t *testing.T) {
	cache := must(OpenCache(t.TempDir()))
	small := folder(t, map[string]string{"leaf": "text", "empty": "", "long": strings.Repeat("long", chunkBytes), "link": "-> leaf"})
	paths := []string{small, small + "/leaf", small + "/empty", small + "/long"}
	for seed := range uint64(8) {
		paths = append(paths, folder(t, nil))
		grow(t, rand.New(rand.NewPCG(seed, 0)), paths[len(paths)-1], 0)
	}
	for _, path := range paths {
		set := must(LoadSet(t.Context(), path, filepath.Join(t.TempDir(), "outline")))
		withdraw, stream := cache.Register(set), pack(t, must(Scan(t.Context(), path)))
		for _, offset := range []int64{0, 1, set.Size / 3, set.Size / 2, set.Size - 1, set.Size} {
			if !bytes.Equal(readAll(t, cache, set.CID, offset), stream[offset:]) {
				t.Errorf("%s differs from offset %d", path, offset)
			}
		}
		withdraw()
		if cache.Has(set.CID) {
			t.Error("a set outlives its withdrawal")
		}
	}
	expect(t, cache.dir, nil)
}

func TestAChangeToASetIsFound(t *testing.T) {
	ctx, cache := t.Context(), must(OpenCache(t.TempDir()))
	dir, outline := folder(t, map[string]string{"in/file": "before"}), filepath.Join(t.TempDir(), "outline")
	first := must(LoadSet(ctx, dir, outline))
	saved := must(os.Stat(outline))
	again := must(LoadSet(ctx, dir, outline))
	if again.File != first.File || !first.Current(ctx) || !os.SameFile(saved, must(os.Stat(outline))) {
		t.Error("a set that is unchanged was hashed again")
	}
	cache.Register(first)
	check(t, os.WriteFile(dir+"/in/file", []byte("after it"), 0o644))
	if first.Current(ctx) {
		t.Error("the change was not seen")
	}
	s := must(cache.Open(first.CID))
	defer s.Close()
	if sent, err := io.ReadAll(s); !errors.Is(err, ErrCorrupt) || bytes.Contains(sent, []byte("after")) || cache.Has(first.CID) {
		t.Errorf("sent %q, %v", sent, err)
	}
	if second := must(LoadSet(ctx, dir, outline)); second.CID != must(Scan(ctx, dir)).CID() {
		t.Error("the set kept its old CID")
	}
}
