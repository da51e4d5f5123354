package httpapi

import (
	"forage/api"
	"forage/job"
)

func (h *handlers) reserve(r *request) (api.Reservation, error) {
	wanted, err := readDescription[api.ReservationRequest](r.Body)
	if err != nil {
		return api.Reservation{}, err
	}
	return h.Reservations.Reserve(r.Context(), r.caller, wanted)
}

func (h *handlers) listReservations(r *request) ([]api.Reservation, error) {
	return h.Reservations.List(r.Context(), r.caller, api.ReservationFilter{All: r.on("all"), Here: r.on("here")})
}

func (h *handlers) cancelReservation(r *request) (api.Reservation, error) {
	return h.Reservations.Cancel(r.Context(), r.caller, job.ID(r.PathValue("reservation")))
}
