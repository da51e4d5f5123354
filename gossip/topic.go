package gossip

import (
	"context"
	"crypto/sha256"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	pb "github.com/libp2p/go-libp2p-pubsub/pb"
	"github.com/libp2p/go-libp2p/core/peer"
)

const (
	// The topic is in every message, and the host keeps federations apart, so it is short.
	topicName = "summary/1"
	// queueLength replaces gossipsub's 32, which silently drops a burst.
	queueLength = 1024
	// A record that came first by another way is still forwarded while it is this young. Gossipsub
	// carries no age, so forwarding an older one would make it young again.
	forwardWithin = 5 * time.Second
)

// leanMesh gives some four copies of each summary, where the defaults give ten.
func leanMesh() pubsub.GossipSubParams {
	params := pubsub.DefaultGossipSubParams()
	params.D, params.Dlo, params.Dhi, params.Dscore, params.Dout = 3, 2, 4, 2, 0
	params.Dlazy, params.GossipFactor = 2, 0
	// So narrow a mesh prunes often, and a minute's wait could leave a site with nobody to graft.
	params.PruneBackoff = 10 * time.Second
	return params
}

// messageID hashes the content, so a forgery cannot take a real record's place among those seen.
func messageID(message *pb.Message) string {
	sum := sha256.Sum256(message.GetData())
	return string(sum[:16])
}

func (g *Gossip) joinTopic() error {
	router, err := pubsub.NewGossipSub(g.ctx, g.host,
		pubsub.WithGossipSubParams(leanMesh()),
		// A site's own summary goes to all its neighbours, so it is not lost before the mesh forms.
		pubsub.WithFloodPublish(true),
		pubsub.WithMessageSignaturePolicy(pubsub.StrictNoSign),
		pubsub.WithNoAuthor(),
		pubsub.WithMessageIdFn(messageID),
		pubsub.WithSubscriptionFilter(pubsub.NewAllowlistSubscriptionFilter(topicName)),
		pubsub.WithPeerOutboundQueueSize(queueLength),
		pubsub.WithValidateQueueSize(queueLength))
	if err != nil {
		return err
	}
	if err := router.RegisterTopicValidator(topicName, g.validate); err != nil {
		return err
	}
	if g.topic, err = router.Join(topicName); err != nil {
		return err
	}
	// The validator takes records in, so there is no subscription, nor its queue to overflow.
	_, err = g.topic.Relay()
	return err
}

func (g *Gossip) keepPublishing() {
	for {
		select {
		case <-g.ctx.Done():
			return
		case <-g.unpublished:
		}
		own, _ := g.table.latest(g.self.ID)
		if err := g.topic.Publish(g.ctx, own.Record); err != nil && g.ctx.Err() == nil {
			g.log.Warn("cannot publish this site's summary", "error", err)
		}
	}
}

// circle is a checksum of a set of sites: one site and its neighbours. A record carries the circle of the site that
// sent it. A receiver with the same circle knows that all its neighbours have the record, and does not forward it.
// In a federation where all sites are connected, each summary therefore arrives only once.
type circle uint64

func (g *Gossip) circleWith(neighbours []peer.ID) circle {
	sum := tagOf(g.self.ID)
	for _, id := range neighbours {
		sum += tagOf(id)
	}
	return circle(sum)
}

// validate is gossipsub's check of each message. It takes the record in before gossipsub forwards it, so that the
// record's profile is here when the next site asks for it.
func (g *Gossip) validate(ctx context.Context, from peer.ID, message *pubsub.Message) pubsub.ValidationResult {
	if from == g.self.ID {
		return pubsub.ValidationAccept
	}
	if !g.enter() {
		return pubsub.ValidationIgnore
	}
	defer g.running.Done()

	r, err := g.screen(from, message.GetData())
	if err == nil {
		g.resolve(ctx, from, []*record{r}, func(r *record, p *profile, failure error) {
			err = failure
			if err == nil {
				g.accept(r, p, 0)
			}
		})
	}
	switch {
	case !isBad(err) && r != nil && r.site == from && r.circle == g.circleWith(g.host.Network().Peers()):
		return pubsub.ValidationIgnore
	case r != nil && g.table.holds(r, forwardWithin):
		return pubsub.ValidationAccept
	case !isBad(err):
		return pubsub.ValidationIgnore
	}
	g.refuse(from, err)
	return pubsub.ValidationReject
}
