package serve

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"forage/identity"
	"forage/internal/mount"
	"forage/internal/net/mesh/meshtest"
	"forage/job"
)

// served is a mount that lies in a folder beside other files, as a lender can ask about it.
type served struct {
	*testing.T
	*Server
	top  string
	root job.Mount
}

// newServed serves the folder "mount". Each file that it makes holds its own name.
func newServed(t *testing.T, names ...string) *served {
	top, _ := mount.Resolve(t.TempDir())
	s := &served{t, New([]string{top + "/mount/hidden"}), top, job.Mount{Path: top + "/mount"}}
	t.Cleanup(s.Close)
	for _, name := range names {
		s.write(name, []byte(name))
	}
	return s
}

func (s *served) write(name string, content []byte) {
	path := filepath.Join(s.top, name)
	meshtest.Must(s, os.MkdirAll(filepath.Dir(path), 0o755))
	meshtest.Must(s, os.WriteFile(path, content, 0o644))
}

func (s *served) ask(request mount.Request) ([]byte, error) {
	request.Root = &s.root
	reply, err := s.Ask(s.Context(), request)
	if err != nil {
		return nil, err
	}
	return reply.Plain()
}

// block returns a file's true version and block, as if a lender had learned them in some other way.
func (s *served) block(askedAs, actual string, index int64) mount.Request {
	var stat unix.Stat_t
	meshtest.Must(s, unix.Stat(filepath.Join(s.top, actual), &stat))
	entry := mount.Entry{Size: stat.Size, Version: mount.VersionOf(&stat)}
	return mount.Request{Op: mount.Read, Spans: []mount.Span{entry.Block(askedAs, index)}}
}

func (s *served) tree() (names []string) {
	reply, err := s.Ask(s.Context(), mount.Request{Op: mount.Tree, Root: &s.root})
	meshtest.Must(s, err)
	entries, err := mount.Decode[[]mount.Entry](&reply)
	meshtest.Must(s, err)
	for _, e := range entries {
		names = append(names, e.Name)
	}
	return names
}

func TestNothingBeyondAMountIsServed(t *testing.T) {
	s := newServed(t, "out/file", "mount-too/file", "mount/ok/file", "mount/.ssh/file", "mount/.env", "mount/hidden/file",
		"mount/omitted/file", "mount/site/file", "mount/site/config.toml", "mount/site/"+identity.KeyFile)
	s.root.Omit = []string{"omit*"}
	meshtest.Must(t, os.Symlink("../out", s.top+"/mount/link"))
	meshtest.Must(t, os.Symlink("../out/file", s.top+"/mount/file"))
	meshtest.Must(t, unix.Mkfifo(s.top+"/mount/pipe", 0o644))
	if got, err := s.ask(s.block("ok/file", "mount/ok/file", 0)); string(got) != "mount/ok/file" {
		t.Fatalf("a file of the mount gives %q, %v", got, err)
	}
	for askedAs, actual := range map[string]string{
		"../out/file": "out/file", "ok/../../out/file": "out/file", s.top + "/out/file": "out/file", "link/file": "out/file",
		"file": "out/file", "../mount-too/file": "mount-too/file", "": "out/file", ".ssh/file": "mount/.ssh/file",
		".env": "mount/.env", "hidden/file": "mount/hidden/file", "omitted/file": "mount/omitted/file",
		"site/file": "mount/site/file",
	} {
		if got, err := s.ask(s.block(askedAs, actual, 0)); err == nil {
			t.Errorf("%q reads as %q", askedAs, got)
		}
		if folder := filepath.Dir(askedAs); folder != "." {
			for _, request := range []mount.Request{
				{Op: mount.Stat, Path: askedAs}, {Op: mount.List, Path: folder}, {Op: mount.Page, Path: folder},
			} {
				if _, err := s.ask(request); err == nil {
					t.Errorf("%+v is answered", request)
				}
			}
		}
	}
	if got, want := s.tree(), []string{".", "file", "link", "ok", "ok/file", "site"}; !slices.Equal(got, want) {
		t.Errorf("the mount holds %q", got)
	}
}

func TestALinkThatIsSwappedInDuringReadsLeadsNowhere(t *testing.T) {
	s := newServed(t, "out/file", "mount/folder/file")
	meshtest.Must(t, os.Symlink("../out", s.top+"/mount/link"))
	inside, outside := s.block("folder/file", "mount/folder/file", 0), s.block("folder/file", "out/file", 0)
	done := make(chan struct{})
	var swapping sync.WaitGroup
	defer swapping.Wait()
	defer close(done)
	swapping.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
				if err := unix.Renameat2(0, s.top+"/mount/link", 0, s.top+"/mount/folder", unix.RENAME_EXCHANGE); err != nil {
					t.Error(err)
					return
				}
			}
		}
	})
	// The reads go on until they have met both the folder and the link often.
	for read, refused := 0, 0; min(read, refused) < 300 && !t.Failed(); {
		if got, err := s.ask(outside); err == nil {
			t.Fatalf("it has read %q", got)
		}
		if _, err := s.ask(inside); err == nil {
			read++
		} else {
			refused++
		}
	}
}

func TestAFileIsServedInOneVersionOnly(t *testing.T) {
	old, path := bytes.Repeat([]byte("o"), 2*mount.BlockBytes), "mount/large"
	for name, c := range map[string]struct {
		change   func(s *served)
		readable bool
	}{
		"rewritten": {func(s *served) { s.write(path, bytes.ToUpper(old)) }, false},
		"shrunk":    {func(s *served) { meshtest.Must(s, os.Truncate(s.top+"/"+path, 5)) }, false},
		"removed":   {func(s *served) { meshtest.Must(s, os.Remove(s.top+"/"+path)) }, true},
		"replaced":  {func(s *served) { meshtest.Must(s, os.Rename(s.top+"/other", s.top+"/"+path)) }, true},
	} {
		s := newServed(t, "other")
		s.write(path, old)
		second := s.block("large", path, 1)
		_, err := s.ask(s.block("large", path, 0))
		meshtest.Must(t, err)
		c.change(s)
		got, err := s.ask(second)
		if c.readable && !bytes.Equal(got, old[mount.BlockBytes:]) || !c.readable && mount.KindOf(err) != mount.Changed {
			t.Errorf("a file that was %s gives %.5q, %v", name, got, err)
		}
	}
}

func TestOfASystemOnlyWhatEveryAccountMayReadIsServed(t *testing.T) {
	s := newServed(t, "mount/open", "mount/closed", "mount/group/file")
	s.root.Kind = job.SystemMount
	for path, mode := range map[string]os.FileMode{"..": 0o755, ".": 0o755, "mount/closed": 0o640, "mount/group": 0o750} {
		meshtest.Must(t, os.Chmod(filepath.Join(s.top, path), mode))
	}
	for name, want := range map[string]mount.FaultKind{"open": 0, "closed": mount.Denied, "group/file": mount.Denied} {
		if _, err := s.ask(s.block(name, "mount/"+name, 0)); mount.KindOf(err) != want {
			t.Errorf("%s gives %v", name, err)
		}
	}
}

func TestALargeFolderIsListedInPages(t *testing.T) {
	const count = 2*pageEntries + 100
	s := newServed(t, "mount/0")
	for i := 1; i < count; i++ {
		meshtest.Must(t, os.Link(s.top+"/mount/0", s.top+"/mount/"+strconv.Itoa(i)))
	}
	seen, pages := map[string]bool{}, 0
	for page := (mount.Listing{Large: true}); page.Large; pages++ {
		var err error
		page, err = mount.Get[mount.Listing](t.Context(), s,
			mount.Request{Op: mount.Page, Root: &s.root, Path: ".", Cursor: page.Cursor})
		meshtest.Must(t, err)
		for _, e := range page.Entries {
			seen[e.Name] = true
		}
	}
	if len(seen) != count || pages < 2 {
		t.Errorf("%d pages had %d names", pages, len(seen))
	}
}

func TestOneRequestHasLimits(t *testing.T) {
	s := newServed(t, "mount/file")
	span := s.block("file", "mount/file", 0).Spans[0]
	for _, spans := range [][]mount.Span{
		slices.Repeat([]mount.Span{span}, mount.MaxSpans+1), {{Path: "file", Length: 1 << 40}}, {{Path: "file", Length: -1}},
	} {
		if _, err := s.ask(mount.Request{Op: mount.Read, Spans: spans}); err == nil ||
			!strings.Contains(err.Error(), "the lender asked") {
			t.Errorf("%d spans like %+v give %v", len(spans), spans[0], err)
		}
	}
}
