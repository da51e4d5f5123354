package httpapi

import (
	"time"

	"forage/api"
)

func (h *handlers) ledger(r *request) (api.LedgerPage, error) {
	filter := api.LedgerFilter{Jobs: r.values("job", text), Owners: r.values("owner", text), Names: r.values("name", text)}
	if since := r.number("ended_since"); since > 0 {
		filter.EndedSince = time.UnixMilli(int64(since))
	}
	return h.Jobs.Ledger(r.Context(), r.caller, filter, r.text("after"))
}
