// Package apiwire is what the local API's server and its Go client agree on, and no user of that client sees:
// the names of headers, some small answers, and the way in which JSON is written and checked.
package apiwire

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"unicode/utf8"

	"forage/job"
)

// A log response is the output of one attempt. These headers say which, and the trailers what follows.
const (
	HeaderAttempt = "Forage-Attempt"
	HeaderSite    = "Forage-Site"
	// TrailerRerun is "true" if the attempt ended and the task is to run again.
	TrailerRerun = "Forage-Rerun"
	// TrailerError says why the rest of the log could not be read.
	TrailerError = "Forage-Error"
)

// The headers that come with content.
const (
	HeaderCID = "Forage-Cid"
	// HeaderSize gives the bytes of the whole stream.
	HeaderSize = "Forage-Size"
)

// Fed says how much standard input an attempt has taken in all, and whether it takes no more.
type Fed struct {
	Taken  int64 `json:"taken_bytes"`
	Closed bool  `json:"closed"`
}

// Health is the answer of a healthy site. Any other answers with an Error.
type Health struct {
	Healthy bool `json:"healthy"`
}

// Secrets are the values of a task's secrets, by name.
type Secrets struct {
	Values map[string]string `json:"values"`
}

// Answer writes a response of JSON.
func Answer[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
}

// CheckText refuses a spec with text that is not UTF-8, which JSON would change without a word.
func CheckText(s *job.Spec) error {
	texts := slices.Concat(s.Command, s.Env, s.Outputs, s.Sites,
		[]string{s.Name, s.Comment, s.Require, s.Rank, s.Stdin, s.Stdout, s.Stderr, s.WorkDir, s.Folder})
	if s.Table != nil {
		texts = append(texts, slices.Concat(s.Table.Rows...)...)
	}
	if s.Checkpoint != nil {
		texts = append(texts, s.Checkpoint.Path)
	}
	for _, program := range s.Programs {
		texts = append(texts, program.Path)
	}
	for _, input := range s.Inputs {
		texts = append(texts, input.Path)
	}
	for _, destination := range s.Destinations {
		texts = append(texts, destination.Path, destination.URL)
	}
	for _, m := range s.Mounts {
		texts = append(texts, m.Path)
	}
	for _, link := range s.Symlinks {
		texts = append(texts, link.Path, link.Target)
	}
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return fmt.Errorf("%q is not UTF-8 text; convert it, or pass it inside an input file or folder", text)
		}
	}
	return nil
}
