package main

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/net/webdav"

	"forage/internal/tests/e2e"
)

// TestStorage runs scripts against MinIO and a WebDAV server. The scripts share the first, and each has a bucket of its own:
//
//	s3 make BUCKET
//	s3 put BUCKET KEY FILE
//	s3 get BUCKET KEY       print an object
//	s3 ls BUCKET PREFIX     print the keys
func TestStorage(t *testing.T) {
	t.Parallel()
	server := e2e.StartMinIO(t)
	files, _ := filepath.Glob("testdata/storage/*.txtar") // the pattern is valid
	e2e.Scripts{
		Files: files,
		Setup: func(env *testscript.Env) error {
			env.Setenv("AWS_ENDPOINT_URL", server.Endpoint)
			env.Setenv("ACCOUNT", e2e.ServerUser)
			env.Setenv("PASSWORD", e2e.ServerPassword)
			forbidOtherHosts(t, env)
			return serveWeb(env)
		},
		Commands: map[string]func(*testscript.TestScript, bool, []string){
			"s3": func(ts *testscript.TestScript, _ bool, args []string) { ts.Check(useS3(t, ts, server.Client, args)) },
		},
	}.Run(t)
}

// forbidOtherHosts gives a script a proxy that fails the test. Only requests to loopback pass it by, so a mistake cannot reach
// Amazon or Docker Hub.
func forbidOtherHosts(t *testing.T, env *testscript.Env) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a command has asked for %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	env.Defer(proxy.Close)
	env.Setenv("HTTP_PROXY", proxy.URL)
	env.Setenv("HTTPS_PROXY", proxy.URL)
}

func useS3(t *testing.T, ts *testscript.TestScript, client *minio.Client, args []string) error {
	switch ctx, bucket := t.Context(), args[1]; args[0] {
	case "make":
		return client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{})
	case "put":
		_, err := client.FPutObject(ctx, bucket, args[2], ts.MkAbs(args[3]), minio.PutObjectOptions{})
		return err
	case "get":
		object, err := client.GetObject(ctx, bucket, args[2], minio.GetObjectOptions{})
		if err == nil {
			_, err = io.Copy(ts.Stdout(), object)
		}
		return err
	default:
		keys := ts.Stdout()
		for object := range client.ListObjectsIter(ctx, bucket, minio.ListObjectsOptions{Prefix: args[2], Recursive: true}) {
			ts.Check(object.Err)
			fmt.Fprintln(keys, object.Key)
		}
		return nil
	}
}

// serveWeb serves the script's folder "web" by WebDAV over TLS, at $WEB. It wants the password, or that as the query sig. It
// notes each request in web.requests. While the file web.refuse holds a status, that is the answer to every PUT.
func serveWeb(env *testscript.Env) error {
	dir := filepath.Join(env.WorkDir, "web")
	requests, err := os.Create(dir + ".requests")
	if err != nil {
		return err
	}
	files := &webdav.Handler{FileSystem: webdav.Dir(dir), LockSystem: webdav.NewMemLS()}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(requests, r.Method, r.URL.Path)
		refusal, _ := os.ReadFile(dir + ".refuse")
		status, _ := strconv.Atoi(strings.TrimSpace(string(refusal)))
		switch _, password, _ := r.BasicAuth(); {
		case password != e2e.ServerPassword && r.URL.Query().Get("sig") != e2e.ServerPassword:
			w.WriteHeader(http.StatusUnauthorized)
		case status != 0 && r.Method == http.MethodPut:
			w.WriteHeader(status)
		default:
			files.ServeHTTP(w, r)
		}
	}))
	env.Defer(func() {
		server.Close()
		_ = requests.Close()
	})
	env.Setenv("WEB", server.URL)
	env.Setenv("WEB_HOST", server.Listener.Addr().String())
	env.Setenv("SSL_CERT_FILE", dir+".pem")
	return os.WriteFile(dir+".pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o644)
}
