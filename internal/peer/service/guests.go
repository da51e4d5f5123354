package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"forage/api"
	"forage/internal/peer/audit"
	"forage/internal/peer/engine"
	"forage/internal/task/questions"
	"forage/internal/words"
	"forage/job"
	"forage/scheduling"
)

const (
	// maxSanctions is how many killed tasks, and how many cancelled pledges, the site remembers. Beyond that it forgets the oldest.
	maxSanctions = 1000
	// usePatience is how long a listing waits for the workers to say what their tasks use.
	usePatience = 2 * time.Second
)

// Nodes reaches the site's workers.
type Nodes interface {
	PlaceOf(scheduling.WorkerID) audit.Place
	Machines() ([]api.Machine, error)
	Ask(context.Context, *questions.Question) (questions.Answer, error)
}

// Guests is the lender's console. It shows other sites' tasks and kills them (this file), and bans their owners (bans.go).
type Guests struct {
	*thisSite
	engine *engine.Engine
	nodes  Nodes
}

// List gives the other sites' tasks here, with what each has used.
func (g *Guests) List(ctx context.Context, c Caller) ([]api.Guest, error) {
	if err := c.Require(Admin); err != nil {
		return nil, err
	}
	guests, err := g.engine.Guests(ctx)
	asking, cancel := context.WithTimeout(ctx, usePatience)
	defer cancel()
	var asks errgroup.Group
	asks.SetLimit(64)
	described := make([]api.Guest, len(guests))
	for i := range guests {
		described[i] = g.describe(&guests[i])
		asks.Go(func() error {
			described[i].Use = g.useOf(asking, guests[i].Attempt)
			return nil
		})
	}
	return described, cmp.Or(err, asks.Wait())
}

func (g *Guests) useOf(ctx context.Context, attempt job.AttemptID) *api.GuestUse {
	answer, err := g.nodes.Ask(ctx, &questions.Question{Attempt: attempt, Use: true})
	if err != nil || answer.Use == nil {
		return nil
	}
	use := answer.Use
	return &api.GuestUse{CPUSeconds: use.CPU.Seconds(), PeakMemory: use.PeakMemory, PIDs: append([]int{}, use.PIDs...)}
}

func (g *Guests) describe(guest *engine.Guest) api.Guest {
	const mostWords = 32
	task, place := &guest.Task, g.nodes.PlaceOf(guest.Worker)
	given := task.Times(task.Nodes)
	described := api.Guest{
		ID: audit.ShortID(guest.Attempt), Owner: words.UserAt(guest.Shape.Owner, g.federation.Name(guest.Home)),
		Job: guest.Attempt.Job, Task: guest.Attempt.Task, Name: task.Name, State: max(guest.Phase, job.PhaseStaging).String(),
		Node: place.Node, BatchJob: place.BatchJob, Since: time.Now().Add(-guest.Held).Truncate(time.Second),
		Cores: given.Cores, GPUs: given.GPUs, Memory: given.Memory, TimeSeconds: task.Time.Seconds(),
	}
	for _, word := range task.Command[:min(len(task.Command), mostWords)] {
		described.Command = append(described.Command, fmt.Sprintf("%.200s", word))
	}
	if guest.Stopping {
		described.State = "stopping"
	}
	return described
}

// Kill ends a guest for good. Its owner is told the reason.
func (g *Guests) Kill(ctx context.Context, c Caller, id, reason string) (api.Guest, error) {
	if err := cmp.Or(c.Require(Admin), checkReason(reason)); err != nil {
		return api.Guest{}, err
	}
	guests, err := g.engine.Guests(ctx)
	if err != nil {
		return api.Guest{}, err
	}
	i := slices.IndexFunc(guests, func(guest engine.Guest) bool { return audit.ShortID(guest.Attempt) == id })
	if i < 0 {
		return api.Guest{}, Refuse(api.CodeNoSuchTask, "no guest here has the ID %.40q; `forage guests` lists them", id)
	}
	guest := &guests[i]
	kill := scheduling.Kill{Home: guest.Home, Job: guest.Attempt.Job, Task: guest.Attempt.Task, Reason: reason}
	if err := g.engine.ChangeSanctions(ctx, func(s *scheduling.Sanctions) error {
		s.Kills = append(s.Kills[max(len(s.Kills)+1-maxSanctions, 0):], kill)
		return nil
	}); err != nil {
		return api.Guest{}, err
	}
	guest.Stopping = true
	killed := g.describe(guest)
	g.audit.Record(audit.Line{
		Event: audit.Killed, ID: id, User: killed.Owner, Attempt: guest.Attempt.String(), By: c.user, Reason: &reason,
	})
	return killed, nil
}

// checkReason bounds an admin's words for the users of other sites.
func checkReason(reason string) error {
	const most = 300
	if len(reason) > most || strings.ContainsAny(reason, "\r\n") {
		return Refuse(api.CodeBadRequest, "a reason must be one line of at most %d bytes; shorten it", most)
	}
	return nil
}

// Budgets gives how far each of the site's budgets has been used.
func (g *Guests) Budgets(ctx context.Context, c Caller) ([]api.Budget, error) {
	if err := c.Require(Admin); err != nil {
		return nil, err
	}
	spendings, err := g.engine.Spendings(ctx)
	budgets := []api.Budget{}
	for _, s := range spendings {
		budgets = append(budgets, api.Budget{
			For: s.For, Unit: s.Unit(), Per: string(s.Per), Hours: s.Hours, Spent: s.Spent, Promised: s.Promised, Renews: s.Renews,
		})
	}
	return budgets, err
}
