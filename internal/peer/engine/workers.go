package engine

import (
	"maps"
	"slices"
	"time"

	"forage/internal/expr"
	"forage/internal/peer/runas"
	"forage/job"
	"forage/scheduling"
)

// NodeCapabilities are those of every kind of node, until one of its workers finds that it lacks some.
var NodeCapabilities = job.NewCapabilities(
	string(job.KeepsTimes), string(job.ShowsMounts), string(job.ReadsOnDemand), string(job.CarriesStreams),
	string(job.FetchesSecrets), string(job.SignalsInTime), string(job.AppendsLogs), string(job.RunsGangs),
	string(job.LinksGangs))

// machines is what a Core knows of the site's own nodes and workers.
type machines struct {
	// kinds is shared with the scheduler and with summaries, so it is replaced and never changed.
	kinds []scheduling.Kind
	// joined names the kinds whose machines have joined the site with tokens, and kindOf has each such worker's.
	joined           map[string]bool
	kindOf           map[scheduling.WorkerID]string
	joinedAttributes expr.Attributes
	// examined has the attributes that workers have found, by kind. A kind whose machines all leave and return needs them again.
	examined map[string]expr.Attributes
	// pilots have been submitted to the batch system, and have not yet gone.
	pilots  map[scheduling.WorkerID]scheduling.Pilot
	runners map[scheduling.WorkerID]runas.Runner
}

func newMachines(kinds []scheduling.Kind, joinedAttributes expr.Attributes, pilots []scheduling.Pilot) machines {
	m := machines{
		kinds: kinds, joined: map[string]bool{}, kindOf: map[scheduling.WorkerID]string{}, joinedAttributes: joinedAttributes,
		pilots: map[scheduling.WorkerID]scheduling.Pilot{}, runners: map[scheduling.WorkerID]runas.Runner{},
	}
	for _, pilot := range pilots {
		m.pilots[pilot.ID] = pilot
	}
	return m
}

// kind returns the kind with a name, or an empty one if the site has none such.
func (m *machines) kind(name string) scheduling.Kind {
	if i := m.kindIndex(name); i >= 0 {
		return m.kinds[i]
	}
	return scheduling.Kind{}
}

func (m *machines) kindIndex(name string) int {
	return slices.IndexFunc(m.kinds, func(kind scheduling.Kind) bool { return kind.Name == name })
}

// merged returns a copy of some attributes, in which those of a second set win.
func merged(attributes, overrides expr.Attributes) expr.Attributes {
	all := expr.Attributes{}
	maps.Copy(all, attributes)
	maps.Copy(all, overrides)
	return all
}

// SoftwareChanged brings new attributes for the site's nodes, as when a module has been installed.
type SoftwareChanged struct {
	// Joined is for joined machines, which may not share the site's software. Site is for all other nodes.
	Site, Joined expr.Attributes
}

func (e SoftwareChanged) apply(c *Core, now scheduling.Time) {
	m := &c.machines
	m.kinds, m.joinedAttributes = slices.Clone(m.kinds), e.Joined
	for i, kind := range m.kinds {
		if m.joined[kind.Name] {
			m.kinds[i].Attributes = merged(kind.Attributes, e.Joined)
		} else {
			m.kinds[i].Attributes = merged(kind.Attributes, e.Site)
		}
	}
	c.site.SetKinds(now, m.kinds)
}

// NodesExamined brings what follows from the workers' findings on their nodes, by kind.
type NodesExamined struct {
	// Attributes are added to the kinds' own. Shortcomings replace all earlier ones.
	Attributes   map[string]expr.Attributes
	Shortcomings map[string]scheduling.Shortcoming
}

func (e NodesExamined) apply(c *Core, now scheduling.Time) {
	m := &c.machines
	m.kinds, m.examined = slices.Clone(m.kinds), e.Attributes
	for i, kind := range m.kinds {
		m.kinds[i].Attributes = merged(kind.Attributes, e.Attributes[kind.Name])
	}
	c.site.SetShortcomings(now, e.Shortcomings)
	c.site.SetKinds(now, m.kinds)
}

// BatchSurveyed gives what the batch system has idle on each usable node, by kind. A kind that is missing has nothing idle.
type BatchSurveyed struct{ Idle map[string][]job.Vacancy }

func (e BatchSurveyed) apply(c *Core, now scheduling.Time) {
	for i := range c.machines.kinds {
		name := c.machines.kinds[i].Name
		c.site.Vacancies(now, name, e.Idle[name])
	}
}

// BatchChanged replaces the kinds of the batch system's nodes. Each keeps the attributes that it has been given since.
type BatchChanged struct{ Kinds []scheduling.Kind }

func (e BatchChanged) apply(c *Core, now scheduling.Time) {
	m := &c.machines
	kinds := slices.DeleteFunc(slices.Clone(m.kinds), func(kind scheduling.Kind) bool { return kind.Batch })
	for _, kind := range e.Kinds {
		kind.Attributes = merged(m.kind(kind.Name).Attributes, kind.Attributes)
		kinds = append(kinds, kind)
	}
	m.kinds = kinds
	c.site.SetKinds(now, m.kinds)
}

// PilotSighted tells what the batch system says of a pilot.
type PilotSighted struct {
	Worker   scheduling.WorkerID
	Sighting scheduling.Sighting
}

func (e PilotSighted) apply(c *Core, now scheduling.Time) { c.site.Sighted(now, e.Worker, e.Sighting) }

// WorkerUp says that a worker has connected.
type WorkerUp struct {
	Worker scheduling.WorkerID
	// Kind is the kind of node of a standing worker. For a pilot the Core knows better.
	Kind   string
	Runner runas.Runner
	// Remaining is the time until the batch system ends a pilot, and Ran the time since its worker started.
	Remaining, Ran time.Duration
	// MaxTasks is the most tasks that the worker can hold at once, or 0 for no limit.
	MaxTasks int
	// Node is the batch system's name for a pilot's node.
	Node string
	// Attempts are all that the worker has, finished or not.
	Attempts []job.AttemptID
	Outlook  scheduling.Outlook
}

func (e WorkerUp) apply(c *Core, now scheduling.Time) {
	c.machines.runners[e.Worker] = e.Runner
	worker := scheduling.Worker{
		ID: e.Worker, Kind: e.Kind, Size: c.machines.kind(e.Kind).Node, MaxTasks: e.MaxTasks,
		Outlook: e.Outlook,
	}
	if pilot, isPilot := c.machines.pilots[e.Worker]; isPilot {
		worker.Kind, worker.Size, worker.Left = pilot.Kind, pilot.Room(), e.Remaining
		worker.Machine, worker.Ran = e.Node, e.Ran
	}
	c.site.WorkerUp(now, worker, e.Attempts)
}

// WorkerDown says that the link to a worker has broken. Its tasks may still be running.
type WorkerDown struct{ Worker scheduling.WorkerID }

func (e WorkerDown) apply(c *Core, now scheduling.Time) { c.site.WorkerDown(now, e.Worker) }

// WorkerGone says that a worker and its tasks have ended for certain, or that a pilot will never start.
type WorkerGone struct {
	Worker scheduling.WorkerID
	Cause  job.Cause
	Reason string
}

func (e WorkerGone) apply(c *Core, now scheduling.Time) {
	c.site.WorkerGone(now, e.Worker, e.Cause, e.Reason)
	delete(c.machines.pilots, e.Worker)
	delete(c.machines.runners, e.Worker)
}

// Progressed says that an attempt has reached a phase on a worker.
type Progressed struct {
	Worker  scheduling.WorkerID
	Attempt job.AttemptID
	Phase   job.Phase
}

func (e Progressed) apply(c *Core, now scheduling.Time) {
	c.site.Progressed(now, e.Worker, e.Attempt, e.Phase)
}

// Ready says that a task of a gang needs only the word to start.
type Ready struct {
	Worker  scheduling.WorkerID
	Attempt job.AttemptID
}

func (e Ready) apply(c *Core, now scheduling.Time) { c.site.Ready(now, e.Worker, e.Attempt) }

// Checkpointed says that a running task has saved its state, and that the checkpoint is in the site's cache.
type Checkpointed struct {
	Worker     scheduling.WorkerID
	Attempt    job.AttemptID
	Checkpoint job.Checkpoint
}

func (e Checkpointed) apply(c *Core, now scheduling.Time) {
	c.site.Checkpointed(now, e.Worker, e.Attempt, e.Checkpoint)
}

// Finished says that an attempt has ended on a worker, and that the outcome's files are in the site's cache.
type Finished struct {
	Worker  scheduling.WorkerID
	Attempt job.AttemptID
	Outcome job.Outcome
}

func (e Finished) apply(c *Core, now scheduling.Time) {
	c.site.Finished(now, e.Worker, e.Attempt, e.Outcome)
}
