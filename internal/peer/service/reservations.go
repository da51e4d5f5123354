package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync"
	"time"

	"forage/api"
	"forage/internal/peer/describe"
	"forage/internal/peer/engine"
	"forage/internal/peer/store"
	"forage/internal/task/account"
	"forage/job"
	"forage/scheduling"
)

// Reservations makes, lists and cancels reservations.
type Reservations struct {
	*thisSite
	store   *store.Store
	engine  *engine.Engine
	answers *ReservationAnswers
}

// ReservationAnswers passes the scheduler's answer for a new reservation on to the request that waits for it. It must be among
// the engine's observers. The zero value is ready.
type ReservationAnswers struct {
	// waiting has a channel for each ID. It gets nil for a reservation that has been made.
	waiting sync.Map
}

// Stepped implements engine.Observer.
func (ra *ReservationAnswers) Stepped(out *scheduling.Output) {
	answer := func(id job.ID, refused *scheduling.RefusedReservation) {
		if answers, isAwaited := ra.waiting.LoadAndDelete(id); isAwaited {
			answers.(chan *scheduling.RefusedReservation) <- refused
		}
	}
	for i := range out.Changes.Reservations {
		answer(out.Changes.Reservations[i].ID(), nil)
	}
	for _, refused := range out.Refused {
		answer(refused.ID, &refused)
	}
}

// Reserve returns once all of a reservation has been pledged, or none of it.
func (rs *Reservations) Reserve(ctx context.Context, c Caller, wanted *api.ReservationRequest) (api.Reservation, error) {
	if err := c.Require(User); err != nil {
		return api.Reservation{}, err
	}
	rs.federation.AwaitMembers(ctx)
	record, err := rs.recordFor(c, wanted)
	if err != nil {
		return api.Reservation{}, Refuse(api.CodeBadRequest, "%v", err)
	}
	id, answer := record.ID(), make(chan *scheduling.RefusedReservation, 1)
	rs.answers.waiting.Store(id, answer)
	defer rs.answers.waiting.Delete(id)
	if err := rs.engine.Reserve(ctx, record); err != nil {
		return api.Reservation{}, refuseReservation(err)
	}
	select {
	case <-ctx.Done(): // nobody would learn its ID, and yet be charged for it
		_, _ = rs.engine.CancelReservation(context.WithoutCancel(ctx), id)
		return api.Reservation{}, ctx.Err()
	case refused := <-answer:
		if refused != nil {
			return api.Reservation{}, explainRefused(refused)
		}
	}
	made, err := rs.store.Reservation(ctx, id)
	return describe.Reservation(&made, rs.federation), err
}

func refuseReservation(err error) error {
	if _, isUnfit := errors.AsType[*engine.PlacementError](err); !isUnfit {
		return err
	}
	text := strings.NewReplacer("run this job", "serve this reservation", "the job needs", "each task needs").Replace(err.Error())
	return Refuse(api.CodeNotReserved, "nothing is reserved: %s", text)
}

func explainRefused(refused *scheduling.RefusedReservation) error {
	if refused.Earliest == 0 {
		return Refuse(api.CodeNotReserved, "nothing is reserved: %s; no later time is in sight either, so ask for less", refused.Reason)
	}
	earliest := time.Now().Add(refused.Earliest).Truncate(time.Second).Add(time.Second)
	refusal := Refuse(api.CodeNotReserved, "nothing is reserved: %s; the earliest time that can be had is --at %s",
		refused.Reason, earliest.Format(time.RFC3339))
	refusal.Earliest = &earliest
	return refusal
}

// recordFor cuts what is wanted into equal slots.
func (rs *Reservations) recordFor(c Caller, wanted *api.ReservationRequest) (record scheduling.Reservation, err error) {
	const lateness = time.Minute // for "now" on a clock that is a little behind
	taskCores := cmp.Or(wanted.TaskCores, coresPerGPUs(wanted.Cores, wanted.GPUs))
	in, slots := time.Until(wanted.At), wanted.Cores/max(taskCores, 1)
	switch {
	case wanted.Cores < 1 || taskCores < 1 || min(wanted.Memory, wanted.Disk, int64(wanted.GPUs)) < 0:
		return record, errors.New("a reservation needs --cores, and no amount may be negative")
	case wanted.Cores%taskCores != 0 || wanted.GPUs%slots != 0:
		return record, fmt.Errorf("%d cores and %d GPUs cannot be shared out evenly to tasks of %d cores; change one of these",
			wanted.Cores, wanted.GPUs, taskCores)
	case slots > scheduling.MaxReservationSlots:
		return record, fmt.Errorf("that is room for %d tasks and the limit is %d; raise --task-cores",
			slots, scheduling.MaxReservationSlots)
	case in < -lateness || in > scheduling.MaxReservationAhead:
		return record, fmt.Errorf("--at must lie between now and %s from now", job.FormatDuration(scheduling.MaxReservationAhead))
	case !(wanted.Seconds >= 1 && wanted.Seconds <= scheduling.MaxReservationLength.Seconds()):
		return record, fmt.Errorf("--for must be between 1s and %s", job.FormatDuration(scheduling.MaxReservationLength))
	}
	each := func(total int64) int64 { return (min(total, 1<<62) + int64(slots) - 1) / int64(slots) }
	slot := job.Spec{Command: []string{"-"}, Require: wanted.Require, Sites: wanted.Sites, Reservation: job.NewID()}
	slot.Resources = job.Resources{Cores: taskCores, Memory: each(wanted.Memory), Disk: each(wanted.Disk), GPUs: wanted.GPUs / slots}
	slot.Time, slot.GPUType = time.Duration(wanted.Seconds*float64(time.Second)), wanted.GPUType
	rs.settings.Current().Jobs.Fill(&slot)
	record = scheduling.Reservation{Shape: slot.Shape(c.user), Slots: slots, Sites: wanted.Sites, BeginsIn: max(in, 0)}
	record.Shape.Organisations = rs.organisationsOf(c.user)
	return record, slot.Validate()
}

// coresPerGPUs is the fewest cores that go with a whole number of GPUs.
func coresPerGPUs(cores, gpus int) int {
	if gpus <= 0 || cores <= 0 {
		return 1
	}
	return cores / int(new(big.Int).GCD(nil, nil, big.NewInt(int64(cores)), big.NewInt(int64(gpus))).Int64())
}

// organisationsOf lists those that the site vouches for a user to belong to, as a job.Shape has them.
func (t *thisSite) organisationsOf(user string) string {
	groups := sync.OnceValue(func() []string { return account.GroupNames(user) })
	return strings.Join(t.settings.Current().Gatekeeper().Vouch(user, groups), ",")
}

// List gives the caller's reservations. The admin gets those of all users.
func (rs *Reservations) List(ctx context.Context, c Caller, wanted api.ReservationFilter) ([]api.Reservation, error) {
	if err := c.Require(User); err != nil {
		return nil, err
	} else if wanted.Here {
		return rs.pledges(ctx, c)
	}
	owner, endedAfter := c.user, time.Now().Add(time.Hour)
	if c.admin {
		owner = ""
	}
	if wanted.All {
		endedAfter = time.Unix(0, 0)
	}
	found, err := rs.store.Reservations(ctx, owner, endedAfter, maxPage)
	described := make([]api.Reservation, len(found))
	for i := range found {
		described[i] = describe.Reservation(&found[i], rs.federation)
	}
	return described, err
}

func (rs *Reservations) pledges(ctx context.Context, c Caller) ([]api.Reservation, error) {
	if err := c.requireAdmin("list what this site has pledged"); err != nil {
		return nil, err
	}
	pledges, err := rs.engine.Pledges(ctx)
	described := make([]api.Reservation, len(pledges))
	for i := range pledges {
		described[i] = describe.Pledge(&pledges[i], rs.id, rs.federation, rs.settings.Started.Batch.Reservation != "")
	}
	return described, err
}

// Cancel gives a reservation up. For the admin it may also be another site's, of which this site has a part.
func (rs *Reservations) Cancel(ctx context.Context, c Caller, id job.ID) (api.Reservation, error) {
	if err := c.Require(User); err != nil {
		return api.Reservation{}, err
	}
	pledges, _ := rs.pledges(ctx, c) // another user gets none
	pledged := slices.IndexFunc(pledges, func(p api.Reservation) bool { return p.ID == id })
	found, err := rs.find(ctx, id, c.user, c.admin)
	if codeOf(err) == api.CodeNoSuchReservation && pledged >= 0 {
		err := rs.engine.ChangeSanctions(ctx, func(s *scheduling.Sanctions) error {
			s.Reservations = append(s.Reservations[max(len(s.Reservations)+1-maxSanctions, 0):], id)
			return nil
		})
		pledges[pledged].State = api.ReservationCancelled
		return pledges[pledged], err
	}
	if err == nil {
		_, err = rs.engine.CancelReservation(ctx, id)
	}
	if err == nil {
		found, err = rs.store.Reservation(ctx, id)
	}
	return describe.Reservation(&found, rs.federation), err
}

func (rs *Reservations) find(ctx context.Context, id job.ID, owner string, anyOwner bool) (store.Reservation, error) {
	found, err := rs.store.Reservation(ctx, id)
	if errors.Is(err, store.ErrNoJob) || err == nil && found.Shape.Owner != owner && !anyOwner {
		return found, Refuse(api.CodeNoSuchReservation, "%s has no reservation %.40q at site %s; `forage reservations` lists them",
			owner, id, rs.name)
	}
	return found, err
}

// settle refuses a job that names another's reservation, and keeps a default time limit within the reservation. It returns a
// warning, or "".
func (rs *Reservations) settle(ctx context.Context, c Caller, spec *job.Spec, hasNoTime bool) (warning string, err error) {
	if spec.Reservation == "" {
		return "", nil
	}
	found, err := rs.find(ctx, spec.Reservation, c.user, false)
	switch length := found.Shape.Time; {
	case err != nil:
		return "", err
	case hasNoTime:
		spec.Time = min(spec.Time, length)
	case spec.Time > length:
		return fmt.Sprintf("the reservation lasts only %s, and a task that still runs at its end is evicted",
			job.FormatDuration(length)), nil
	}
	if len(found.Notes) > 0 {
		return "of the reservation: " + found.Notes[len(found.Notes)-1], nil
	}
	return "", nil
}

// shortfall tells a user of an open reservation that lacks cores, or returns "".
func (f *finder) shortfall(ctx context.Context, user string) string {
	open, _ := f.store.Reservations(ctx, user, time.Now().Add(time.Hour), scheduling.MaxOpenReservations) // it is only a warning
	for i := range open {
		if r := &open[i]; r.Missing() > 0 {
			return fmt.Sprintf("your reservation %s lacks %d of its cores; `forage reservations` says why",
				r.ID(), r.Missing()*r.Shape.Cores)
		}
	}
	return ""
}
