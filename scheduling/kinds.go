package scheduling

import (
	"slices"

	"forage/job"
)

// SetKinds replaces the site's kinds of node, as when a machine joins or leaves. The slice must be
// a new one, since earlier summaries share the last. A kind keeps its workers and pilots by name.
func (s *Site) SetKinds(now Time, kinds []Kind) {
	s.core.now = now
	old := s.core.Kinds
	s.core.Kinds = kinds
	s.core.describeSelf()
	s.home.lentKinds = nil
	s.lender.kindsChanged(old)
	for _, q := range s.home.queues {
		delete(q.refusals, s.core.Site)
	}
	s.home.reconsider()
	s.announceSoon()
}

// kindsChanged renumbers all that refers to a kind by its index.
func (l *lender) kindsChanged(old []Kind) {
	idle := noneIdle(l.Kinds)
	for was, nodes := range l.batch.idle {
		if kind := l.kindIndex(old[was].Name); kind >= 0 && l.Kinds[kind].Batch {
			idle[kind] = nodes
		}
	}
	l.batch.idle, l.changed = idle, true
	for _, w := range l.workers {
		kind := l.kindIndex(w.Kind)
		w.kind, w.up = max(kind, 0), w.up && kind >= 0
	}
	for _, p := range l.batch.waiting {
		p.kind = l.kindIndex(p.Kind)
	}
	for _, loan := range l.ahead {
		loan.kinds = l.fittingKinds(&loan.Shape)
	}
	for _, r := range slices.Clone(l.requests) {
		if r.kinds = l.fittingKinds(&r.demand.shape); !slices.Contains(r.kinds, true) {
			l.dropRequest(r)
			l.send(r.demand.borrower.site, Message{Answer: &Answer{Ticket: r.id, Standing: Dropped}})
		}
	}
}

func (l *lender) fittingKinds(shape *job.Shape) []bool {
	kinds := make([]bool, len(l.Kinds))
	for i := range l.Kinds {
		kinds[i] = l.matcher.fit(shape, l.self, &l.Kinds[i]) == fits
	}
	return kinds
}
