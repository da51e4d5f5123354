package httpapi

import (
	"net/http"
	"time"

	"forage/api"
	"forage/internal/apiwire"
	"forage/internal/peer/service"
)

// This file has the routes about the site and its federation.

func (h *handlers) peer(r *request) (api.Peer, error) { return h.Site.Peer(r.Context(), r.caller) }

func (h *handlers) sites(r *request) ([]api.Site, error) {
	return h.Site.Members(r.Context(), r.caller, r.text("where"))
}

func (r *request) since() time.Time { return time.Unix(int64(r.number("since")), 0) }

// until is the zero time if the parameter is left out.
func (r *request) until() (until time.Time) {
	if seconds := r.optionalNumber("until"); seconds != nil {
		until = time.Unix(int64(*seconds), 0)
	}
	return until
}

func (h *handlers) usage(r *request) ([]api.Usage, error) {
	return h.Site.Usage(r.Context(), r.caller, api.Grouping(r.text("by")), r.since(), r.until())
}

func (h *handlers) history(r *request) ([]api.Period, error) {
	return h.Site.History(r.Context(), r.caller, r.since(), r.until())
}

func (h *handlers) nodes(r *request) (api.Nodes, error) { return h.Site.Nodes(r.Context(), r.caller) }

func (h *handlers) machines(r *request) ([]api.Machine, error) { return h.Site.Machines(r.caller) }

func (h *handlers) detectNodes(r *request) (api.Nodes, error) {
	return h.Site.DetectNodes(r.Context(), r.caller)
}

func (h *handlers) status(r *request) (api.Status, error) {
	return h.Site.Status(r.Context(), r.caller)
}

func (h *handlers) health(r *request) (apiwire.Health, error) {
	return apiwire.Health{Healthy: true}, h.Site.CheckHealth(r.Context(), r.caller)
}

func (h *handlers) scrape(w http.ResponseWriter, r *request) error {
	h.metrics.ServeHTTP(w, r.Request)
	return nil
}

func (h *handlers) signIn(r *request) (api.Link, error) {
	return h.dashboard.signIn(r.caller, r.text("allow"))
}

func (h *handlers) examine(r *request) (api.Examination, error) {
	return h.Site.Examine(r.Context(), r.caller)
}

func (h *handlers) reload(r *request) (api.Reloaded, error) {
	return h.Site.Reload(r.Context(), r.caller)
}

func (h *handlers) drain(r *request) (api.Peer, error) {
	return h.Site.Drain(r.Context(), r.caller, api.Drain{All: r.on("all"), Evict: r.on("evict"), Reason: r.text("reason")})
}

func (h *handlers) resume(r *request) (api.Peer, error) { return h.Site.Resume(r.Context(), r.caller) }

func (r *request) invitees() service.Invitees {
	return service.Invitees{Keep: r.values("keep", text), KeepAll: r.on("keep_all"), KeepNone: r.on("keep_none")}
}

func (h *handlers) revoke(r *request) (api.Departure, error) {
	return h.Site.Revoke(r.Context(), r.caller, r.text("site"), r.invitees())
}

func (h *handlers) leave(r *request) (api.Departure, error) {
	return h.Site.Leave(r.Context(), r.caller, r.invitees())
}
