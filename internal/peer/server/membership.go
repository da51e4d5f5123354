package server

import (
	"context"
	"net/http"

	"forage/api"
	"forage/identity"
	"forage/internal/net/mesh"
)

func (s *server) revoke(r *request) (api.Departure, error) {
	site := r.URL.Query().Get("site")
	if site == "" || site == string(s.self()) || site == s.SiteName(s.self()) {
		return api.Departure{}, refuse(http.StatusBadRequest, "name another site to revoke; this one goes with `forage leave`")
	}
	return s.depart(r, site)
}

func (s *server) leave(r *request) (api.Departure, error) { return s.depart(r, "") }

func (s *server) depart(r *request, site string) (api.Departure, error) {
	if err := r.needAdmin("revoke a site or leave"); err != nil {
		return api.Departure{}, err
	}
	order := mesh.Order{Site: site, Keep: r.URL.Query()["keep"], KeepAll: r.on("keep_all"), KeepNone: r.on("keep_none")}
	if some := len(order.Keep) > 0; order.KeepAll && order.KeepNone || some && (order.KeepAll || order.KeepNone) {
		return api.Departure{}, refuse(http.StatusBadRequest, "give only one of --keep, --keep-all and --keep-none")
	}
	// A caller that gives up must not cut the spreading short.
	outcome, err := s.Revoke(context.WithoutCancel(r.Context()), order)
	if err != nil {
		return api.Departure{}, refuse(http.StatusUnprocessableEntity, "%v", err)
	}
	return api.Departure{
		Member: members(outcome.Site)[0], Told: outcome.Told,
		Undecided: members(outcome.Undecided...), Kept: members(outcome.Kept...), Removed: members(outcome.Removed...),
	}, nil
}

func members(list ...identity.Member) []api.Member {
	described := make([]api.Member, len(list))
	for i, member := range list {
		described[i] = api.Member{Name: member.Name, ID: member.ID.String()}
	}
	return described
}

// notMember says why this site is no longer a member, if it is not.
func (s *server) notMember() string {
	if err := s.Standing(); err != nil {
		return err.Error()
	}
	return ""
}
