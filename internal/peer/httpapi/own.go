package httpapi

import (
	"forage/api"
	"forage/internal/apiwire"
)

// This file has the routes by which a running task asks about itself.

func (h *handlers) ownTask(r *request) (api.OwnTask, error) {
	return h.Tasks.Own(r.Context(), r.caller)
}

func (h *handlers) secrets(r *request) (apiwire.Secrets, error) { return h.Secrets.OfTask(r.caller) }
