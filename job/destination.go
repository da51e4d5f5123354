package job

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

const (
	maxDestinations = 1000
	maxURLBytes     = 8192
)

// Destination is a place on a server to which the home writes outputs, as the job's owner. What goes there does not go to
// the job's folder.
type Destination struct {
	// Path is the output that goes there. Without one, all outputs go below the URL that have no destination of their own.
	Path string `cbor:"1,keyasint,omitempty" json:"path,omitempty"`
	// URL begins with https://, http:// or s3://, and has neither a login nor a query. It and Path may hold placeholders.
	URL string `cbor:"2,keyasint" json:"url"`
	// Endpoint is the URL of the S3 service. Without one it is Amazon's.
	Endpoint string `cbor:"3,keyasint,omitempty" json:"endpoint,omitempty"`
	// Access names the entry of the submission's secret values that has the credentials, as JSON.
	Access string `cbor:"4,keyasint,omitempty" json:"access,omitempty"`
}

// Delivers reports whether the home writes any of the outputs unasked: to the job's folder, or to a destination.
func (s *Spec) Delivers() bool { return s.Folder != "" || len(s.Destinations) > 0 }

// DeliversAll reports whether it writes all of them.
func (s *Spec) DeliversAll() bool {
	hasDestination := func(output string) bool {
		return slices.ContainsFunc(s.Destinations, func(d Destination) bool { return path.Clean(d.Path) == path.Clean(output) })
	}
	if s.Folder != "" || hasDestination("") {
		return true
	}
	stays := func(output string) bool { return output != "" && !hasDestination(output) }
	return s.Delivers() && !s.ReturnChanged && !slices.ContainsFunc(s.Outputs, stays) && !stays(s.Stdout) && !stays(s.Stderr)
}

func (s *Spec) validateDestinations() error {
	if len(s.Destinations) > maxDestinations {
		return fmt.Errorf("the job has %d destinations and the limit is %d; send a folder to one URL",
			len(s.Destinations), maxDestinations)
	} else if len(s.Destinations) > 0 && s.InPlace {
		return errors.New("a job that runs in place writes only to its folder, so its results cannot go to a URL; " +
			"let the job travel, or have it copy them itself")
	}
	taken := map[string]bool{}
	for _, d := range s.Destinations {
		if err := d.validate(); err != nil {
			return err
		} else if taken[path.Clean(d.Path)] {
			return fmt.Errorf("two destinations take %s; keep one", cmp.Or(d.Path, "all outputs"))
		}
		taken[path.Clean(d.Path)] = true
	}
	return nil
}

// validate quotes no URL, since one that is refused may hold a secret.
func (d *Destination) validate() error {
	scheme, rest, _ := strings.Cut(d.URL, "://")
	host, _, _ := strings.Cut(rest, "/")
	switch {
	case !slices.Contains([]string{"https", "http", "s3"}, scheme) || host == "":
		return errors.New("a destination's URL must begin with https://, http:// or s3://, and name a server or a bucket")
	case strings.Contains(host, "@") || scheme != "s3" && strings.ContainsAny(rest, "?#") || strings.ContainsAny(d.Endpoint, "@?#"):
		return errors.New("a destination's URL and endpoint are shown, so they may hold no login or query; put those in its access")
	case d.Path != "" && !isLocal(d.Path):
		return fmt.Errorf("output %.200q lies outside the task's directory; give a relative path with no .. in it", d.Path)
	}
	return cmp.Or(
		checkLength("the path of a destination", maxPathBytes, d.Path),
		checkLength("the URL of a destination", maxURLBytes, d.URL, d.Endpoint),
		checkLength("the name of a destination's access", maxNameBytes, d.Access),
	)
}
