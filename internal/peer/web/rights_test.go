package web

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"forage/api"
	"forage/internal/apiwire"
)

// mirror stands for the API, and answers with the request that has reached it.
var mirror = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "text/html")
	fmt.Fprintf(w, "reached %s %s %s", r.Method, r.URL, body)
})

func TestAPageHasOnlyTheRightsOfItsLink(t *testing.T) {
	var all sessions
	plain := openSession(&all, "ann", mirror)
	downloads, resize := openSession(&all, "ann", mirror, api.RightDownloads), openSession(&all, "ann", mirror, api.RightResize)
	const repair = "POST /v1/jobs/x/repair"
	for _, c := range []struct {
		call, token, body string
		status            int
		says              string
	}{
		{repair, plain, `{"tasks": "3,7-9", "memory": " "}`, 200, `repair {"tasks":"3,7-9"}`},
		{repair, plain, `{"memory": "2G"}`, 403, "forage web --allow resize"},
		{repair, downloads, `{"time": "1h"}`, 403, "forage web --allow resize"},
		{
			repair, resize, `{"cores": "2", "memory": "1k", "disk": "2K", "time": "1s"}`,
			200, `{"cores":2,"memory_bytes":1024,"disk_bytes":2048,"time_ns":1000000000}`,
		},
		{repair, resize, `{"memory": "lots"}`, 400, "like 512M"},
		{repair, resize, `{"cores": "-1"}`, 400, "a whole number"},
		{repair, resize, `{"refresh": {"inputs": []}}`, 400, "unknown field"},
		{repair, plain, `{"memory_bytes": 1024}`, 400, "unknown field"},
		{repair, resize, `{} {"refresh": {}}`, 200, "repair {}"},
		{repair, resize, `{"tasks": "` + strings.Repeat("1,", 1<<20) + `"}`, 400, "too large"},
		{"POST /downloads/jobs/x/log", plain, "", 200, "downloads/"},
		{"POST /downloads/jobs/x/log", "", "", 401, "not signed in"},
		{"POST /downloads/jobs/x/outputs/zip", resize, "", 403, "forage web --allow downloads"},
		{"POST /downloads/jobs/x/outputs/file", plain, "", 403, "forage web --allow downloads"},
		{"GET /v1/jobs/x/outputs/files", plain, "", 403, "forage web --allow downloads"},
		{"GET /v1/jobs/x/outputs/files", downloads, "", 200, "reached"},
		{"GET /v1/jobs/x/outputs/file?number=1", downloads, "", 404, ""},
		{"GET /v1/jobs/x/file?path=secret", downloads, "", 404, ""},
	} {
		got := ask(&all, c.call, c.token, c.body)
		if said := got.Body.String(); got.Code != c.status || !strings.Contains(said, c.says) || strings.Contains(said, `"refresh":`) {
			t.Errorf("%s %.60s: want %d %s, got %d %s", c.call, c.body, c.status, c.says, got.Code, said)
		}
	}
}

func offered(t *testing.T, all *sessions, token, target string) (call string) {
	t.Helper()
	var answer struct{ URL string }
	if err := json.NewDecoder(ask(all, "POST /downloads/jobs/"+target, token, "").Body).Decode(&answer); err != nil {
		t.Fatal(err)
	}
	return "GET /" + answer.URL
}

func TestADownloadIsAnAttachmentThatWorksOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all sessions
		token := openSession(&all, "ann", mirror)
		expectGone := func(what, call string) {
			t.Helper()
			if got := ask(&all, call, "", ""); got.Code != http.StatusGone {
				t.Errorf("%s: got %d %s", what, got.Code, got.Body)
			}
		}
		call := offered(t, &all, token, "x%2Foutputs%3F/log?task=3&follow=true&name=a%22%0D%0A.html")
		got := ask(&all, call, "", "")
		if want := "reached GET /v1/jobs/x%2Foutputs%3F/log?attempt=&number=&stream=&task=3 "; got.Body.String() != want {
			t.Errorf("got %s", got.Body)
		}
		for name, want := range map[string]string{
			"Content-Type": "application/octet-stream", "Content-Disposition": "attachment; filename*=utf-8''a%22%0D%0A.html",
			"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox; default-src 'none'",
		} {
			if value := got.Header().Get(name); value != want {
				t.Errorf("%s is %q", name, value)
			}
		}
		expectGone("a second use", call)

		call = offered(t, &all, token, "x/log")
		for range maxDownloads {
			offered(t, &all, token, "x/log")
		}
		expectGone("past the limit", call)
		call = offered(t, &all, token, "x/log")
		time.Sleep(downloadWaits)
		expectGone("too late", call)
		call = offered(t, &all, token, "x/log")
		ask(&all, "DELETE /session", token, "")
		expectGone("after signing out", call)
	})
}

func TestALogThatFailsMidwayIsNotTakenForTheWhole(t *testing.T) {
	var all sessions
	token := openSession(&all, "ann", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "the first half")
		w.Header().Set(apiwire.TrailerError, "the lender has gone")
	}))
	call := offered(t, &all, token, "x/log")
	defer func() {
		if recover() != http.ErrAbortHandler { //nolint:errorlint // The server compares it in this way too.
			t.Error("the response ended cleanly")
		}
	}()
	ask(&all, call, "", "")
}
