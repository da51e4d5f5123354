package web

import (
	"cmp"
	"context"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"time"

	"forage/api"
	"forage/internal/apiwire"
)

// A browser streams to disk only what it fetches by a plain URL, with no header of the page's. So a page first asks for a
// URL that stands for one download, and works once.

const (
	downloadWaits = 30 * time.Second
	// maxDownloads bounds the URLs of one session that have not been used. A further one ends the oldest.
	maxDownloads = 16
)

type download struct {
	token   secret
	expires time.Time
	// target is the API's URL, and name is what the browser is to call the file.
	target, name string
}

// offer answers with the URL of a download from one of a job's routes.
func (s *sessions) offer(route string) sessionHandler {
	return func(w http.ResponseWriter, r *http.Request, _ *grant) {
		given, passed := r.URL.Query(), url.Values{}
		for _, name := range []string{"task", "attempt", "stream", "number"} {
			passed.Set(name, given.Get(name))
		}
		d := download{
			token: newSecret(), expires: time.Now().Add(downloadWaits), name: cmp.Or(given.Get("name"), "download"),
			target: "/v1/jobs/" + url.PathEscape(r.PathValue("id")) + route + "?" + passed.Encode(),
		}
		s.addDownload(bearer(r), d)
		apiwire.Answer(w, http.StatusOK, struct {
			URL string `json:"url"`
		}{"downloads/" + d.token.text})
	}
}

func (s *sessions) addDownload(sessionToken string, d download) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.lookUp(sessionToken, true); g != nil {
		g.downloads = append(g.downloads[max(len(g.downloads)+1-maxDownloads, 0):], d)
	}
}

// takeDownload returns the download of a token with its session, once.
func (s *sessions) takeDownload(token string) (taken download, session grant, ok bool) {
	digest := secretOf(token).digest
	isIt := func(d download) bool { return d.token.digest == digest }
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.first(func(g *grant) bool { return slices.ContainsFunc(g.downloads, isIt) })
	if g == nil {
		return download{}, grant{}, false
	}
	taken = g.downloads[slices.IndexFunc(g.downloads, isIt)]
	g.downloads = slices.DeleteFunc(g.downloads, isIt)
	return taken, *g, time.Now().Before(taken.expires)
}

func (s *sessions) deliver(w http.ResponseWriter, r *http.Request) {
	d, session, ok := s.takeDownload(r.PathValue("token"))
	if !ok {
		refuse(w, http.StatusGone, api.CodeNotSignedIn,
			"This download has been used or has expired. Start it again from its job's page.")
		return
	}
	call, err := http.NewRequestWithContext(r.Context(), http.MethodGet, d.target, http.NoBody)
	if err != nil {
		refuse(w, http.StatusBadRequest, api.CodeBadRequest, "%.200v", err)
		return
	}
	file := &attachment{ResponseWriter: w, name: d.name, session: session.live}
	session.serve(file, call)
	file.WriteHeader(http.StatusOK) // An empty file has had no Write.
	// A browser ignores trailers, and would take a log that has failed midway for the whole.
	if w.Header().Get(apiwire.TrailerError) != "" {
		panic(http.ErrAbortHandler)
	}
}

// attachment is a response that no browser shows or runs, whatever a task has put into it.
type attachment struct {
	http.ResponseWriter
	name    string
	session context.Context
	begun   bool
}

func (a *attachment) WriteHeader(status int) {
	if a.begun {
		return
	}
	a.begun = true
	header := a.Header()
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	if status == http.StatusOK {
		header.Set("Content-Type", "application/octet-stream")
		header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": a.name}))
	}
	a.ResponseWriter.WriteHeader(status)
}

func (a *attachment) Write(p []byte) (int, error) {
	if err := a.session.Err(); err != nil {
		return 0, err
	}
	a.WriteHeader(http.StatusOK)
	return a.ResponseWriter.Write(p)
}

// Flush must not send the API's headers in place of the attachment's.
func (a *attachment) Flush() {
	a.WriteHeader(http.StatusOK)
	_ = http.NewResponseController(a.ResponseWriter).Flush()
}

func (a *attachment) Unwrap() http.ResponseWriter { return a.ResponseWriter }
