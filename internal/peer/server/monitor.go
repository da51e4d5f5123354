package server

import (
	"context"
	"net/http"
	"strings"

	"forage/api"
	"forage/internal/apiwire"
)

// MonitorOptions are what the routes for watching the site need.
type MonitorOptions struct {
	Status func(context.Context) (api.Status, error)
	// Problems is empty while the site is healthy.
	Problems func(context.Context) []string
	Metrics  http.HandlerFunc
	Examine  func(context.Context) api.Examination
	// SignIn returns a link to a dashboard whose requests are to go through as.
	SignIn func(user string, as func(http.Handler) http.Handler) (api.Link, error)
}

func (s *server) status(r *request) (api.Status, error) { return s.Monitor.Status(r.Context()) }

func (s *server) health(r *request) (apiwire.Health, error) {
	if problems := s.Monitor.Problems(r.Context()); len(problems) > 0 {
		return apiwire.Health{}, refuse(http.StatusServiceUnavailable, "%s", strings.Join(problems, "; "))
	}
	return apiwire.Health{Healthy: true}, nil
}

func (s *server) metrics(w http.ResponseWriter, r *request) error {
	s.Monitor.Metrics(w, r.Request)
	return nil
}

func (s *server) signIn(r *request) (api.Link, error) {
	who := r.caller
	link, err := s.Monitor.SignIn(who.user, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(w, r.WithContext(withCaller(r.Context(), who)))
		})
	})
	if err != nil {
		return link, refuse(http.StatusUnprocessableEntity, "%v", err)
	}
	return link, nil
}
