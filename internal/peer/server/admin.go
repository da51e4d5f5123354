package server

import (
	"net/http"

	"forage/api"
	"forage/scheduling"
)

func (s *server) reload(r *request) (reloaded api.Reloaded, err error) {
	if err := r.needAdmin("reload the config"); err != nil {
		return reloaded, err
	}
	warnings, err := s.Reload(r.Context())
	if err != nil {
		return reloaded, refuse(http.StatusUnprocessableEntity, "%v; the peer keeps its old settings", err)
	}
	return api.Reloaded{Warnings: append([]string{}, warnings...)}, nil
}

func (s *server) drain(r *request) (api.Peer, error) {
	return s.setDrain(r, scheduling.Drain{On: true, Own: r.on("all"), Evict: r.on("evict")})
}

func (s *server) resume(r *request) (api.Peer, error) { return s.setDrain(r, scheduling.Drain{}) }

func (s *server) setDrain(r *request, order scheduling.Drain) (peer api.Peer, err error) {
	if err = r.needAdmin("drain or resume it"); err == nil {
		err = s.Drain(r.Context(), order)
	}
	if err != nil {
		return peer, err
	}
	return s.peer(r)
}

func (s *server) examine(r *request) (api.Examination, error) {
	if err := r.needAdmin("run the doctor"); err != nil {
		return api.Examination{}, err
	}
	return s.Monitor.Examine(r.Context()), nil
}
