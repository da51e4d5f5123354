package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"forage/internal/clock"
)

// statusError is a server's refusal.
type statusError struct {
	status int
	// code is S3's name for the fault.
	code string
}

func (e statusError) Error() string {
	text := fmt.Sprintf("the server answered %d %s", e.status, http.StatusText(e.status))
	if e.code != "" {
		text += fmt.Sprintf(" (%.60s)", e.code)
	}
	return text
}

func hasStatus(err error, statuses ...int) bool {
	refusal, _ := errors.AsType[statusError](err)
	return slices.Contains(statuses, refusal.status)
}

// errAgain marks a failure whose cause has been removed, so that another try should succeed.
var errAgain = errors.New("the transfer had to begin again")

// IsPassing reports whether a request that has failed is worth another try.
func IsPassing(err error) bool {
	if refusal, refused := errors.AsType[statusError](err); refused {
		return refusal.status >= http.StatusInternalServerError &&
			!hasStatus(err, http.StatusNotImplemented, http.StatusInsufficientStorage) ||
			hasStatus(err, http.StatusRequestTimeout, http.StatusTooManyRequests)
	}
	if lookup, failed := errors.AsType[*net.DNSError](err); failed {
		return !lookup.IsNotFound
	}
	_, broken := errors.AsType[*net.OpError](err)
	return broken || errors.Is(err, errAgain) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
}

// failure names the URL, the cause and the remedy.
func failure(verb string, at Location, err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if withURL, is := errors.AsType[*url.Error](err); is { // it would show the query
		err = withURL.Err
	}
	where := at.String()
	if at.Endpoint != "" {
		where += " at " + Redact(at.Endpoint)
	}
	return fmt.Errorf("cannot %s %s: %w%s", verb, where, err, remedy(at, err))
}

func remedy(at Location, err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch denied := hasStatus(err, http.StatusUnauthorized, http.StatusForbidden); {
	case untrusted:
		return "; if you trust its authority, name that certificate's file in SSL_CERT_FILE"
	case denied && at.IsS3() && at.Access.KeyID == "":
		return "; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put the keys in ~/.aws/credentials"
	case denied && at.IsS3():
		return "; check your AWS keys and what they allow"
	case denied && at.Access.Query != "":
		return "; if the URL is signed, check that it has not expired"
	case denied:
		return "; check your login for that server in ~/.netrc"
	case hasStatus(err, http.StatusNotFound):
		return "; check the URL"
	}
	return ""
}

// mostTries is how often in a row a transfer may fail without getting any further.
const mostTries = 6

// firstPause is a variable so that tests need not wait.
var firstPause = 250 * time.Millisecond

// Persist repeats a transfer until it succeeds, or fails for good, or keeps failing at one place. Each try says how far
// the transfer has got, and whether to go on.
func Persist(ctx context.Context, try func() (reached int64, again bool)) {
	backoff := clock.Backoff{First: firstPause, Max: time.Minute}
	var furthest int64
	for failures := 1; ; failures++ {
		reached, again := try()
		if reached > furthest {
			furthest, failures = reached, 1
		}
		if !again || failures == mostTries || !clock.Sleep(ctx, backoff.After(failures)) {
			return
		}
	}
}
