package remote

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"forage/internal/version"
)

const (
	maxRedirects = 10
	// headBytes is how much of a file is kept in memory, to be sent again after a redirect or once its folder is made.
	headBytes = 8 << 20
)

func newRequest(ctx context.Context, method string, at Location) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, at.String(), nil)
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = strings.ReplaceAll(at.Access.Query, " ", "%20")
	request.Header.Set("User-Agent", "forage/"+version.String())
	if at.Access.User+at.Access.Password != "" {
		request.SetBasicAuth(at.Access.User, at.Access.Password)
	}
	return request, nil
}

func (c *Client) send(request *http.Request, access Access) (*http.Response, error) {
	transport, err := c.transport(access)
	if err != nil {
		return nil, err
	}
	return (&http.Client{Transport: transport, CheckRedirect: checkRedirect}).Do(request)
}

func checkRedirect(next *http.Request, before []*http.Request) error {
	first := before[0]
	next.Header.Del("Referer") // it would hold the query
	switch {
	case len(before) > maxRedirects:
		return fmt.Errorf("it redirects more than %d times", maxRedirects)
	case next.Method != first.Method: // the GET that takes the place of a PUT would succeed, and write nothing
		return fmt.Errorf("%w, and points to %s; name that URL, unless it is a page for logging in",
			statusError{status: next.Response.StatusCode}, Redact(next.URL.String()))
	case first.URL.Scheme == "https" && next.URL.Scheme != "https":
		return fmt.Errorf("it redirects to %s, which is not encrypted; name that URL if you trust it", Redact(next.URL.String()))
	}
	return nil
}

// openHTTP asks for a file, or for its rest.
func (c *Client) openHTTP(ctx context.Context, at Location, have holding) (*answer, error) {
	request, err := newRequest(ctx, http.MethodGet, at)
	if err != nil {
		return nil, err
	}
	if have.isWhole && have.ETag != "" {
		request.Header.Set("If-None-Match", have.ETag)
	} else if have.partBytes > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", have.partBytes))
		request.Header.Set("If-Range", cmp.Or(have.ETag, have.Modified))
	}
	response, err := c.send(request, at.Access)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPartialContent {
		_ = response.Body.Close()
		return nil, statusError{status: response.StatusCode}
	}
	return newAnswer(response.Body, response.Header, response.ContentLength)
}

// newAnswer reads from the headers which part of which version a body is. The length is -1 if it is unknown.
func newAnswer(body io.ReadCloser, header http.Header, length int64) (*answer, error) {
	a := &answer{body: body, edition: edition{Size: length}}
	if span := header.Get("Content-Range"); span != "" {
		var last int64
		if _, err := fmt.Sscanf(span, "bytes %d-%d/%d", &a.offset, &last, &a.Size); err != nil || a.offset < 0 || a.Size <= last {
			_ = body.Close()
			return nil, fmt.Errorf("the server sent the range %.60q, which is not one of a file", span)
		}
	}
	// A weak tag, or a time within the present second, may stay the same when the bytes change.
	modified, modifiedErr := http.ParseTime(header.Get("Last-Modified"))
	now, nowErr := http.ParseTime(header.Get("Date"))
	if tag := header.Get("ETag"); tag != "" && !strings.HasPrefix(tag, "W/") {
		a.ETag = tag
	} else if modifiedErr == nil && nowErr == nil && now.Sub(modified) >= time.Second {
		a.Modified = header.Get("Last-Modified")
	}
	return a, nil
}

func (c *Client) putHTTP(ctx context.Context, to Location, content io.Reader, size int64) error {
	body := &resendable{head: make([]byte, min(size, headBytes)), source: content}
	if _, err := io.ReadFull(content, body.head); err != nil {
		return err
	}
	err := c.sendFile(ctx, to, body, size)
	// WebDAV wants a file's folder to exist. Servers differ in how they say so.
	if hasStatus(err, http.StatusConflict, http.StatusNotFound, http.StatusForbidden) && c.makeFolderOf(ctx, to) {
		err = c.sendFile(ctx, to, body, size)
	}
	return err
}

// resendable is a body that can begin again as long as no more than its head has been sent.
type resendable struct {
	head   []byte
	source io.Reader
	rest   *lentReader
}

func (r *resendable) open() (io.ReadCloser, error) {
	if r.rest != nil {
		if taken, _ := r.rest.takeBack(); taken > 0 {
			return nil, errAgain
		}
	}
	if len(r.head) == 0 {
		return http.NoBody, nil
	}
	r.rest = &lentReader{from: r.source}
	return io.NopCloser(io.MultiReader(bytes.NewReader(r.head), r.rest)), nil
}

func (c *Client) sendFile(ctx context.Context, to Location, body *resendable, size int64) error {
	request, err := newRequest(ctx, http.MethodPut, to)
	if err != nil {
		return err
	}
	if request.Body, err = body.open(); err != nil {
		return err
	}
	request.GetBody, request.ContentLength = body.open, size
	if size > headBytes { // a refusal or a redirect then comes before the content is spent
		request.Header.Set("Expect", "100-continue")
	}
	return c.sendForStatus(request, to.Access)
}

// sendForStatus makes a request whose answer says only whether it has succeeded.
func (c *Client) sendForStatus(request *http.Request, access Access) error {
	response, err := c.send(request, access)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 1<<16) // the connection can then be used again
	if response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusMultipleChoices {
		return statusError{status: response.StatusCode}
	}
	return nil
}

// makeFolderOf makes the WebDAV folder that a location lies in, and those above it. It reports whether it has.
func (c *Client) makeFolderOf(ctx context.Context, at Location) bool {
	at.Path, _ = path.Split(strings.TrimSuffix(at.Path, "/"))
	if len(at.Path) <= 1 {
		return false
	}
	makeFolder := func() error {
		request, err := newRequest(ctx, "MKCOL", at)
		if err != nil {
			return err
		}
		return c.sendForStatus(request, at.Access)
	}
	err := makeFolder()
	if hasStatus(err, http.StatusConflict) && c.makeFolderOf(ctx, at) {
		err = makeFolder()
	}
	return err == nil
}
