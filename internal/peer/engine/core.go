package engine

import (
	"math/rand/v2"
	"time"

	"forage/internal/expr"
	"forage/scheduling"
)

// Options describe a site as it starts.
type Options struct {
	Config scheduling.Config
	// View holds the other sites' summaries. Simulated sites share one, so that thousands fit in memory.
	View *scheduling.View
	Rand *rand.Rand
	// Saved is what the site had stored when it last ran.
	Saved *scheduling.Saved
	// SavedAge is how long ago Saved was read.
	SavedAge   time.Duration
	Conditions scheduling.Conditions
	// Today is as in Sensed.
	Today time.Time
	// JoinedAttributes are added to the attributes of each machine that joins the site.
	JoinedAttributes expr.Attributes
	Effects
}

// Core is a site's scheduler, with all that must change in step with it. It is not safe for concurrent use.
type Core struct {
	site    *scheduling.Site
	effects Effects

	members    members
	machines   machines
	prefetches prefetches
	conditions scheduling.Conditions
	sanctions  scheduling.Sanctions
	bookkeeper bookkeeper

	// unstored is the output of a step whose commit has failed. The next step tries that commit again.
	unstored *scheduling.Output
	dates    dater
}

// Event is something that has happened to a site. The events are the types in members.go, workers.go, files.go and
// conditions.go that have this method.
type Event interface {
	apply(*Core, scheduling.Time)
}

// NewCore restores a site. Nothing is stored or sent before the first Step.
func NewCore(now scheduling.Time, options Options) *Core {
	bringNearer(options.Saved.Pledges, options.Saved.Reservations, options.SavedAge)
	c := &Core{
		site:       scheduling.New(options.Config, options.View, options.Rand),
		effects:    options.Effects,
		members:    members{view: options.View},
		machines:   newMachines(options.Config.Kinds, options.JoinedAttributes, options.Saved.Pilots),
		conditions: options.Conditions,
		sanctions:  options.Saved.Sanctions,
	}
	c.bookkeeper.setBudgets(options.Config.Policy.Budgets)
	c.bookkeeper.setDate(options.Today)
	c.site.Observe(now, c.conditions)
	c.site.Restore(now, options.Saved)
	return c
}

// Apply tells the scheduler of an event. What follows from it happens at the next Step.
func (c *Core) Apply(now scheduling.Time, event Event) { event.apply(c, now) }

// Step has the scheduler decide, stores its changes, and then carries out its decisions. Every promise of Forage
// rests on that order.
//
// If Step fails, then nothing has been carried out, and the scheduler is ahead of the store. After a *StallError the
// caller must call nothing but Step until that succeeds. After any other error the Core is of no more use.
func (c *Core) Step(now scheduling.Time) error {
	out := c.unstored
	if out == nil {
		if err := c.recount(now); err != nil {
			return err
		}
		out, c.dates.countedFrom = c.site.Flush(now), now
	}
	if !out.Changes.Empty() {
		c.dates.recount(&out.Changes)
		if err := c.effects.Store.Commit(&out.Changes); err != nil {
			c.unstored = out
			return err
		}
	}
	c.unstored = nil
	c.carryOut(out)
	return nil
}

// NextStep returns when Step is due even if no event comes. It reports false if that is never.
func (c *Core) NextStep() (scheduling.Time, bool) { return c.site.NextFlush() }

func (c *Core) carryOut(out *scheduling.Output) {
	network, workers, files := c.effects.Network, c.effects.Workers, c.effects.Files
	for _, envelope := range out.Send {
		network.Send(envelope)
	}
	for i := range out.Start {
		loan := &out.Start[i]
		workers.Start(loan, c.machines.runners[loan.Worker])
	}
	for _, halt := range out.Stop {
		workers.Stop(halt)
	}
	for _, cue := range out.Cues {
		workers.Cue(cue)
	}
	for _, attempt := range out.Release {
		workers.Release(attempt)
	}
	for _, collection := range out.Collect {
		files.Collect(collection)
	}
	for _, pilot := range out.Launch {
		c.machines.pilots[pilot.ID] = pilot
		workers.Launch(pilot, c.machines.kind(pilot.Kind))
	}
	for _, worker := range out.Retire {
		workers.Retire(worker)
	}
	for _, cid := range out.Locate {
		files.Locate(cid)
	}
	// A file may be abandoned and wanted again in one step, so the old prefetch must end first.
	for _, cid := range out.Abandon {
		c.prefetches.end(cid)
		files.Abandon(cid)
	}
	for _, order := range out.Prefetch {
		files.Prefetch(order, c.prefetches.begin(order.File.CID))
	}
	for _, saving := range out.Save {
		files.Save(saving)
	}
	for _, j := range out.Gather {
		files.Gather(j)
	}
	for _, delivery := range out.Deliver {
		files.Deliver(delivery)
	}
	if out.Summary != nil {
		network.Publish(out.Summary)
	}
	for _, observer := range c.effects.Observers {
		observer.Stepped(out)
	}
}

// Summary issues a new summary of the site, for a caller that gossips on a timetable of its own.
func (c *Core) Summary() *scheduling.Summary { return c.site.Summary() }

// Idle reports whether the site has no job, ticket, offer, loan or pilot.
func (c *Core) Idle() bool { return c.site.Idle() }

// Keeps reports whether a ticket or an unfinished task at this site needs a file.
func (c *Core) Keeps(cid string) bool { return c.site.Keeps(cid) }
