package httpapi

import (
	"forage/api"
	"forage/job"
)

func (h *handlers) listMounts(r *request) (api.Mounts, error) {
	return h.Mounts.List(r.Context(), r.caller)
}

func (h *handlers) addMount(r *request) (api.Mounts, error) {
	m := &job.Mount{Path: r.text("path"), Writable: r.on("writable"), Sites: r.values("site", text)}
	return h.Mounts.Add(r.Context(), r.caller, m)
}

func (h *handlers) removeMount(r *request) (api.Mounts, error) {
	return h.Mounts.Remove(r.Context(), r.caller, r.text("path"))
}
