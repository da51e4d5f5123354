package images

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"forage/internal/client/squashfs"
)

// layer makes one from words like dir/, file=CONTENT, soft>TARGET and hard:TARGET.
func layer(words string) layerOpener {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, word := range strings.Fields(words) {
		header, content := &tar.Header{Name: word, Typeflag: tar.TypeDir}, ""
		switch i := strings.IndexAny(word, "=>:"); {
		case i < 0:
		case word[i] == '=':
			content = word[i+1:]
			header = &tar.Header{Name: word[:i], Typeflag: tar.TypeReg, Size: int64(len(content))}
		default:
			kind := map[byte]byte{'>': tar.TypeSymlink, ':': tar.TypeLink}[word[i]]
			header = &tar.Header{Name: word[:i], Typeflag: kind, Linkname: word[i+1:]}
		}
		if writer.WriteHeader(header) == nil {
			_, _ = writer.Write([]byte(content))
		}
	}
	_ = writer.Close()
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
}

// list names each file by the layer and entry that it is from.
func (t *tree) list(n *squashfs.Node, path string) (words []string) {
	if from, isFile := t.sources[n]; isFile {
		return []string{fmt.Sprintf("%s=%d.%d", path, from.layer, from.index)}
	} else if n.Target != "" {
		return []string{path + ">" + n.Target}
	}
	for _, name := range slices.Sorted(maps.Keys(n.Children)) {
		words = append(words, t.list(n.Children[name], filepath.Join(path, name))...)
	}
	return words
}

var stacks = map[string]string{
	"a=x d/b=x | a=y d/ d/c=y":                             "a=1.0 d/b=0.1 d/c=1.2",
	"a=x d/b=x | .wh.a= .wh.d=":                            "",
	"d/old=x | d/new=y d/.wh..wh..opq=":                    "d/new=1.0",
	"a=x | a=y .wh.a=":                                     "a=1.0",
	"a=x b:a c:./a | a=y .wh.c=":                           "a=1.0 b=0.0",
	"usr/lib/a=x lib>/usr/lib | lib/b=y":                   "lib>/usr/lib usr/lib/a=0.0 usr/lib/b=1.0",
	"usr/lib/a=x lib>usr/lib | lib/ lib/.wh..wh..opq=":     "usr/lib/a=0.0",
	"d/a=x | d=y":                                          "d=1.0",
	"../../up=x d/out>../../.. d/out/in=y long>../../../x": "d/out>../../.. in=0.2 long>../../../x up=0.0",
	"b:absent":    `"/b" is a hard link to "/absent", which is no file`,
	"d/ d/loop:d": `"/d/loop" is a hard link to "/d", which is no file`,
	"l>l l/a=x":   `"/l" should be a folder, and is not`,
}

func TestLayersLieOverEachOther(t *testing.T) {
	for stack, want := range stacks {
		tree := &tree{root: newFolder(), sources: map[*squashfs.Node]source{}}
		var err error
		for number, words := range strings.Split(stack, "|") {
			err = tree.addLayer(t.Context(), number, layer(words))
		}
		if got := strings.Join(tree.list(tree.root, ""), " "); err == nil && got != want || err != nil && err.Error() != want {
			t.Errorf("%s gives %s, %v", stack, got, err)
		}
	}
}

func TestARemovedFileIsNotInTheImageAtAll(t *testing.T) {
	noise := make([]byte, 100_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	file, err := os.Create(filepath.Join(t.TempDir(), "image"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	err = flatten(t.Context(), []layerOpener{layer(fmt.Sprintf("key=%x", noise)), layer(".wh.key=")}, nil, file)
	if size, _ := file.Seek(0, io.SeekEnd); err != nil || size == 0 || size > int64(len(noise))/10 {
		t.Errorf("the image has %d bytes, %v", size, err)
	}
}

// Whatever its layers hold, an image is either refused or written the same each time.
func FuzzFlatten(f *testing.F) {
	for stack := range stacks {
		f.Add(stack)
	}
	f.Fuzz(func(t *testing.T, stack string) {
		var layers []layerOpener
		for words := range strings.SplitSeq(stack, "|") {
			layers = append(layers, layer(words))
		}
		var first, second recorder
		if flatten(t.Context(), layers, []string{stack}, &first) != nil {
			return
		}
		if err := flatten(t.Context(), layers, []string{stack}, &second); err != nil || !bytes.Equal(first.written, second.written) {
			t.Fatalf("the second image differs, %v", err)
		}
	})
}

type recorder struct{ written []byte }

func (r *recorder) WriteAt(p []byte, _ int64) (int, error) {
	r.written = append(r.written, p...)
	return len(p), nil
}
