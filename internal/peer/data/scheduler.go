package data

import (
	"context"

	"forage/internal/clock"
	"forage/internal/peer/engine"
	"forage/scheduling"
)

// scheduler implements replicas.Scheduler. It is how the curator of the site's replicas speaks to the engine.
type scheduler struct {
	ctx          context.Context
	engine       *engine.Engine
	cacheChanged clock.Wakeup
}

func (s *scheduler) Changed(cid string) {
	s.engine.PostFileChanged(cid)
	s.cacheChanged.Wake()
}

func (s *scheduler) Measured(site scheduling.SiteID, bytesPerSecond float64) {
	s.engine.Post(engine.Measured{Site: site, BytesPerSecond: bytesPerSecond})
}

func (s *scheduler) TicketOwners(ctx context.Context, lender scheduling.SiteID, cid string) ([]string, error) {
	return s.engine.TicketOwners(ctx, lender, cid)
}

func (s *scheduler) Keeps(cids []string) (kept []bool, answered bool) {
	kept, err := s.engine.Keeps(s.ctx, cids)
	return kept, err == nil
}
