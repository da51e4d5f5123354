package job

import (
	"strings"
	"testing"
)

func TestADestinationShowsNoSecretAndStaysInTheTask(t *testing.T) {
	for want, destinations := range map[string][]Destination{
		"must begin with":   {{URL: "ftp://host/secret"}},
		"no login or query": {{URL: "https://ada:secret@host/a"}},
		"put those in its":  {{URL: "https://host/a?sig=secret"}},
		"are shown":         {{URL: "s3://bucket", Endpoint: "https://ada:secret@host"}},
		"lies outside":      {{URL: "s3://bucket", Path: "../up"}},
		"take all outputs":  {{URL: "s3://bucket"}, {URL: "s3://other"}},
	} {
		spec := fullSpec()
		spec.Destinations = destinations
		if err := spec.Validate(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v gives %v", destinations, err)
		}
	}
}

func TestOutputsWithNoPlaceToGoAreNotDelivered(t *testing.T) {
	one := []Destination{{Path: "a"}}
	for i, c := range []struct {
		spec Spec
		all  bool
	}{
		{Spec{Outputs: []string{"a"}}, false},
		{Spec{Outputs: []string{"./a"}, Destinations: one}, true},
		{Spec{Outputs: []string{"a", "b"}, Destinations: one}, false},
		{Spec{Outputs: []string{"a", "b"}, Destinations: one, Folder: "/results"}, true},
		{Spec{Outputs: []string{"a"}, Destinations: one, Launch: Launch{Stderr: "log"}}, false},
		{Spec{Destinations: one, Launch: Launch{ReturnChanged: true}}, false},
		{Spec{Destinations: []Destination{{}}, Launch: Launch{ReturnChanged: true}}, true},
	} {
		if c.spec.DeliversAll() != c.all {
			t.Errorf("case %d: DeliversAll is not %v", i, c.all)
		}
	}
}
