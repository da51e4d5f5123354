package httpapi

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"forage/api"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/peer/peertest"
	"forage/internal/peer/service"
	"forage/job"
)

// visitor returns a user of north, whose jobs the site keeps.
func (s *site) visitor(t *testing.T, name string) service.Caller {
	s.Settings.Current().Lending.KeepJobsFor = []string{"north"}
	caller, err := s.Keeping.Visitor(t.Context(), "north", name)
	meshtest.Must(t, err)
	return caller
}

func TestAVisitorGetsAtNothingButTheirOwnJobs(t *testing.T) {
	s := newSite(t)
	if _, err := s.Keeping.Visitor(t.Context(), "north", "ann"); err == nil || !strings.Contains(err.Error(), "keep_jobs_for") {
		t.Fatalf("a site that is not listed gets %v", err)
	}
	// Both have the name of a user here, or of its admin.
	namesake, root := s.visitor(t, peertest.Ada), s.visitor(t, "root")
	if refusal := s.call(root, "POST /v1/jobs", `{"id": "0123456789", "command": ["true"]}`); refusal.Status != 0 {
		t.Fatalf("got %+v", refusal)
	}
	adas := s.Running("south", job.Spec{}).ID.Job
	for _, route := range (&handlers{}).routes() {
		if route.pattern == "/" || strings.HasSuffix(route.pattern, " /v1/jobs") || route.pattern == "POST /v1/previews" ||
			route.pattern == "PUT /v1/files/{cid}" {
			continue
		}
		for caller, id := range map[*service.Caller]string{&root: string(adas), &namesake: "0123456789"} {
			request := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(route.pattern, id)
			if refusal := s.call(*caller, request, "{}"); refusal.Status < http.StatusBadRequest ||
				refusal.Status != http.StatusForbidden && !strings.Contains(request, "/v1/jobs/") && !strings.Contains(request, "/v1/data/") {
				t.Errorf("%s gave %+v", request, refusal)
			}
		}
	}
	listed, err := s.Jobs.List(t.Context(), namesake, api.Filter{Limit: 10})
	if err != nil || len(listed) > 0 {
		t.Errorf("another visitor lists %+v, %v", listed, err)
	}
}

func TestAVisitorsJobUsesNothingOfTheKeepingSitesMachine(t *testing.T) {
	s := newSite(t)
	for want, spec := range map[string]job.Spec{
		"in place":           {InPlace: true},
		"not copied":         {World: job.World{Mounts: []job.Mount{{Path: "/etc"}}}},
		"reach a port":       {Launch: job.Launch{Reach: []uint16{22}}},
		"to a URL":           {Destinations: []job.Destination{{URL: "s3://bucket/anywhere"}}},
		"has no reservation": {Reservation: "0123456789"},
	} {
		spec.Command = []string{"true"}
		body, err := json.Marshal(api.Submission{Spec: spec})
		meshtest.Must(t, err)
		if refusal := s.call(s.visitor(t, "ann"), "POST /v1/jobs", string(body)); !strings.Contains(refusal.Message, want) {
			t.Errorf("want %q, got %+v", want, refusal)
		}
	}
}

func TestASiteThatIsNoLongerListedCanHaveNothingRunAgain(t *testing.T) {
	s := newSite(t)
	ann := s.visitor(t, "ann")
	s.call(ann, "POST /v1/jobs", `{"id": "0123456789", "command": ["true"]}`)
	s.Settings.Current().Lending.KeepJobsFor = nil
	if refusal := s.call(ann, "POST /v1/jobs/0123456789/cancel", ""); refusal.Status != 0 {
		t.Fatalf("cancel gave %+v", refusal)
	}
	for _, order := range []string{"retry", "release"} {
		if refusal := s.call(ann, "POST /v1/jobs/0123456789/"+order, ""); !strings.Contains(refusal.Message, "keep_jobs_for") {
			t.Errorf("%s gave %+v", order, refusal)
		}
	}
}
