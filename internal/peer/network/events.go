package network

import (
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/peer/engine"
	"forage/scheduling"
)

// The mesh and the gossip call the methods of this file, which pass the news on to the engine.

func (n *Network) connected(id peer.ID) {
	n.Gossip.Connected(n.Mesh.KeyOf(id))
	n.options.Engine.Post(engine.Connected{Site: SiteID(id)})
}

func (n *Network) disconnected(id peer.ID) {
	n.options.Engine.Post(engine.Disconnected{Site: SiteID(id)})
}

func (n *Network) membersChanged() {
	n.options.Engine.Post(engine.MembersChanged{})
	n.Changed.Wake()
}

func (n *Network) receive(from peer.ID, messages []scheduling.Message) {
	for i := range messages {
		if ack := messages[i].Ack; ack != nil {
			n.messenger.Forget(from, resultKey(ack.Attempt))
		}
	}
	n.options.Engine.Post(engine.Received{From: SiteID(from), Messages: messages})
}

func (n *Network) unsendable(to peer.ID, message scheduling.Message, err error) {
	n.options.Engine.Post(engine.Unsendable{Envelope: scheduling.Envelope{To: SiteID(to), Message: message}, Err: err})
}

func (n *Network) heardSummary(summary *scheduling.Summary, age time.Duration) {
	n.options.Engine.Post(engine.Heard{Summary: summary, Age: age})
	n.heard.Store(summary.Site, true)
}

// remember stores a site's signed description for RememberedView.
func (n *Network) remember(site scheduling.SiteID, profile []byte) {
	if err := n.options.Store.SaveProfile(string(site), profile); err != nil {
		n.options.Log.Warn("cannot store a summary", "site", n.Name(site), "error", err)
	}
}
