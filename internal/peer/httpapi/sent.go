package httpapi

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"forage/api"
	"forage/internal/peer/service"
)

// This file passes the requests about a sent job on to the site that keeps it.

// isForVisitors reports whether a route is open to the users of a site whose jobs this one keeps.
func isForVisitors(pattern string) bool {
	_, path, _ := strings.Cut(pattern, " ")
	return strings.HasPrefix(path, "/v1/jobs") || path == "/v1/previews" || path == "/v1/files/{cid}" || readsData(pattern)
}

func readsData(pattern string) bool {
	return pattern == "GET /v1/data/{ref}" || pattern == "GET /v1/data/{ref}/content"
}

// handle runs a route's own handler, unless the request is about a sent job.
func (h *handlers) handle(route route, w http.ResponseWriter, r *request) (err error) {
	if r.caller.IsVisitor() && !isForVisitors(route.pattern) {
		return service.Refuse(api.CodeForbidden, "a user of another site may ask only about the jobs that this one keeps for them")
	}
	var sent *service.Sent
	if name := r.jobName(); name != "" {
		sent, err = h.Sent.Find(r.Context(), r.caller, name)
	} else if readsData(route.pattern) {
		sent = h.Sent.FindResult(r.caller, r.ref())
	}
	if err != nil {
		return err
	} else if sent == nil {
		return route.handle(w, r)
	}
	switch route.pattern {
	case "GET /v1/jobs/{id}/wait":
		return reply(func(r *request) (api.Job, error) {
			return h.Sent.Wait(r.Context(), sent, func() (api.Job, error) { return askKeeper[api.Job](sent, r) })
		})(w, r)
	case "GET /v1/jobs/{id}/details":
		return reply(func(r *request) (api.Details, error) { return h.sentDetails(sent, r) })(w, r)
	case "POST /v1/jobs/{id}/retry":
		return reply(func(r *request) (api.Job, error) { return h.Sent.Retry(r.Context(), r.caller, sent, &api.Repair{}) })(w, r)
	case "POST /v1/jobs/{id}/repair":
		return reply(func(r *request) (api.Job, error) { return h.repairSent(sent, r) })(w, r)
	case "POST /v1/jobs/{id}/stream":
		if err := sent.MayStream(r.caller); err != nil {
			return err
		}
	}
	return h.passOn(sent, w, r)
}

func (h *handlers) sentDetails(sent *service.Sent, r *request) (api.Details, error) {
	theirs, err := askKeeper[api.Details](sent, r)
	if err != nil {
		return theirs, h.Sent.Explain(sent, err)
	}
	return h.Sent.Details(r.Context(), r.caller, sent, &theirs)
}

func (h *handlers) repairSent(sent *service.Sent, r *request) (api.Job, error) {
	repair, err := readDescription[api.Repair](r.Body)
	if err != nil {
		return api.Job{}, err
	}
	return h.Sent.Retry(r.Context(), r.caller, sent, repair)
}

// atKeeper returns a request's URL at a job's keeper.
func atKeeper(sent *service.Sent, r *request) *url.URL {
	path := r.URL.Path
	if name := r.jobName(); name != "" {
		path = "/v1/jobs/" + sent.Name + strings.TrimPrefix(path, "/v1/jobs/"+name)
	}
	return &url.URL{Scheme: "http", Host: "forage", Path: path, RawQuery: r.URL.RawQuery}
}

// askKeeper passes on a request without a body, and reads the answer.
func askKeeper[T any](sent *service.Sent, r *request) (answer T, err error) {
	passed := &http.Request{Method: r.Method, URL: atKeeper(sent, r), Header: http.Header{}}
	response, err := sent.Visitor.Transport.RoundTrip(passed.WithContext(r.Context()))
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	body := json.NewDecoder(io.LimitReader(response.Body, 2*maxSubmissionBytes))
	if response.StatusCode != http.StatusOK {
		refusal := &api.Error{Status: response.StatusCode}
		return answer, errors.Join(body.Decode(refusal), refusal)
	}
	err = body.Decode(&answer)
	return answer, err
}

// passOn carries a request and its answer as they are, even a log that is followed or a stream to a task. Of the headers only
// those of the API pass, so a browser's cookies stay here, and the keeper can set none and send no page.
func (h *handlers) passOn(sent *service.Sent, w http.ResponseWriter, r *request) (err error) {
	proxy := &httputil.ReverseProxy{
		Transport: sent.Visitor.Transport, FlushInterval: -1, ErrorLog: slog.NewLogLogger(h.log.Handler(), slog.LevelDebug),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL, p.Out.Host, p.Out.Header = atKeeper(sent, r), "", http.Header{}
			if strings.HasSuffix(r.Pattern, "/stream") {
				p.Out.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"forage-stream"}}
			}
		},
		ModifyResponse: func(response *http.Response) error {
			maps.DeleteFunc(response.Header, func(name string, _ []string) bool {
				return !strings.HasPrefix(name, "Forage-") && !slices.Contains(passedHeaders, name)
			})
			if response.StatusCode >= http.StatusMultipleChoices && response.StatusCode < http.StatusBadRequest ||
				response.StatusCode == http.StatusServiceUnavailable {
				return errors.New(response.Status)
			} else if !strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") {
				response.Header.Set("Content-Type", "application/octet-stream")
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, failure error) { err = h.Sent.Explain(sent, failure) },
	}
	proxy.ServeHTTP(w, r.Request)
	return err
}

var passedHeaders = []string{"Content-Type", "Content-Length", "Connection", "Upgrade"}
