package api

import (
	"context"
	"net/http"
)

// CheckResult is how a Check came out.
type CheckResult string

// These are the results of a check. Only CheckFailed keeps the site from working.
const (
	CheckPassed  CheckResult = "ok"
	CheckSkipped CheckResult = "skipped"
	CheckWarned  CheckResult = "warning"
	CheckFailed  CheckResult = "failed"
)

// Check is one line of `forage doctor`.
type Check struct {
	Name   string      `json:"name"`
	Result CheckResult `json:"result"`
	// Detail is what was found. After a warning or a failure, Fix is what to do.
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Examination is what a peer finds when it checks its site.
type Examination struct {
	Checks []Check `json:"checks"`
	// KeyFile is the path of the site's key, which a confined task must fail to read.
	KeyFile string `json:"key_file"`
	// BatchKinds are the kinds of node whose workers the batch system starts.
	BatchKinds []string `json:"batch_kinds"`
}

// Examine has the peer check its site. It is for the admin.
func (c *Client) Examine(ctx context.Context) (Examination, error) {
	return call[Examination](ctx, c, http.MethodPost, "/checks", nil, nil)
}
