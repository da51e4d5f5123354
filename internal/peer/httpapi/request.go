package httpapi

import (
	"net/http"
	"net/url"
	"strconv"

	"forage/api"
	"forage/internal/apiwire"
	"forage/internal/peer/service"
)

// parameters are the query parameters of a route, each with the kind of its value.
type parameters map[string]parameterKind

type parameterKind int

const (
	// text is any text. A parameter that is left out is empty.
	text parameterKind = iota + 1
	// number is a whole number, 0 or more. A parameter that is left out is 0.
	number
	// onOff is true or false. A parameter that is left out is false.
	onOff
)

// request is a call from a known caller, whose parameters are well-formed.
type request struct {
	*http.Request
	caller   service.Caller
	query    url.Values
	declared parameters
}

// newRequest checks the parameters before any handler runs, so that none can take a misspelt value for 0 or false.
func newRequest(r *http.Request, caller service.Caller, declared parameters) (*request, error) {
	query := r.URL.Query()
	for name, kind := range declared {
		value := query.Get(name)
		if value == "" {
			continue
		}
		if n, err := strconv.Atoi(value); kind == number && (err != nil || n < 0) {
			return nil, service.Refuse(api.CodeBadRequest, "%s must be a whole number, 0 or more, and not %.40q", name, value)
		}
		if _, err := strconv.ParseBool(value); kind == onOff && err != nil {
			return nil, service.Refuse(api.CodeBadRequest, "%s must be true or false, and not %.20q", name, value)
		}
	}
	return &request{Request: r, caller: caller, query: query, declared: declared}, nil
}

// values returns what was given for a parameter. It panics for one that the route has not declared with that kind,
// because such a value has not been checked.
func (r *request) values(name string, wanted parameterKind) []string {
	if r.declared[name] != wanted {
		panic("the route " + r.Pattern + " does not declare its parameter " + name)
	}
	return r.query[name]
}

func (r *request) first(name string, wanted parameterKind) string {
	if values := r.values(name, wanted); len(values) > 0 {
		return values[0]
	}
	return ""
}

func (r *request) text(name string) string { return r.first(name, text) }

func (r *request) number(name string) int {
	n, _ := strconv.Atoi(r.first(name, number))
	return n
}

// optionalNumber is nil for a parameter that is left out.
func (r *request) optionalNumber(name string) *int {
	if len(r.values(name, number)) == 0 {
		return nil
	}
	return new(r.number(name))
}

func (r *request) on(name string) bool {
	on, _ := strconv.ParseBool(r.first(name, onOff))
	return on
}

// handler answers a request. It may return an error only if it has written nothing.
type handler func(http.ResponseWriter, *request) error

// reply makes a handler that answers with JSON.
func reply[T any](answer func(*request) (T, error)) handler {
	return func(w http.ResponseWriter, r *request) error {
		result, err := answer(r)
		if err == nil {
			apiwire.Answer(w, http.StatusOK, result)
		}
		return err
	}
}
