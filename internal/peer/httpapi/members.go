package httpapi

import "forage/api"

// This file has the routes about the members, their keys and the founder.

func (h *handlers) members(r *request) ([]api.Membership, error) {
	return h.Members.List(r.Context(), r.caller, r.on("all"))
}

func (h *handlers) approve(r *request) (api.Membership, error) {
	return h.Members.SetApproval(r.Context(), r.caller, r.text("site"), true)
}

func (h *handlers) unapprove(r *request) (api.Membership, error) {
	return h.Members.SetApproval(r.Context(), r.caller, r.text("site"), false)
}

func (h *handlers) rotateKey(r *request) (api.NewKey, error) {
	return h.Members.RotateKey(r.Context(), r.caller, r.on("workers"))
}

func (h *handlers) charter(r *request) (api.Charter, error) { return h.Members.Charter(r.caller) }

func (h *handlers) amend(r *request) (api.Amendment, error) {
	motion, err := readDescription[api.Motion](r.Body)
	if err != nil {
		return api.Amendment{}, err
	}
	return h.Members.Amend(r.Context(), r.caller, motion)
}
