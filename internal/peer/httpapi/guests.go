package httpapi

import "forage/api"

// This file has the routes of the lender's console.

func (h *handlers) guests(r *request) ([]api.Guest, error) {
	return h.Guests.List(r.Context(), r.caller)
}

func (h *handlers) killGuest(r *request) (api.Guest, error) {
	return h.Guests.Kill(r.Context(), r.caller, r.text("id"), r.text("reason"))
}

func (h *handlers) bans(r *request) ([]api.Ban, error) { return h.Guests.Bans(r.Context(), r.caller) }

func (h *handlers) ban(r *request) (api.Banned, error) {
	return h.Guests.Ban(r.Context(), r.caller, r.text("who"), r.text("reason"))
}

func (h *handlers) unban(r *request) ([]api.Ban, error) {
	return h.Guests.Unban(r.Context(), r.caller, r.text("who"))
}

func (h *handlers) budgets(r *request) ([]api.Budget, error) {
	return h.Guests.Budgets(r.Context(), r.caller)
}
