package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"forage/internal/apiwire"
	"forage/job"
)

// Submission is a request for a new job. Its inputs must have been uploaded.
type Submission struct {
	job.Spec
	// HoldForSite accepts a job that no present member could run.
	HoldForSite bool `json:"hold_for_site,omitempty"`
	// Home, if set, is the site that is to keep the job, by name or ID. Its mounts must be copies. A step's own is ignored.
	Home string `json:"home,omitempty"`
	// ID, if set, must come from job.NewID. It lets a job's text, and other steps, refer to the job.
	ID job.ID `json:"id,omitempty"`
	// Steps make the submission a workflow. Of a workflow's own spec, only Name, Notify and what says when it may
	// start are used.
	Steps []Submission `json:"steps,omitempty"`
	// KeepWarnings adds the peer's own warnings to those of the spec, for a caller that shows none.
	KeepWarnings bool `json:"keep_warnings,omitempty"`
	// SecretValues has a value for each of Secrets, by name. Each step has its own. The peer seals them, and never shows them.
	SecretValues map[string]string `json:"secret_values,omitempty"`
}

// Receipt says that a job is durably stored.
type Receipt struct {
	ID       job.ID   `json:"id"`
	Number   int64    `json:"number"`
	Warnings []string `json:"warnings"`
}

// Preview is what would become of a submission.
type Preview struct {
	Spec     job.Spec  `json:"spec"` // with the site's defaults
	Sites    []Verdict `json:"sites"`
	Warnings []string  `json:"warnings"`
	// Steps are those of a workflow, in the order given. Only the first few have Sites.
	Steps []Preview `json:"steps,omitempty"`
}

// Upload stores a file or folder, given as a CAR stream with its blocks in depth-first order.
func (c *Client) Upload(ctx context.Context, cid string, car io.Reader) error {
	_, err := call[struct{}](ctx, c, http.MethodPut, "/files/"+url.PathEscape(cid), nil, car)
	return err
}

// Submit stores a job. Once it has returned the ID, the job is never lost.
func (c *Client) Submit(ctx context.Context, submission *Submission) (Receipt, error) {
	return post[Receipt](ctx, c, "/jobs", submission)
}

// Preview checks a submission as Submit would, without its files, and stores nothing.
func (c *Client) Preview(ctx context.Context, submission *Submission) (Preview, error) {
	return post[Preview](ctx, c, "/previews", submission)
}

func post[T any](ctx context.Context, c *Client, path string, submission *Submission) (result T, err error) {
	err = apiwire.CheckText(&submission.Spec)
	for i := range submission.Steps {
		err = cmp.Or(err, apiwire.CheckText(&submission.Steps[i].Spec))
	}
	if err != nil {
		return result, err
	}
	return postJSON[T](ctx, c, path, submission)
}

func postJSON[T, Body any](ctx context.Context, c *Client, path string, value Body) (result T, err error) {
	body, err := json.Marshal(value)
	if err != nil {
		return result, err
	}
	return call[T](ctx, c, http.MethodPost, path, nil, bytes.NewReader(body))
}
