package files

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder makes a folder from paths and their contents; "-> x" makes a link to x.
func folder(t testing.TB, entries map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	t.Cleanup(func() { // so that read-only folders can be removed
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = os.Chmod(path, 0o700)
			}
			return nil
		})
	})
	for name, text := range entries {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(text, "-> "); ok {
			check(t, os.Symlink(target, path))
		} else {
			check(t, errors.Join(os.WriteFile(path, []byte(text), 0o644), os.Chmod(path, 0o644)))
		}
	}
	return dir
}

// describe is the inverse of folder. With modes, it also lists folders, and gives hashes for contents.
func describe(t testing.TB, dir string, modes bool) map[string]string {
	t.Helper()
	entries := map[string]string{}
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		switch name := must(filepath.Rel(dir, path)); {
		case err != nil:
			return err
		case info.Mode().Type() == fs.ModeSymlink:
			entries[name] = "-> " + must(os.Readlink(path))
		case modes && info.IsDir():
			entries[name] = info.Mode().String()
		case modes:
			entries[name] = fmt.Sprintf("%s %x", info.Mode(), sha256.Sum256(must(os.ReadFile(path))))
		case !info.IsDir():
			entries[name] = string(must(os.ReadFile(path)))
		}
		return nil
	}))
	return entries
}

func expect(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	if got := describe(t, dir, false); !maps.Equal(got, want) {
		t.Errorf("the folder holds %q, want %q", got, want)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error is %v, want one with %q", err, want)
	}
}

func pack(t testing.TB, tree *Tree) []byte {
	t.Helper()
	var stream bytes.Buffer
	if n, err := tree.WriteTo(&stream); err != nil || n != tree.Size() || n != int64(stream.Len()) {
		t.Fatalf("wrote %d bytes, reported %d, promised %d: %v", stream.Len(), n, tree.Size(), err)
	}
	return stream.Bytes()
}

func unpack(stream []byte, cid, dir, path string) error {
	root := must(os.OpenRoot(dir))
	defer root.Close()
	return Unpack(bytes.NewReader(stream), cid, root, path)
}

func grow(t *testing.T, random *rand.Rand, dir string, depth int) {
	for i := range random.IntN(6) {
		path := filepath.Join(dir, fmt.Sprint([]string{"a", "B b", ".", "é", "\xff\n"}[random.IntN(5)], i))
		switch kind := random.IntN(5); {
		case kind == 0 && depth < 4:
			check(t, os.Mkdir(path, 0o700))
			grow(t, random, path, depth+1)
			check(t, os.Chmod(path, 0o500|fs.FileMode(random.IntN(0o1000))))
		case kind == 1:
			check(t, os.Symlink(strings.Repeat("../", random.IntN(depth+1))+"elsewhere", path))
		default:
			data := make([]byte, []int{0, 1, 100, chunkBytes, chunkBytes + 1, 3 * chunkBytes}[random.IntN(6)])
			if random.IntN(2) == 0 { // otherwise its blocks repeat
				_, _ = rand.NewChaCha8([32]byte{byte(random.Uint32())}).Read(data)
			}
			check(t, os.WriteFile(path, data, 0o600))
			check(t, os.Chmod(path, []fs.FileMode{0o644, 0o400 | fs.FileMode(random.IntN(0o1000))}[random.IntN(2)]))
		}
	}
}

func TestUnpackUndoesPack(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			from, to := folder(t, nil), folder(t, nil)
			grow(t, random, from, 0)
			tree := must(Scan(t.Context(), from))
			stream := pack(t, tree)

			if err := unpack(stream[:random.IntN(len(stream))], tree.CID(), to, "in/here"); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("a stream cut short: %v", err)
			}
			damaged := slices.Clone(stream)
			damaged[random.IntN(len(damaged))] ^= 1 << random.IntN(8)
			if unpack(damaged, tree.CID(), to, "in/here") == nil {
				t.Error("a damaged stream passed")
			}
			for range 2 { // the second time merges into read-only folders
				check(t, unpack(stream, tree.CID(), to, "in/here"))
			}
			to = filepath.Join(to, "in/here")
			if got, want := describe(t, to, true), describe(t, from, true); !maps.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
			if again := must(Scan(t.Context(), to)); again.CID() != tree.CID() {
				t.Error("equal content has another CID")
			}
		})
	}
}

func TestPlainFileHasItsUsualCID(t *testing.T) {
	tree := must(Scan(t.Context(), folder(t, map[string]string{"f": "hello world"})+"/f"))
	if want := "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e"; tree.CID() != want {
		t.Errorf("got %s, want %s", tree.CID(), want)
	}
}

func TestCat(t *testing.T) {
	text := strings.Repeat("a line\n", chunkBytes/2)
	tree := must(ScanBytes(t.Context(), strings.NewReader(text+"more"), int64(len(text))))
	stream := bytes.NewBuffer(append(pack(t, tree), "next"...))
	if got, err := io.ReadAll(Cat(stream, tree.CID())); err != nil || string(got) != text || stream.String() != "next" {
		t.Errorf("read %d bytes and left %d: %v", len(got), stream.Len(), err)
	}
	tree = must(Scan(t.Context(), t.TempDir()))
	_, err := io.ReadAll(Cat(bytes.NewReader(pack(t, tree)), tree.CID()))
	expectError(t, err, "not a single file")
}

func TestScanFollowsLinksThatLeave(t *testing.T) {
	dir := folder(t, map[string]string{
		"out/f": "far", "out/up": "-> ../top", "top": "top",
		"in/f": "near", "in/d/kept": "-> ../f", "in/out": "-> ../out",
	})
	check(t, os.Symlink(dir+"/in/f", dir+"/in/absolute"))
	check(t, os.Chmod(dir+"/in/f", fs.ModeSetuid|0o755))
	tree, to := must(Scan(t.Context(), dir+"/in")), t.TempDir()
	check(t, unpack(pack(t, tree), tree.CID(), to, "."))
	expect(t, to, map[string]string{"f": "near", "absolute": "near", "d/kept": "-> ../f", "out/f": "far", "out/up": "top"})
	if mode := must(os.Stat(to + "/f")).Mode(); mode != 0o755 {
		t.Errorf("mode is %s", mode)
	}
}

func TestScanErrors(t *testing.T) {
	dir := folder(t, map[string]string{
		"ring/a": "-> b", "ring/b": "-> a", "back/a": "-> ../back", "dangling/a": "-> ../none", "secret": "",
		"deep/" + strings.Repeat("d/", maxDepth) + "f": "", "changing": "one",
	})
	check(t, errors.Join(syscall.Mkfifo(dir+"/pipe", 0o600), os.Chmod(dir+"/secret", 0)))
	cases := map[string]string{
		"ring": "loop", "back": "loop", "dangling": "does not exist", "none": "no such file",
		"pipe": "is a pipe", "deep": "folders deep",
	}
	if os.Getuid() != 0 {
		cases["secret"] = "permission denied"
	}
	for name, want := range cases {
		_, err := Scan(t.Context(), filepath.Join(dir, name))
		expectError(t, err, want)
	}
	tree := must(Scan(t.Context(), dir+"/changing"))
	check(t, os.WriteFile(dir+"/changing", []byte("two"), 0o644))
	_, err := tree.WriteTo(io.Discard)
	expectError(t, err, "changing changed")
}

func TestScanOutputs(t *testing.T) {
	dir := folder(t, map[string]string{
		"secret": "secret", "work/a.txt": "a", "work/b[1].dat": "b", "work/other": "other", "work/latest": "-> other",
		"work/d/x.txt": "x", "work/d/y": "y", "work/all/f": "f", "work/all/kept": "-> f",
		"work/all/out": "-> ../../secret", "work/parent": "-> ..",
	})
	check(t, syscall.Mkfifo(dir+"/work/all/pipe", 0o600))
	root := must(os.OpenRoot(dir + "/work"))
	defer root.Close()
	patterns := []string{"./*.txt", "*/*.txt", "all/", "all/f", "latest", "b[1].dat", "none", "parent/secret"}
	tree, warnings, err := ScanOutputs(t.Context(), root, patterns, nil)
	check(t, err)
	to := t.TempDir()
	check(t, unpack(pack(t, tree), tree.CID(), to, "."))
	expect(t, to, map[string]string{
		"a.txt": "a", "b[1].dat": "b", "d/x.txt": "x", "all/f": "f", "all/kept": "-> f", "latest": "other",
	})
	wanted := []string{`"none" matched nothing`, `"parent/secret" matched nothing`, "all/out is a link", "all/pipe is a pipe"}
	for i, want := range wanted {
		if len(warnings) != 4 || !strings.Contains(warnings[i], want) {
			t.Errorf("warnings %q lack %q", warnings, want)
		}
	}
	if tree, _, err := ScanOutputs(t.Context(), root, []string{"none"}, nil); tree != nil || err != nil {
		t.Errorf("without matches: %v, %v", tree, err)
	}
}

func BenchmarkSmallFiles(b *testing.B) {
	entries := map[string]string{}
	for i := range 10_000 {
		entries[fmt.Sprint("file", i)] = fmt.Sprint(i)
	}
	dir, cache := folder(b, entries), must(OpenCache(b.TempDir()))
	for b.Loop() {
		tree := must(Scan(b.Context(), dir))
		stream := pack(b, tree)
		check(b, cache.Put(tree.CID(), bytes.NewReader(stream)))
		check(b, unpack(stream, tree.CID(), b.TempDir(), "."))
	}
}
