package api

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"

	"forage/job"
)

// Bundle has the small results of many tasks, which saves a request for each. Ask for any other result by itself.
type Bundle struct {
	// Streams has the Outputs and Changes of final attempts by CID, each as a CAR stream. Verify them.
	Streams map[string][]byte `json:"streams"`
	// NextTask is the index from which another bundle may have more.
	NextTask int `json:"next_task"`
}

// Bundle returns the small results of a job's tasks from one index on. Unlike Outputs, it marks none as fetched.
func (c *Client) Bundle(ctx context.Context, id job.ID, firstTask int) (Bundle, error) {
	return get[Bundle](ctx, c, jobPath(id, "/bundle"), url.Values{"from": {strconv.Itoa(firstTask)}})
}

// MarkFetched says that the caller has written the outputs of up to 1,000 tasks, so that the site need not keep them.
func (c *Client) MarkFetched(ctx context.Context, id job.ID, tasks []int) error {
	body, _ := json.Marshal(tasks) // numbers always encode
	_, err := call[struct{}](ctx, c, http.MethodPost, jobPath(id, "/fetched"), nil, bytes.NewReader(body))
	return err
}
