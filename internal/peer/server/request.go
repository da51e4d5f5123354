package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"forage/api"
	"forage/internal/apiwire"
	"forage/internal/files"
)

// request is a call from a known user.
type request struct {
	*http.Request
	caller
}

// handler returns an error only before it has written anything.
type handler func(http.ResponseWriter, *request) error

func reply[T any](answer func(*request) (T, error)) handler {
	return func(w http.ResponseWriter, r *request) error {
		result, err := answer(r)
		if err == nil {
			apiwire.Answer(w, http.StatusOK, result)
		}
		return err
	}
}

func (s *server) serve(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		who, err := callerOf(r.Context())
		if err == nil {
			if err = checkSwitches(r.URL.Query()); err == nil {
				err = handle(w, &request{r, who})
			}
		} else {
			w.Header().Set("Connection", "close")
		}
		refusal, refused := errors.AsType[*api.Error](err)
		switch {
		case err == nil:
			return
		case refused:
		case errors.Is(err, files.ErrFull):
			refusal = refuse(http.StatusInsufficientStorage, "site %s takes nothing new: %v; its jobs are kept, and it goes on once its admin has made room",
				s.Credentials.Name, err)
		case r.Context().Err() != nil:
			refusal = refuse(http.StatusServiceUnavailable, "the peer is stopping")
		default:
			s.Log.Error("a request failed", "path", r.URL.Path, "error", err)
			refusal = refuse(http.StatusInternalServerError, "the peer failed: %v; tell this site's admin", err)
		}
		apiwire.Answer(w, refusal.Status, refusal)
	}
}

func refuse(status int, format string, args ...any) *api.Error {
	return &api.Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

// number reads a query parameter that is not negative. One that is left out is 0.
func (r *request) number(name string) (int, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return 0, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, refuse(http.StatusBadRequest, "%s must be a whole number, 0 or more, and not %q", name, text)
	}
	return n, nil
}

// switches are the query parameters that are true or false.
var switches = [...]string{"all", "damaged", "end", "evict", "follow", "keep_all", "keep_none", "replicas"}

// checkSwitches comes before any handler, so that none takes a misspelt value for false.
func checkSwitches(query url.Values) error {
	for _, name := range switches {
		if _, err := strconv.ParseBool(cmp.Or(query.Get(name), "false")); err != nil {
			return refuse(http.StatusBadRequest, "%s must be true or false, and not %.20q", name, query.Get(name))
		}
	}
	return nil
}

// on reads one of the switches. One that is left out is false.
func (r *request) on(name string) bool {
	on, _ := strconv.ParseBool(r.URL.Query().Get(name))
	return on
}
