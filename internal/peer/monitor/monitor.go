// Package monitor shows how a running peer is doing: to people as its status and the doctor's checks, and to Prometheus
// as metrics and a health check.
//
// All of them start from one reading of the engine. A reading gives up on an engine that is stalled or hangs, because
// that is just when an admin needs an answer. The failure then becomes one of the site's problems.
package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"forage/api"
	"forage/identity"
	"forage/internal/peer/data"
	"forage/internal/peer/engine"
	"forage/internal/peer/metrics"
	"forage/internal/peer/network"
	"forage/internal/peer/settings"
	"forage/internal/site/doctor"
	"forage/internal/task/sandbox"
	"forage/internal/version"
	"forage/internal/words"
	"forage/scheduling"
)

// enginePatience is how long the engine may take to answer before the site counts as unhealthy.
const enginePatience = 5 * time.Second

// Monitor watches one peer. It is safe for concurrent use.
type Monitor struct {
	Credentials *identity.Credentials
	StartedAt   time.Time
	Settings    *settings.Manager
	Engine      *engine.Engine
	Network     *network.Network
	Files       *data.Files
	Counts      *metrics.Counts
	Log         *slog.Logger
	// Nodes returns what the workers have found out about their machines.
	Nodes func() []sandbox.Examined
	// News is as in api.Status.
	News func() []string
	// Batch is nil at a site without a batch system.
	Batch *metrics.Driver
}

func (m *Monitor) self() scheduling.SiteID { return network.SiteID(m.Credentials.Site()) }

// Stepped implements engine.Observer.
func (m *Monitor) Stepped(out *scheduling.Output) {
	m.Counts.Observe(m.self(), out, time.Now())
	for _, machine := range out.SetAside {
		m.logSetAside(machine)
	}
}

func (m *Monitor) logSetAside(machine scheduling.SetAside) {
	if machine.Failures == 0 {
		m.Log.Info("a machine is in use again", "machine", machine.Machine)
		return
	}
	users := "several"
	if machine.Owner != "" {
		users = words.UserAt(machine.Owner, m.Network.Name(machine.Home))
	}
	m.Log.Warn("a machine is set aside", "machine", machine.Machine, "users", users, "failures", machine.Failures,
		"tried_again_in", machine.Rest, "reason", machine.Reason)
}

// reading is the site's state at one moment.
type reading struct {
	// status is nil if the engine did not answer, and then engineErr says why.
	status    *engine.Status
	engineErr error
	// problems are what keeps this site from its work. Other sites' troubles are not among them.
	problems []string
}

func (m *Monitor) read(ctx context.Context) reading {
	hung := errors.New("the scheduler does not answer; see whether the site's disk hangs")
	ctx, cancel := context.WithTimeoutCause(ctx, enginePatience, hung)
	defer cancel()
	r := reading{problems: []string{}}
	status, err := m.Engine.Status(ctx)
	if _, stalled := errors.AsType[*engine.StallError](err); stalled {
		err = fmt.Errorf("the store cannot be written: %w", err)
	}
	faults := []error{err}
	if err == nil {
		r.status = &status
	}
	r.engineErr = err
	live := m.Settings.Live
	if err := live.CheckRoom(); err != nil {
		faults = append(faults, fmt.Errorf("the site takes no new work: %w", err))
	}
	if m.Batch != nil && m.Batch.Silent() != nil {
		faults = append(faults, fmt.Errorf("the batch system does not answer: %w", m.Batch.Silent()))
	}
	for _, problem := range status.PilotProblems {
		faults = append(faults, errors.New(problem))
	}
	if r.status != nil && status.Workers == 0 && live.Started.Machine.Cores > 0 {
		faults = append(faults, errors.New("no worker runs on the peer's machine; the peer's log says why"))
	}
	for _, fault := range append(faults, m.Network.NotMember()) {
		if fault != nil {
			r.problems = append(r.problems, fault.Error())
		}
	}
	return r
}

// Problems lists what keeps the site from its work. The list is empty while the site is healthy.
func (m *Monitor) Problems(ctx context.Context) []string { return m.read(ctx).problems }

// Status gives the site's problems, and the work that it has in hand with each other site.
func (m *Monitor) Status(ctx context.Context) (api.Status, error) {
	r := m.read(ctx)
	status := api.Status{Version: version.String(), StartedAt: m.StartedAt, Problems: r.problems, Flows: []api.Flow{}}
	status.News = m.News()
	if m.Batch != nil {
		for _, note := range m.Batch.Drift() {
			status.Warnings = append(status.Warnings, note+"; see `forage nodes`")
		}
	}
	if r.status == nil {
		return status, ctx.Err()
	}
	status.NotLending, _ = m.Engine.NotLending(ctx) // The scheduler has just answered, and a stall would be among the problems.
	flows, ended := r.status.Flows, m.Counts.Ended()
	status.OpenJobs, status.WaitingTasks, status.OwnTasks = r.status.OpenJobs, r.status.WaitingTasks, flows[m.self()].Borrowed
	for _, machine := range r.status.SetAside {
		status.SetAside = append(status.SetAside, api.SetAside{
			Machine: machine.Machine, Failures: machine.Failures, Reason: machine.Reason, OneUser: machine.Owner != "",
			TrialAt: time.Now().Add(machine.Rest), Gone: machine.Gone,
		})
	}
	sites := slices.AppendSeq(slices.Collect(maps.Keys(ended)), maps.Keys(flows))
	slices.Sort(sites)
	for _, site := range slices.Compact(sites) {
		if flow := flows[site]; site != m.self() {
			status.Flows = append(status.Flows, api.Flow{
				Site: m.Network.Name(site), ID: string(site), Lent: flow.Lent, Borrowed: flow.Borrowed,
				TicketsHere: flow.TicketsHere, TicketsThere: flow.TicketsThere,
				LentEnded: ended[site].Lent, BorrowedEnded: ended[site].Borrowed,
			})
		}
	}
	slices.SortStableFunc(status.Flows, func(a, b api.Flow) int { return cmp.Compare(a.Site, b.Site) })
	return status, nil
}

// Examine runs the doctor's checks inside the peer, where they have the peer's own account and environment.
func (m *Monitor) Examine(ctx context.Context) api.Examination {
	m.Network.AwaitMembers(ctx)
	r, live := m.read(ctx), m.Settings.Live
	peer := doctor.Peer{
		Dir: live.Dir, Started: live.Started, Current: live.Current(), Review: m.Settings.Review, Mesh: m.Network.Mesh,
		Problems: r.problems, Unknown: r.engineErr, Nodes: m.Nodes(),
	}
	if m.Batch != nil {
		peer.Driver = m.Batch
	}
	if r.status != nil {
		for _, member := range r.status.Others {
			if member.Online {
				peer.Online++
			}
		}
	}
	return peer.Examine(ctx)
}
