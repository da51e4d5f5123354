package mesh

import (
	"math/rand/v2"
	"slices"
	"time"

	"forage/internal/clock"
)

const (
	// redialTick is the least time between two rounds of the redial loop, unless something wakes it.
	redialTick = 500 * time.Millisecond
	// The wait after a failed dial doubles from minBackoff to maxBackoff. With jitter, a dial and a
	// lookup that both time out, a site is still tried every 30 s.
	minBackoff = 250 * time.Millisecond
	maxBackoff = 8 * time.Second
	// Lookups for a site that stays away slow down to this. One that has moved dials out by itself.
	maxLookupGap = 5 * time.Minute
	maxDials     = 16
	// A peer that has just started wants firstConnections, and one more after each rampStep. A few are enough to hear of
	// all sites. Each costs both ends some milliseconds, which adds up when all peers start together.
	firstConnections = 4
	rampStep         = 2 * time.Second
)

// dialState is the redial loop's view of a site.
type dialState struct {
	dialling bool
	failures int
	due      time.Time
	lookedUp time.Time
}

func (d *dialState) failed(now time.Time) {
	d.due = now.Add(jitter(clock.Backoff{First: minBackoff, Max: maxBackoff}.After(d.failures + 1)))
	d.failures++
}

// dropped notes the end of the last connection. One that ends at once counts as a failed dial.
func (d *dialState) dropped(now, opened time.Time) {
	if now.Sub(opened) > time.Second {
		d.failures = 0
	}
	d.failed(now)
}

// jitter keeps sites that lost each other at one moment from dialling in step.
func jitter(d time.Duration) time.Duration { return d/2 + rand.N(d) }

// keepDialling is the redial loop, and runs for the mesh's whole life. libp2p redials nothing by itself. The DHT redials
// only when its table is empty, and after a partition neither half has an empty table.
func (m *Mesh) keepDialling() {
	nextProbe := time.Now().Add(jitter(m.tuning.probe))
	for {
		now := time.Now()
		probe := now.After(nextProbe)
		if probe {
			nextProbe = now.Add(jitter(m.tuning.probe))
		}
		m.releaseIdle(now)
		for _, s := range m.chooseDials(now, probe) {
			m.spawn(func() { m.redialSite(s) })
		}
		select {
		case <-m.ctx.Done():
			return
		case <-time.After(max(time.Until(m.nextDue(now, nextProbe)), redialTick)):
		case <-m.redial:
		}
	}
}

// nextDue returns when the loop, which last chose at now, has more to do, or limit if that is sooner.
func (m *Mesh) nextDue(now, limit time.Time) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.listens() && m.rampedConnections(now) < min(m.tuning.connections, len(m.sites)) {
		return now
	}
	for _, s := range m.sites {
		switch {
		case s.dialling:
			return now
		case len(s.links) == 0 && s.due.After(now) && s.due.Before(limit):
			limit = s.due
		}
	}
	return limit
}

// rampedConnections is how many connections a peer wants while it is still starting.
func (m *Mesh) rampedConnections(now time.Time) int {
	return firstConnections + int(now.Sub(m.began)/rampStep)
}

// connectionsWanted is the number of connections below which this peer dials sites that it has no use for yet.
func (m *Mesh) connectionsWanted(now time.Time, connected int) int {
	switch {
	case m.out: // Probes are enough to bring word of its leaving to members that were offline.
		return 0
	case !m.listens(): // Others can reach this site only over the connections that it makes.
		return m.tuning.connections
	case connected == 0 && now.Sub(m.began) > 2*rampStep: // None of the sites that it dialled first has answered.
		return m.tuning.connections
	}
	return min(m.tuning.connections, m.rampedConnections(now))
}

// chooseDials picks the sites to dial: those in use, and random others while connections are few. When there are enough
// connections, a probe still picks one random site, which heals a partition of a large federation.
func (m *Mesh) chooseDials(now time.Time, probe bool) []*site {
	m.mu.Lock()
	defer m.mu.Unlock()
	var inUse, others []*site
	connected, dialling := 0, 0
	for _, s := range m.sites {
		switch {
		case len(s.links) > 0:
			connected++
		case s.dialling:
			dialling++
		case now.Before(s.due) || s.revoked != nil:
		case s.protected && !m.out:
			inUse = append(inUse, s)
		default:
			others = append(others, s)
		}
	}
	wanted := max(m.connectionsWanted(now, connected)-connected-dialling, 0)
	if probe {
		wanted++
	}
	rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	chosen := slices.Concat(inUse, others[:min(wanted, len(others))])
	chosen = chosen[:min(len(chosen), max(maxDials-dialling, 0))]
	for _, s := range chosen {
		s.dialling = true
	}
	return chosen
}

func (m *Mesh) redialSite(s *site) {
	m.mu.Lock()
	member := s.member
	gap := clock.Backoff{First: lookupGap, Max: maxLookupGap}.After(s.failures/2 + 1) // it doubles with every second failure
	m.mu.Unlock()

	err := m.connect(m.ctx, member.ID, gap)

	m.mu.Lock()
	s.dialling = false
	if err != nil {
		s.failed(time.Now())
	}
	first := s.failures == 1
	m.mu.Unlock()
	if err == nil {
		// Only success hurries the loop, so dead sites cost at most maxDials a tick.
		m.redial.Wake()
	} else if first {
		m.log.Debug("cannot reach a site", "site", member.Name, "error", err)
	}
}
