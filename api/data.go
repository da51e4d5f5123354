package api

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"forage/internal/apiwire"
	"forage/job"
)

// DataKind is why a site lists some data.
type DataKind string

// The kinds of data.
const (
	DataPinned DataKind = "pinned" // its owner keeps it at this site
	DataShared DataKind = "shared" // another user of this site keeps it, and has shared it
	DataSet    DataKind = "set"    // the admin has registered it where it lies
	DataLeft   DataKind = "left"   // a task's outputs, which its lender keeps
)

// Data is a file or folder, named by its content.
type Data struct {
	CID  string `json:"cid"`
	Name string `json:"name"`
	// Size is the length of the data's CAR stream, which is a little more than the size of its files.
	Size  int64    `json:"size_bytes"`
	Kind  DataKind `json:"kind,omitempty"`
	Owner string   `json:"owner,omitempty"`
	// Here says that this site has a copy. While a copy is on its way, Arrived counts the bytes that have come.
	Here    bool  `json:"here"`
	Arrived int64 `json:"arrived_bytes,omitempty"`
	// SharedWith lists who else may read the data, each as SITE, USER@SITE or *.
	SharedWith []string `json:"shared_with,omitempty"`
	// Job and Site say whose outputs were left, and where.
	Job      job.ID    `json:"job,omitempty"`
	Site     string    `json:"site,omitempty"`
	Replicas []Replica `json:"replicas,omitempty"`
	Warnings []string  `json:"warnings,omitempty"`
}

// Replica is a site from which the caller could have some data.
type Replica struct {
	Site string `json:"site"`
	// KeptUntil is set for outputs that were left there.
	KeptUntil *time.Time `json:"kept_until,omitempty"`
}

// Content is a CAR stream with its blocks in depth-first order, from some offset on. Verify it.
type Content struct {
	io.ReadCloser
	CID  string
	Size int64
}

// Position is where in a stream to begin. The zero value is its start.
type Position struct {
	Offset int64
	// Damaged says that the block at Offset failed verification, so that the site checks its copy.
	Damaged bool
}

func dataPath(ref, rest string) string { return "/data/" + url.PathEscape(ref) + rest }

// PutData is Upload, and pins the content for the caller. The name may be empty.
func (c *Client) PutData(ctx context.Context, cid, name string, size int64, car io.Reader) (Data, error) {
	return call[Data](ctx, c, http.MethodPut, dataPath(cid, ""),
		url.Values{"name": {name}, "size": {strconv.FormatInt(size, 10)}}, car)
}

// ListData lists what the caller has here or could name. With all, an admin gets every user's.
func (c *Client) ListData(ctx context.Context, all bool) ([]Data, error) {
	return get[[]Data](ctx, c, "/data", url.Values{"all": {strconv.FormatBool(all)}})
}

// Data describes what a ref, which is a CID or a name, stands for. With replicas it asks other sites for theirs too.
func (c *Client) Data(ctx context.Context, ref string, replicas bool) (Data, error) {
	return get[Data](ctx, c, dataPath(ref, ""), url.Values{"replicas": {strconv.FormatBool(replicas)}})
}

// Content opens some data, wherever it is.
func (c *Client) Content(ctx context.Context, ref string, from Position) (*Content, error) {
	return c.content(ctx, dataPath(ref, "/content"), url.Values{}, from)
}

// Outputs opens the CAR stream of an Attempt's Outputs, from an offset on.
func (c *Client) Outputs(ctx context.Context, id job.ID, attempt *Attempt, from Position) (*Content, error) {
	return c.content(ctx, jobPath(id, "/outputs"),
		url.Values{"task": {strconv.Itoa(attempt.Task)}, "attempt": {strconv.Itoa(attempt.Number)}}, from)
}

func (c *Client) content(ctx context.Context, path string, query url.Values, from Position) (content *Content, err error) {
	query.Set("offset", strconv.FormatInt(from.Offset, 10))
	query.Set("damaged", strconv.FormatBool(from.Damaged))
	open := func() error {
		response, err := c.request(ctx, http.MethodGet, path, query, nil) //nolint:bodyclose // the caller closes it
		if err == nil {
			content = &Content{ReadCloser: response.Body, CID: response.Header.Get(apiwire.HeaderCID)}
			content.Size, _ = strconv.ParseInt(response.Header.Get(apiwire.HeaderSize), 10, 64)
		}
		return err
	}
	if from.Offset == 0 {
		err = open()
	} else {
		err = c.persist(ctx, open) // A download that has begun waits for a peer that restarts.
	}
	return content, err
}

// PinData brings some data to this site, and keeps it there for the caller. The name may be empty.
func (c *Client) PinData(ctx context.Context, ref, name string) (Data, error) {
	return call[Data](ctx, c, http.MethodPost, dataPath(ref, "/pin"), url.Values{"name": {name}}, nil)
}

// RemoveData removes a name, or all of the caller's pins of a CID, or gives up outputs that were left.
// An admin may name another owner.
func (c *Client) RemoveData(ctx context.Context, ref, owner string) (Data, error) {
	return call[Data](ctx, c, http.MethodDelete, dataPath(ref, ""), url.Values{"owner": {owner}}, nil)
}

// ShareData lets a SITE, a USER@SITE or * read what the caller has pinned.
func (c *Client) ShareData(ctx context.Context, ref, with string) (Data, error) {
	return call[Data](ctx, c, http.MethodPut, dataPath(ref, "/shares/"+url.PathEscape(with)), nil, nil)
}

// UnshareData withdraws a share.
func (c *Client) UnshareData(ctx context.Context, ref, with string) (Data, error) {
	return call[Data](ctx, c, http.MethodDelete, dataPath(ref, "/shares/"+url.PathEscape(with)), nil, nil)
}
