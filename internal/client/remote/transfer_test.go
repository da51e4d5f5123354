package remote

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/webdav"

	"forage/internal/client/usercache"
	"forage/internal/tests/e2e"
)

func TestMain(m *testing.M) {
	firstPause = time.Microsecond
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func randomBytes(size int, seed byte) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// faulty stands before a real handler, and gives each request the next of its faults.
type faulty struct {
	URL string

	mu     sync.Mutex
	faults []fault
	// ranges has the Range header of each GET, and sent counts the bytes of all answers.
	ranges []string
	sent   int
}

// fault answers with a status, or else cuts the answer after some bytes. The zero value does neither.
type fault struct{ status, cutAfter int }

func newFaulty(t *testing.T, handler http.Handler) *faulty {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	f := &faulty{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if next := f.take(r); next.status != 0 {
			w.WriteHeader(next.status)
		} else {
			handler.ServeHTTP(&cutting{w, f, next.cutAfter}, r)
		}
	}))
	t.Cleanup(server.Close)
	f.URL = server.URL
	return f
}

func (f *faulty) take(r *http.Request) (next fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r.Method == http.MethodGet {
		f.ranges = append(f.ranges, r.Header.Get("Range"))
	}
	if len(f.faults) > 0 {
		next, f.faults = f.faults[0], f.faults[1:]
	}
	return next
}

// next sets the faults to come, and returns what has been asked and sent since the last call.
func (f *faulty) next(faults ...fault) (ranges []string, sent int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	ranges, sent = f.ranges, f.sent
	f.faults, f.ranges, f.sent = faults, nil, 0
	return ranges, sent
}

type cutting struct {
	http.ResponseWriter
	of   *faulty
	left int
}

func (c *cutting) Write(p []byte) (int, error) {
	c.of.mu.Lock()
	c.of.sent += len(p)
	c.of.mu.Unlock()
	if c.left == 0 || len(p) < c.left {
		c.left = max(c.left-len(p), 0)
		return c.ResponseWriter.Write(p)
	}
	_, _ = c.ResponseWriter.Write(p[:c.left])
	_ = http.NewResponseController(c.ResponseWriter).Flush()
	panic(http.ErrAbortHandler)
}

// download does what one command does, and returns the path of the copy.
func download(t *testing.T, at Location) (string, error) {
	cache, err := usercache.Open(t.Context())
	must(t, err)
	var client Client
	t.Cleanup(func() {
		client.Close()
		cache.Close(false)
	})
	paths, err := (&Downloader{Client: &client, Cache: cache}).Get(t.Context(), at)
	return paths[0], err
}

func wantDownload(t *testing.T, at Location, want []byte) {
	t.Helper()
	path, err := download(t, at)
	must(t, err)
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("got %d bytes that are not the file's %d, %v", len(got), len(want), err)
	}
}

func location(t *testing.T, url string) Location {
	at, err := Parse(url)
	must(t, err)
	return at
}

// checkResuming holds a server to what both protocols promise. replace gives the file other content.
func checkResuming(t *testing.T, server *faulty, at Location, replace func([]byte)) {
	first, second, third := randomBytes(300_000, 1), randomBytes(300_000, 2), randomBytes(200_000, 3)
	replace(first)
	server.next(fault{cutAfter: 1000}, fault{status: http.StatusServiceUnavailable},
		fault{cutAfter: 2000}, fault{status: http.StatusForbidden})
	_, err := download(t, at)
	if err == nil || !strings.Contains(err.Error(), at.String()) || !strings.Contains(err.Error(), "403") {
		t.Fatalf("the refusal gives %v", err)
	}
	if ranges, _ := server.next(); !slices.Equal(ranges, []string{"", "bytes=1000-", "bytes=1000-", "bytes=3000-"}) {
		t.Errorf("the first command asked for %q", ranges)
	}
	wantDownload(t, at, first)
	if ranges, sent := server.next(); !slices.Equal(ranges, []string{"bytes=3000-"}) || sent != len(first)-3000 {
		t.Errorf("the second command asked for %q, and got %d bytes", ranges, sent)
	}
	wantDownload(t, at, first)
	if ranges, sent := server.next(); len(ranges) != 1 || sent != 0 {
		t.Errorf("for a file that it has, a command asked for %q, and got %d bytes", ranges, sent)
	}
	for _, last := range [][]byte{first, third} { // the second is shorter than what has arrived
		replace(second)
		server.next(fault{cutAfter: 250_000}, fault{status: http.StatusForbidden})
		if _, err := download(t, at); err == nil {
			t.Fatal("a changed file was taken from the cache")
		}
		replace(last)
		wantDownload(t, at, last)
	}
}

func TestHTTPResumesAndNeverJoinsTwoVersions(t *testing.T) {
	dir := t.TempDir()
	server, version := newFaulty(t, &webdav.Handler{FileSystem: webdav.Dir(dir), LockSystem: webdav.NewMemLS()}), int64(0)
	checkResuming(t, server, location(t, server.URL+"/file"), func(content []byte) {
		version++
		must(t, os.WriteFile(dir+"/file", content, 0o600))
		must(t, os.Chtimes(dir+"/file", time.Time{}, time.Unix(version, 0)))
	})
}

// startS3 returns a bucket of a real server, which is reached through a proxy that can fail.
func startS3(t *testing.T) (*faulty, Location) {
	behind, err := url.Parse(e2e.StartMinIO(t, "bucket").Endpoint)
	must(t, err)
	server := newFaulty(t, httputil.NewSingleHostReverseProxy(behind))
	return server, Location{
		Scheme: "s3", Host: "bucket", Endpoint: server.URL,
		Access: Access{KeyID: e2e.ServerUser, SecretKey: e2e.ServerPassword, Region: "us-east-1"},
	}
}

func put(t *testing.T, to Location, content []byte) error {
	var client Client
	defer client.Close()
	return client.Put(t.Context(), to, bytes.NewReader(content), int64(len(content)))
}

func TestS3(t *testing.T) {
	server, bucket := startS3(t)
	t.Run("resumes and never joins two versions", func(t *testing.T) {
		at := bucket.Below("file")
		checkResuming(t, server, at, func(content []byte) { must(t, put(t, at, content)) })
	})
	t.Run("sends a failed part again", func(t *testing.T) {
		at, content := bucket.Below("large"), randomBytes(17<<20, 4)
		server.next(fault{}, fault{}, fault{status: http.StatusServiceUnavailable})
		must(t, put(t, at, content))
		wantDownload(t, at, content)
	})
	t.Run("takes a prefix for a folder", func(t *testing.T) {
		for _, key := range []string{"dir/a", "dir/sub/b", "dir/empty/", "dir-other"} {
			must(t, put(t, bucket.Below(key), []byte(strings.TrimSuffix(key, "dir/empty/"))))
		}
		for _, name := range []string{"dir", "dir/"} {
			server.next()
			path, err := download(t, bucket.Below(name))
			must(t, err)
			top, _ := filepath.Glob(path + "/*")
			if b, _ := os.ReadFile(path + "/sub/b"); len(top) != 3 || string(b) != "dir/sub/b" {
				t.Errorf("%s gives %q and %q", name, top, b)
			}
		}
		if requests, _ := server.next(); len(requests) != 1 {
			t.Errorf("a folder that has not changed took %d requests", len(requests))
		}
		if _, err := download(t, bucket.Below("nothing/")); !hasStatus(err, http.StatusNotFound) {
			t.Errorf("an empty prefix gives %v", err)
		}
	})
}

func TestKeysThatAreNoFilesAreRefused(t *testing.T) {
	for _, names := range [][]string{{"../up"}, {"/abs"}, {"a//b"}, {"a", "a/b"}, {"./"}} {
		var objects []object
		for _, name := range names {
			objects = append(objects, object{name: name})
		}
		if err := new(Downloader).makeFolders(objects, t.TempDir()); err == nil {
			t.Errorf("%q are accepted", names)
		}
	}
}

func TestAFileWithNoVersionIsFetchedAnew(t *testing.T) {
	content := randomBytes(5000, 1)
	for _, header := range []http.Header{{}, {"Etag": {`W/"weak"`}}, {"Last-Modified": {"Fri, 01 Jan 2500 00:00:00 GMT"}}} {
		server := newFaulty(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for name := range header {
				w.Header()[name] = header[name]
			}
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
		}))
		server.next(fault{cutAfter: 1000})
		wantDownload(t, location(t, server.URL+"/file"), content)
		wantDownload(t, location(t, server.URL+"/file"), content)
		if ranges, sent := server.next(); !slices.Equal(ranges, []string{"", "", ""}) || sent < 2*len(content) {
			t.Errorf("with %v: asked for %q, and got %d bytes", header, ranges, sent)
		}
	}
}

func TestADownloadGivesUpAndKeepsToItsLimit(t *testing.T) {
	server := newFaulty(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.Copy(w, rand.NewChaCha8([32]byte{})) // it has no end
	}))
	at := location(t, strings.Replace(server.URL, "//", "//ada:secret@", 1)+"/file?sig=secret")
	server.next(slices.Repeat([]fault{{status: http.StatusBadGateway}}, 2*mostTries)...)
	_, err := download(t, at)
	if requests, _ := server.next(); !hasStatus(err, http.StatusBadGateway) || len(requests) != mostTries {
		t.Errorf("after %d requests: %v", len(requests), err)
	}
	cache, err := usercache.Open(t.Context())
	must(t, err)
	defer cache.Close(true)
	tooLarge := errors.New("too large")
	limited := Downloader{Client: new(Client), Cache: cache, CheckSize: func(bytes int64) error {
		return map[bool]error{true: tooLarge}[bytes > 1<<20]
	}}
	if _, err := limited.Get(t.Context(), at); !errors.Is(err, tooLarge) {
		t.Errorf("an endless file gives %v", err)
	}
	at.Host = "127.0.0.1:0"
	if _, err := download(t, at); !IsPassing(err) || strings.Contains(err.Error(), "secret") {
		t.Errorf("a server that is down gives %v", err)
	}
}

func TestPutMakesFoldersAndFollowsOnlyRedirectsThatWrite(t *testing.T) {
	dir, mux := t.TempDir(), http.NewServeMux()
	mux.Handle("/", &webdav.Handler{FileSystem: webdav.Dir(dir), LockSystem: webdav.NewMemLS()})
	mux.Handle("/door", http.RedirectHandler("/pool", http.StatusTemporaryRedirect))
	mux.Handle("/login", http.RedirectHandler("/pool?token=secret", http.StatusFound))
	server := location(t, newFaulty(t, mux).URL)
	for _, size := range []int{0, 1000, headBytes + 1000} {
		content, deep := randomBytes(size, 1), fmt.Sprintf("%d/b c/d", size)
		for name, stored := range map[string]string{deep: deep, "door": "pool"} {
			must(t, put(t, server.Below(name), content))
			if got, err := os.ReadFile(filepath.Join(dir, stored)); err != nil || !bytes.Equal(got, content) {
				t.Errorf("%s has %d of %d bytes, %v", name, len(got), size, err)
			}
		}
		if err := put(t, server.Below("login"), content); !hasStatus(err, http.StatusFound) || strings.Contains(err.Error(), "secret") {
			t.Errorf("a redirect to a page gives %v", err)
		}
	}
	if err := new(Client).Put(t.Context(), server.Below("short"), strings.NewReader("longer"), 2); err == nil {
		t.Error("a file was cut short without an error")
	}
}
