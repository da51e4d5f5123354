package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"forage/api"
	"forage/job"
)

// calls are the routes of the API that every session may use as they are. None submits or updates a job, reads its files or
// changes the site, so a stolen session runs no command of its own.
var calls = []string{
	"GET /v1/peer", "GET /v1/status", "GET /v1/sites", "GET /v1/usage", "GET /v1/history", "GET /v1/jobs",
	"GET /v1/jobs/{id}/details", "GET /v1/jobs/{id}/why", "GET /v1/jobs/{id}/log",
	"GET /v1/jobs/{id}/tasks", "GET /v1/jobs/{id}/failures", "GET /v1/jobs/{id}/stats",
	"POST /v1/jobs/{id}/cancel", "POST /v1/jobs/{id}/tasks/cancel", "POST /v1/jobs/{id}/retry",
	"POST /v1/jobs/{id}/hold", "POST /v1/jobs/{id}/release",
	"GET /v1/members", "GET /v1/guests", "GET /v1/bans", "GET /v1/budgets",
}

// orders are the routes that change the site. The API also checks that the session is an admin's.
var orders = []string{
	"POST /v1/guests/kill", "POST /v1/bans", "POST /v1/bans/lift", "POST /v1/drain", "POST /v1/resume", "POST /v1/members/approve",
}

// routeCalls adds all the ways by which a session reaches the API.
func (s *sessions) routeCalls(mux *http.ServeMux) {
	for _, pattern := range calls {
		mux.Handle(pattern, s.signedIn(forward))
	}
	for _, pattern := range orders {
		mux.Handle(pattern, s.signedIn(needing(api.RightAdmin, forward)))
	}
	mux.Handle("POST /v1/jobs/{id}/repair", s.signedIn(repair))
	mux.Handle("GET /v1/jobs/{id}/outputs/files", s.signedIn(needing(api.RightDownloads, forward)))
	mux.Handle("POST /downloads/jobs/{id}/log", s.signedIn(s.offer("/log")))
	for _, route := range []string{"/outputs/file", "/outputs/zip"} {
		mux.Handle("POST /downloads/jobs/{id}"+route, s.signedIn(needing(api.RightDownloads, s.offer(route))))
	}
	mux.HandleFunc("GET /downloads/{token}", s.deliver)
}

func forward(w http.ResponseWriter, r *http.Request, session *grant) { session.serve(w, r) }

func needing(right api.Right, next sessionHandler) sessionHandler {
	return func(w http.ResponseWriter, r *http.Request, session *grant) {
		if slices.Contains(session.Allows, right) {
			next(w, r, session)
		} else {
			refuse(w, http.StatusForbidden, api.CodeForbidden,
				"this sign-in does not allow that; open the link that `forage web --allow %s` prints", right)
		}
	}
}

// retryForm is what a user has typed. The needs are read here, so that a page takes the same spellings as the commands.
type retryForm struct {
	Tasks  string `json:"tasks"`
	Cores  string `json:"cores"`
	Memory string `json:"memory"`
	Disk   string `json:"disk"`
	Time   string `json:"time"`
}

func (f *retryForm) resize() (r job.Resize, err error) {
	typed := func(text string) string { return cmp.Or(strings.TrimSpace(text), "0") }
	var badMemory, badDisk, badTime error
	r.Cores, err = strconv.Atoi(typed(f.Cores))
	if err != nil || r.Cores < 0 {
		err = fmt.Errorf("%.40q is not a number of cores; give a whole number, like 4", f.Cores)
	}
	r.Memory, badMemory = job.ParseBytes(typed(f.Memory))
	r.Disk, badDisk = job.ParseBytes(typed(f.Disk))
	r.Time, badTime = job.ParseDuration(typed(f.Time))
	return r, errors.Join(err, badMemory, badDisk, badTime)
}

// repair writes the API's request itself, so that nothing else that a repair can carry, such as new files, comes from a page.
func repair(w http.ResponseWriter, r *http.Request, session *grant) {
	const maxFormBytes = 1 << 20
	form, ok := readBody[retryForm](w, r, maxFormBytes)
	if !ok {
		return
	}
	resize, err := form.resize()
	if err != nil {
		refuse(w, http.StatusBadRequest, api.CodeBadRequest, "%.600v", err)
		return
	}
	body, _ := json.Marshal(api.Repair{Tasks: form.Tasks, Resize: resize}) // Texts and numbers always encode.
	r = r.Clone(r.Context())
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	if resize == (job.Resize{}) {
		forward(w, r, session)
	} else {
		needing(api.RightResize, forward)(w, r, session)
	}
}
