package mount

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"forage/internal/files"
	"forage/job"
)

// oneFile is a home whose every span holds the same text. It counts the replies that carry data.
type oneFile struct {
	text string
	sent int
}

func (h *oneFile) Ask(_ context.Context, request Request) (Reply, error) {
	reply := Pack([]byte(h.text), request.Have)
	if reply.Data != nil {
		h.sent++
	}
	return reply, nil
}

func TestAShelfLetsContentCrossOnceForEachOwner(t *testing.T) {
	cache, err := files.OpenCache(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	shelf, home := &Shelf{Cache: cache}, &oneFile{}
	mounts := []job.Mount{{Path: "/data"}, {Path: "/usr", Kind: job.SystemMount}}
	for _, step := range []struct {
		what, site, owner string
		mount             int
		version           uint64
		text              string
		sent              int
	}{
		{"the first read", "a", "ada", 0, 1, "old", 1},
		{"the same again", "a", "ada", 0, 1, "old", 0},
		{"a file that was only touched", "a", "ada", 0, 2, "old", 0},
		{"a file that has changed", "a", "ada", 0, 3, "new", 1},
		{"another user", "a", "bob", 0, 3, "his", 1},
		{"another home", "b", "ada", 0, 3, "her", 1},
		{"the system", "a", "ada", 1, 1, "usr", 1},
		{"the system for another user", "a", "bob", 1, 1, "usr", 0},
	} {
		home.text, home.sent = step.text, 0
		source := shelf.For(step.site, step.owner, mounts, home)
		got, err := ReadSpans(t.Context(), source, step.mount, Span{Path: "file", Version: step.version, Length: 3})
		if string(got) != step.text || home.sent != step.sent {
			t.Errorf("%s gives %q after %d transfers (%v)", step.what, got, home.sent, err)
		}
	}
}

func TestDamagedContentIsAskedForAgainAndNeverUsed(t *testing.T) {
	for _, mends := range []bool{true, false} {
		source := SourceFunc(func(_ context.Context, request Request) (Reply, error) {
			reply := Pack([]byte("text"), nil)
			if !mends || !request.Damaged {
				reply.Data = Pack([]byte("tExt"), nil).Data
			}
			return reply, nil
		})
		got, err := ReadSpans(t.Context(), source, 0, Span{Length: 4})
		if mends && string(got) != "text" || !mends && KindOf(err) != Broken {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestAChangeToOneFileChangesFewBundles(t *testing.T) {
	tree := make([]Entry, 5000)
	for i := range tree {
		tree[i] = Entry{Name: fmt.Sprint("file", i), Mode: 0o644, Size: int64(1 + i*37%20_000)}
	}
	before := map[string]bool{}
	for spans := range Bundles(tree) {
		before[fmt.Sprint(spans)] = true
	}
	changed := 0
	for spans := range Bundles(append(tree[:100:100], tree[101:]...)) {
		if !before[fmt.Sprint(spans)] {
			changed++
		}
	}
	if len(before) < 20 || changed == 0 || changed > 2 {
		t.Errorf("%d of %d bundles have changed", changed, len(before))
	}
}

func TestCredentials(t *testing.T) {
	for path, want := range map[string]string{
		"/home/ada/.ssh/config": "/home/ada/.ssh", "/p/.env": "/p/.env", "/p/.env.local": "/p/.env.local",
		"/home/ada/.cache/huggingface/token": "/home/ada/.cache/huggingface/token",
		"/p/.env.example":                    "", "/p/.env/bin/python": "", "/p/.environment": "", "/p/token": "",
		"/usr/share/keyrings/key": "",
	} {
		if got := CredentialIn(path, false); got != want {
			t.Errorf("%s has the credential %q", path, got)
		}
	}
}

func encodeChanges(t testing.TB, changes []Change) []byte {
	var all []Written
	for _, c := range changes {
		all = append(all, Written{c, func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("text")), nil }})
	}
	var encoded bytes.Buffer
	if err := WriteChanges(&encoded, all); err != nil {
		t.Fatal(err)
	}
	return encoded.Bytes()
}

func FuzzReadChanges(f *testing.F) {
	for _, name := range []string{"b", "/m/caf\xe9", "../b", "/m/../b", "//b", "/a"} {
		f.Add(encodeChanges(f, []Change{{Entry: Entry{Name: "/a", Size: 4}}, {Entry: Entry{Name: name}, Base: &Base{Size: 1}}}))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		changes, _ := ReadChanges(bufio.NewReader(bytes.NewReader(data)))
		for i, c := range changes {
			if strings.Contains("/"+c.Name+"/"+c.From+"/", "/../") || c.Size < 0 || i > 0 && c.Name <= changes[i-1].Name {
				t.Errorf("%+v is accepted", changes)
			}
		}
	})
}

func FuzzDecodeManifest(f *testing.F) {
	f.Add(EncodeManifest([]Entry{{Name: "a/b", Modified: 7, Target: "/c"}}))
	f.Add(EncodeManifest([]Entry{{Name: "../b"}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := DecodeManifest(data)
		if err != nil {
			return
		}
		for _, e := range entries {
			if strings.Contains("/"+e.Name+"/", "/../") || e.Name[0] == '/' {
				t.Errorf("%q is accepted", e.Name)
			}
		}
		if again, err := DecodeManifest(EncodeManifest(entries)); !reflect.DeepEqual(again, entries) {
			t.Errorf("%v becomes %v (%v)", entries, again, err)
		}
	})
}
