package httpapi

import (
	"bufio"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"forage/api"
	"forage/internal/peer/peertest"
	"forage/internal/peer/service"
	"forage/job"
	"forage/scheduling"
)

type site struct {
	*peertest.Site
	api *API
}

func newSite(t *testing.T) *site {
	s := peertest.New(t)
	s.Settings.Started.Web.Listen = "127.0.0.1:0"
	options := Options{Service: s.Service, Settings: s.Settings, Metrics: http.NotFoundHandler(), Log: slog.New(slog.DiscardHandler)}
	return &site{s, New(t.Context(), options)}
}

// call makes a request such as "GET /v1/peer", and returns its refusal, which is empty for a success.
func (s *site) call(c service.Caller, request, body string) (refusal api.Error) {
	method, target, _ := strings.Cut(request, " ")
	r, answer := httptest.NewRequest(method, target, strings.NewReader(body)), httptest.NewRecorder()
	s.api.Socket.server.Handler.ServeHTTP(answer,
		r.WithContext(withCaller(r.Context(), func() (service.Caller, error) { return c, nil })))
	if answer.Code != http.StatusOK {
		_ = json.Unmarshal(answer.Body.Bytes(), &refusal)
		refusal.Status = answer.Code
	}
	return refusal
}

// These lists repeat the table's levels on purpose, so that opening a route to more callers takes two edits.
const (
	forForeignTasks = `GET /v1/peer, GET /v1/sites, POST /v1/previews, POST /v1/jobs, PUT /v1/files/{cid}, PUT /v1/data/{ref},
		GET /v1/data/{ref}, GET /v1/data/{ref}/content, GET /v1/jobs/{id}, GET /v1/jobs/{id}/details, GET /v1/jobs/{id}/why,
		GET /v1/jobs/{id}/wait, GET /v1/jobs/{id}/progress, GET /v1/jobs/{id}/log, GET /v1/jobs/{id}/outputs,
		GET /v1/jobs/{id}/bundle, POST /v1/jobs/{id}/fetched,
		POST /v1/jobs/{id}/cancel, POST /v1/jobs/{id}/retry, GET /v1/jobs/{id}/running, POST /v1/jobs/{id}/stdin,
		GET /v1/jobs/{id}/failures, GET /v1/jobs/{id}/stats, GET /v1/jobs/{id}/tasks, POST /v1/jobs/{id}/tasks/cancel,
		POST /v1/jobs/{id}/repair, GET /v1/mounts, GET /v1/secrets, GET /v1/ledger, GET /v1/own-task,
		POST /v1/jobs/{id}/requeue,`
	forTheAdmin = `POST /v1/checks, POST /v1/reload, POST /v1/drain, POST /v1/resume, POST /v1/revoke, POST /v1/leave,
		POST /v1/nodes/detect, GET /v1/machines, GET /v1/guests, POST /v1/guests/kill, GET /v1/bans, POST /v1/bans,
		POST /v1/bans/lift, GET /v1/budgets, POST /v1/members/approve, POST /v1/members/unapprove, POST /v1/key, POST /v1/charter,`
)

func TestEachRouteIsOpenOnlyToItsLevel(t *testing.T) {
	s := newSite(t)
	foreign, atHome := s.Task("north", job.Spec{}), s.Task(s.ID, job.Spec{})
	closedToTasks := foreign.Require(service.User).Error()
	for _, route := range (&handlers{}).routes() {
		if route.pattern == "/" {
			continue
		}
		forForeign, forAdmin := strings.Contains(forForeignTasks, route.pattern+","), strings.Contains(forTheAdmin, route.pattern+",")
		forHomeTasks := forForeign || strings.Contains(route.pattern, "/v1/jobs") || strings.Contains(route.pattern, "/v1/data")
		request := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(route.pattern, "x")
		for who, isWrong := range map[string]bool{
			"a foreign task": (s.call(foreign, request, "").Message != closedToTasks) != forForeign,
			"a task at home": (s.call(atHome, request, "").Message != closedToTasks) != forHomeTasks,
			"a user":         (s.call(s.Ada, request, "").Code == api.CodeNotAdmin) != forAdmin,
			"the admin":      s.call(s.Admin, request, "").Status == http.StatusForbidden,
			"nobody":         s.call(service.Caller{}, request, "").Status != http.StatusForbidden,
		} {
			if isWrong {
				t.Errorf("%s treats %s wrongly", route.pattern, who)
			}
		}
	}
}

func TestAMalformedParameterIsRefusedOnEveryRoute(t *testing.T) {
	s := newSite(t)
	for _, route := range (&handlers{}).routes() {
		request := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(route.pattern, "x")
		for name, kind := range route.parameters {
			for _, value := range map[parameterKind][]string{number: {"-1", "1.5", "x"}, onOff: {"yes", "2"}}[kind] {
				refusal := s.call(s.Admin, request+"?"+name+"="+value, "")
				if refusal.Code != api.CodeBadRequest || !strings.HasPrefix(refusal.Message, name+" must be") {
					t.Errorf("%s with %s=%s: %+v", request, name, value, refusal)
				}
			}
		}
	}
}

func TestSwitchesAreReadAsClientsSpellThem(t *testing.T) {
	s := newSite(t)
	for query, want := range map[string]bool{
		"evict=true": true, "evict=True": true,
		"evict=1": true, "evict=False": false, "": false,
	} {
		refusal := s.call(s.Admin, "POST /v1/drain?"+query, "")
		if drain, err := s.Store.Drain(t.Context()); err != nil || refusal.Status != 0 || drain.Evict != want {
			t.Errorf("%q gave %+v, %+v, %v", query, drain, refusal, err)
		}
	}
}

func TestAnUnknownRouteHasACode(t *testing.T) {
	s := newSite(t)
	if refusal := s.call(s.Ada, "DELETE /v1/peer", ""); refusal.Status != http.StatusNotFound ||
		refusal.Code != api.CodeNoSuchRoute {
		t.Errorf("got %+v", refusal)
	}
}

func TestSubmissionsPastALimitAreRefusedWithTheLimit(t *testing.T) {
	s := newSite(t)
	const a, b = `"aaaaaaaaaa"`, `"bbbbbbbbbb"`
	for want, body := range map[string]string{
		"over 64M":                 `{"command": ["` + strings.Repeat("x", maxSubmissionBytes) + `"]}`,
		"the limit is 10000000":    `{"command": ["x"], "array": [{"last": 2000000000, "step": 1}]}`,
		`unknown field "owner"`:    `{"command": ["x"], "owner": "root"}`,
		"the limit is 250000":      `{"command": ["x"], "after": [` + strings.Repeat(`"a",`, 1<<18) + `"a"]}`,
		"merge them in stages":     `{"command": ["x"], "inputs": [` + strings.Repeat(`{"path": ".", "from": "a"},`, 12_000) + `{}]}`,
		"cannot be a new job's ID": `{"command": ["x"], "id": "last"}`,
		"cycle: a after b after a": `{"steps": [{"name": "a", "id": ` + a + `, "after": [` + b + `]}, ` +
			`{"name": "b", "id": ` + b + `, "after": [` + a + `]}]}`,
		"awaits its own workflow":        `{"id": ` + a + `, "steps": [{"name": "a", "after": [` + a + `]}]}`,
		"step b: the job has no command": `{"steps": [{"name": "a", "command": ["x"]}, {"name": "b"}]}`,
		"cores must be between":          `{"command": ["x"], "cores": 9000000000000000000}`,
		"cannot be read":                 `{"command": ["x"], "env": ` + strings.Repeat("[", 20_000) + `]}`,
		"the limit is 1000":              `{"command": ["x"], "sites": [` + strings.Repeat(`"a",`, 1000) + `"a"]}`,
		"dialect":                        `{"command": ["x"], "dialect": "` + strings.Repeat("x", 9<<20) + `"}`,
	} {
		if refusal := s.call(s.Ada, "POST /v1/jobs", body); !strings.Contains(refusal.Message, want) || refusal.Status >= 500 {
			t.Errorf("%.60s: want %q, got %.300v", body, want, refusal)
		}
	}
}

func FuzzSubmission(f *testing.F) {
	f.Add(`{"command": ["a{task}"], "array": [{"first": 1, "last": 2, "step": 1}],
		"inputs": [{"path": "{task}", "per_task": ["a"]}]}`)
	f.Add(`{"steps": [{"name": "a", "id": "aaaaaaaaaa", "command": ["x"]}, {"command": ["y"], "after": ["aaaaaaaaaa"]}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		submission, err := readDescription[api.Submission](io.NopCloser(strings.NewReader(body)))
		if err != nil {
			return
		}
		s := peertest.New(t)
		preview, err := s.Submissions.Preview(t.Context(), s.Ada, submission)
		if err != nil {
			if refusal := s.Explain(t.Context(), err); refusal.Code == api.CodeInternal {
				t.Fatal(refusal)
			}
		} else if len(preview.Steps) == 0 {
			if task := preview.Spec.Task(preview.Spec.Array.Index(0)); task.Cores < 1 || task.Time <= 0 || len(task.Command) == 0 {
				t.Fatalf("accepted %+v", task)
			}
		}
	})
}

func TestEachUsersConnectionsAreLimitedApart(t *testing.T) {
	var c connections
	var last net.Conn
	for range maxConnections {
		last = new(net.UnixConn)
		if !c.admit(last, 1000) {
			t.Fatal("refused below the limit")
		}
	}
	if c.admit(new(net.UnixConn), 1000) || !c.admit(new(net.UnixConn), 1001) {
		t.Fatal("the limit is not per user")
	}
	c.changed(last, http.StateClosed)
	if !c.admit(new(net.UnixConn), 1000) {
		t.Fatal("a closed connection still counts")
	}
}

func TestARequestDoesNotOutlastItsAttempt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	attempt := s.Running("north", job.Spec{})
	go s.api.Gate.Serve()
	ours, theirs := net.Pipe()
	defer ours.Close()
	_ = ours.SetDeadline(time.Now().Add(time.Minute))
	s.api.Gate.Admit("north", attempt.ID, theirs)
	// The peer asks for the body only once it has let the request in.
	_, err := io.WriteString(ours, "POST /v1/jobs HTTP/1.1\r\nHost: home\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
	answers := bufio.NewReader(ours)
	if line, _ := answers.ReadString('\n'); err != nil || !strings.Contains(line, "100 Continue") {
		t.Fatalf("got %q, %v", line, err)
	}
	attempt.Phase, attempt.Lost = job.PhaseEnded, true
	s.Commit(&scheduling.Changes{Attempts: []scheduling.Attempt{attempt}})
	if rest, err := io.ReadAll(answers); err != nil || strings.TrimSpace(string(rest)) != "" {
		t.Errorf("the peer did not simply hang up: %q, %v", rest, err)
	}
}
