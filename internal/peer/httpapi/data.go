package httpapi

import (
	"net/http"

	"forage/api"
	"forage/internal/peer/service"
	"forage/job"
)

// This file has the routes about stored data.

func (r *request) ref() string { return r.PathValue("ref") }

func (h *handlers) upload(r *request) (struct{}, error) {
	return struct{}{}, h.Data.Upload(r.Context(), r.caller, r.PathValue("cid"), r.Body)
}

func (h *handlers) listData(r *request) ([]api.Data, error) {
	return h.Data.List(r.Context(), r.caller, r.on("all"))
}

func (h *handlers) data(r *request) (api.Data, error) {
	return h.Data.Get(r.Context(), r.caller, r.ref(), r.on("replicas"))
}

func (h *handlers) content(w http.ResponseWriter, r *request) error {
	return sendContent(w, r, func(wanted service.ContentRequest) error {
		return h.Data.Content(r.Context(), r.caller, r.ref(), wanted)
	})
}

func (h *handlers) putData(r *request) (api.Data, error) {
	return h.Data.Put(r.Context(), r.caller, job.File{CID: r.ref(), Size: int64(r.number("size"))}, r.text("name"), r.Body)
}

func (h *handlers) removeData(r *request) (api.Data, error) {
	return h.Data.Remove(r.Context(), r.caller, r.ref(), r.text("owner"))
}

func (h *handlers) pinData(r *request) (api.Data, error) {
	return h.Data.Pin(r.Context(), r.caller, r.ref(), r.text("name"))
}

func (h *handlers) share(r *request) (api.Data, error) {
	return h.Data.Share(r.Context(), r.caller, r.ref(), r.PathValue("with"))
}

func (h *handlers) unshare(r *request) (api.Data, error) {
	return h.Data.Unshare(r.Context(), r.caller, r.ref(), r.PathValue("with"))
}
