package files

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/ipfs/go-cid"
)

func textBlock(t testing.TB, text string) *block {
	return must(ScanBytes(t.Context(), strings.NewReader(text), int64(len(text)))).top
}

func holding(name string, child *block) *block {
	return must(folderBlock(defaultFolderMode, []string{name}, []*block{child}))
}

func unsafeTrees(t testing.TB) map[string]*block {
	text := textBlock(t, "text")
	deep := text
	for range maxDepth + 1 {
		deep = holding("d", deep)
	}
	return map[string]*block{
		"parent":        holding("..", holding("f", text)),
		"dot":           holding(".", text),
		"no name":       holding("", text),
		"slash":         holding("../f", text),
		"repeated":      must(folderBlock(0o755, []string{"a", "a"}, []*block{text, text})),
		"bare link":     must(linkBlock("f")),
		"absolute link": holding("l", must(linkBlock("/"))),
		"link up":       holding("d", holding("l", must(linkBlock("../..")))),
		"link by link":  must(folderBlock(0o755, []string{"a", "b"}, []*block{must(linkBlock("b/..")), must(linkBlock("."))})),
		"deep":          deep,
	}
}

func TestUnsafeTreesAreRefused(t *testing.T) {
	cache := must(OpenCache(t.TempDir()))
	for name, top := range unsafeTrees(t) {
		tree, dir := &Tree{top}, t.TempDir()
		check(t, os.Mkdir(dir+"/root", 0o700))
		if err := unpack(pack(t, tree), tree.CID(), dir+"/root", "."); !errors.Is(err, ErrCorrupt) {
			t.Errorf("unpacking %s: %v", name, err)
		}
		expect(t, dir, nil)
		if err := cache.Put(tree.CID(), bytes.NewReader(pack(t, tree))); !errors.Is(err, ErrCorrupt) {
			t.Errorf("storing %s: %v", name, err)
		}
	}
}

func TestLinksAlreadyThereLeadNothingOut(t *testing.T) {
	before := map[string]string{"out/f": "old", "root/out": "-> ../out", "root/f": "-> ../out/f"}
	dir, text := folder(t, before), textBlock(t, "new")
	try := func(top *block, path string) error {
		return unpack(pack(t, &Tree{top}), top.id.String(), dir+"/root", path)
	}
	expectError(t, try(text, "../f"), "outside")
	expectError(t, try(text, "out/f"), "leads out")
	expectError(t, try(holding("f", text), "out"), "leads out")
	expectError(t, try(holding("out", holding("f", text)), "."), "in the way")
	expectError(t, try(holding("l", must(linkBlock("out/f"))), "."), "leads out")
	expect(t, dir, before)

	check(t, try(text, "f"))
	before["root/f"] = "new"
	expect(t, dir, before)
}

func TestFileIsReplacedOnlyWhole(t *testing.T) {
	dir, tree := folder(t, map[string]string{"f": "old"}), &Tree{textBlock(t, strings.Repeat("new", chunkBytes))}
	stream := pack(t, tree)
	stream[len(stream)-1]++
	if err := unpack(stream, tree.CID(), dir, "f"); !errors.Is(err, ErrCorrupt) {
		t.Error(err)
	}
	expect(t, dir, map[string]string{"f": "old"})
}

// FuzzStream gives the top block its right CID, so that changes reach past the first hash.
func FuzzStream(f *testing.F) {
	seeds := unsafeTrees(f)
	seeds["sound"] = must(Scan(f.Context(), folder(f, map[string]string{"a": "a", "d/b": "b", "d/l": "-> b"}))).top
	for _, top := range seeds {
		f.Add(top.encoded, pack(f, &Tree{top})[len(header(top.id))+len(blockHeader(top.id, top.size))+top.size:])
	}
	f.Fuzz(func(t *testing.T, top, rest []byte) {
		id := must(prefix(cid.DagProtobuf).Sum(top))
		stream := bytes.Join([][]byte{header(id), blockHeader(id, len(top)), top, rest}, nil)
		var passed bytes.Buffer
		verdict := verify(&passed, bytes.NewReader(stream), id.String())
		if verdict != nil && !errors.Is(verdict, ErrCorrupt) && !errors.Is(verdict, io.ErrUnexpectedEOF) {
			t.Errorf("an error of no known kind: %v", verdict)
		}
		if !bytes.HasPrefix(stream, passed.Bytes()) {
			t.Error("verifying changed the stream")
		}
		dir := folder(t, nil)
		if err := unpack(stream, id.String(), dir, "x"); err == nil && verdict != nil {
			t.Errorf("unpacked in spite of: %v", verdict)
		}
		if entries := must(os.ReadDir(dir)); len(entries) > 1 || len(entries) == 1 && entries[0].Name() != "x" {
			t.Errorf("wrote %v", entries)
		}
	})
}

func TestAPipeIsNeverReplaced(t *testing.T) {
	dir := t.TempDir()
	check(t, syscall.Mkfifo(dir+"/pipe", 0o600))
	for _, entry := range []*block{textBlock(t, "new"), must(linkBlock("f"))} {
		top := holding("pipe", entry)
		expectError(t, unpack(pack(t, &Tree{top}), top.id.String(), dir, "."), "in the way")
		if remaining := must(os.ReadDir(dir)); len(remaining) != 1 || remaining[0].Type() != os.ModeNamedPipe {
			t.Fatalf("the folder has %v", remaining)
		}
	}
}
