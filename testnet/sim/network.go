package sim

import (
	"forage/internal/peer/engine"
	"forage/scheduling"
)

// network is the engine.Network of one simulated peer. The federation's world decides what becomes of its messages.
type network struct{ from *peer }

func (n network) Send(envelope scheduling.Envelope) {
	from := n.from
	if !from.survives() {
		return
	}
	to, messages := from.federation.byID[envelope.To], []scheduling.Message{envelope.Message}
	from.federation.world.carry(from, to, &messages[0], func() {
		if to.isUp() {
			to.post(engine.Received{From: from.id(), Messages: messages})
		} else {
			from.post(engine.Disconnected{Site: to.id()})
		}
	})
}

// Malformed panics, because the message came from the scheduler's own code.
func (network) Malformed(_ scheduling.SiteID, err error) { panic(err) }

// Publish is never called. A simulated site gossips on the federation's timetable, so that an experiment can fix
// how old the news is.
func (network) Publish(*scheduling.Summary) {}

func (network) Name(site scheduling.SiteID) string { return string(site) }

func (network) Excluded() []scheduling.SiteID { return nil }
