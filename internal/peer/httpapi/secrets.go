package httpapi

import "forage/internal/apiwire"

func (h *handlers) secrets(r *request) (apiwire.Secrets, error) { return h.Secrets.OfTask(r.caller) }
