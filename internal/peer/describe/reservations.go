package describe

import (
	"time"

	"forage/api"
	"forage/internal/peer/store"
	"forage/internal/words"
	"forage/scheduling"
)

// Reservation describes one of this site's.
func Reservation(r *store.Reservation, names Names) api.Reservation {
	all := r.Shape.Times(r.Slots)
	described := api.Reservation{
		ID: r.ID(), Owner: r.Shape.Owner, State: api.ReservationActive, Cores: all.Cores, Memory: all.Memory, Disk: all.Disk,
		GPUs: all.GPUs, BeginsAt: r.BeginsAt, EndsAt: r.BeginsAt.Add(r.Shape.Time), MissingCores: r.Missing() * r.Shape.Cores,
		Parts: []api.ReservationPart{}, Notes: append([]string{}, r.Notes...),
	}
	switch {
	case r.Cancelled:
		described.State = api.ReservationCancelled
	case r.Ended:
		described.State = api.ReservationEnded
	case time.Now().Before(r.BeginsAt):
		described.State = api.ReservationUpcoming
	}
	for _, part := range r.Parts {
		described.Parts = append(described.Parts, api.ReservationPart{
			Site: names.Name(part.Lender), Cores: part.Slots * r.Shape.Cores, TaskCores: part.Widest * r.Shape.Cores,
			BestEffort: part.BestEffort, Silent: part.Silent,
		})
	}
	return described
}

// Pledge describes this site's part of a reservation as if it were a whole one. isCertain says that a batch system keeps its
// time.
func Pledge(p *scheduling.Pledge, self scheduling.SiteID, names Names, isCertain bool) api.Reservation {
	part := scheduling.Part{Lender: self, Slots: p.Slots, Widest: p.Widest(), BestEffort: len(p.Berths) == 0 && !isCertain}
	record := scheduling.Reservation{Shape: p.Shape, Slots: p.Slots, Parts: []scheduling.Part{part}}
	record.Shape.Owner = words.UserAt(p.Shape.Owner, names.Name(p.Home))
	return Reservation(&store.Reservation{Reservation: record, BeginsAt: time.Now().Add(p.BeginsIn).Round(time.Second)}, names)
}
