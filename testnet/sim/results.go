package sim

import (
	"errors"
	"slices"
	"time"

	"forage/internal/peer/engine"
	"forage/scheduling"
)

// Outputs and checkpoints have no size in the simulator. Whatever the engine asks for them takes up to a second.

// answerSoon gives the engine the answer to an effect, unless the peer crashes first.
func (c *cache) answerSoon(answer func() engine.Event) {
	if p := c.peer; p.acts() {
		p.later(p.federation.upTo(time.Second), func() { p.apply(answer()) })
	}
}

var errLenderDown = errors.New("the lender is down")

func (c *cache) Collect(collection scheduling.Collection) {
	c.answerSoon(func() engine.Event {
		if !c.peer.federation.byID[collection.Lender].isUp() {
			return engine.Collected{Attempt: collection.Attempt, Err: errLenderDown}
		}
		return engine.Collected{Attempt: collection.Attempt}
	})
}

func (c *cache) Save(saving scheduling.Saving) {
	c.answerSoon(func() engine.Event {
		return engine.Saved{Saving: saving, Arrived: c.peer.federation.byID[saving.Lender].isUp()}
	})
}

func (c *cache) Gather(j *scheduling.Job) {
	c.answerSoon(func() engine.Event {
		inputs := slices.Clone(j.Spec.Inputs)
		for i := range inputs {
			if inputs[i].Pending() {
				inputs[i].CID, inputs[i].Size = gatheredCID, 1
			}
		}
		return engine.Gathered{Job: j.ID, Inputs: inputs}
	})
}

// gatheredCID stands for the outputs of any job, once they are the input of another.
const gatheredCID = "gathered"

func (c *cache) Deliver(delivery scheduling.Delivery) {
	c.answerSoon(func() engine.Event { return engine.Delivered{Attempt: delivery.Attempt, Written: true} })
}
