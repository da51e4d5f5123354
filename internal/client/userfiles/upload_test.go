package userfiles

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"forage/internal/client/remote"
	"forage/internal/files"
	"forage/job"
)

// uploadFiles has task 7 return some files, and lists the paths that are PUT. The first PUT to /flaky fails.
func uploadFiles(t *testing.T, spec *job.Spec, names string, targets ...string) (puts string, receipt Receipt) {
	made, asked := t.TempDir(), make(chan string, 100)
	for _, name := range strings.Fields(names) {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(made, name)), 0o755)
		if err := os.WriteFile(filepath.Join(made, name), []byte("content"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	failures := make(chan int, 1)
	failures <- http.StatusServiceUnavailable
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, _ := io.ReadAll(r.Body); string(content) != "content" {
			t.Errorf("%s got %q", r.URL.Path, content)
		}
		asked <- r.URL.Path
		if r.URL.Path == "/flaky" && len(failures) > 0 {
			w.WriteHeader(<-failures)
		}
	}))
	defer server.Close()
	var parsed []remote.Target
	for _, text := range targets {
		path, url, _ := strings.Cut(text, "=")
		target, err := remote.NewTarget(path, server.URL+url)
		if err != nil {
			t.Fatal(err)
		}
		parsed = append(parsed, target)
	}
	tree, err := files.Scan(t.Context(), made)
	if err != nil {
		t.Fatal(err)
	}
	var stream bytes.Buffer
	_, _ = tree.WriteTo(&stream) // a short stream fails the upload
	upload := NewUpload(spec, 7, tree.CID(), parsed)
	receipt = upload.Persist(t.Context(), func() Receipt {
		return upload.Write(t.Context(), new(remote.Client), bytes.NewReader(stream.Bytes()))
	})
	for len(asked) > 0 {
		puts += " " + <-asked
	}
	return strings.TrimSpace(puts), receipt
}

func TestEachOutputGoesToItsOwnURL(t *testing.T) {
	spec := &job.Spec{Launch: job.Launch{ReturnChanged: true}}
	puts, receipt := uploadFiles(t, spec, "7.out a.txt d/b d/own e/c rest",
		"=/all", "{task}.out=/n{task}", "*.txt=/texts", "d=/dir", "d/own=/own", "e=/into/")
	if puts != "/n7 /texts/a.txt /dir/b /own /into/e/c /all/rest" || receipt.Error != "" {
		t.Errorf("wrote %s, with %+v", puts, receipt)
	}
	if puts, receipt := uploadFiles(t, spec, "a b", "a=/one", "b=/one"); puts != "/one" || !strings.Contains(receipt.Error, "both") {
		t.Errorf("two files for one URL: wrote %s, with %+v", puts, receipt)
	}
}

func TestAnUploadGoesOnFromTheFileThatFailed(t *testing.T) {
	puts, receipt := uploadFiles(t, &job.Spec{Outputs: []string{"*"}}, "a flaky z", "=/")
	if puts != "/a /flaky /flaky /z" || receipt.Error != "" {
		t.Errorf("wrote %s, with %+v", puts, receipt)
	}
}

func TestALenderUploadsOnlyWhatTheJobAskedFor(t *testing.T) {
	puts, receipt := uploadFiles(t, &job.Spec{Outputs: []string{"out"}}, "index.html out", "=/site")
	if puts != "/site/out" || len(receipt.Warnings) != 1 {
		t.Errorf("wrote %s, with %+v", puts, receipt)
	}
}
