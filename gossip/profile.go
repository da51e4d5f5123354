package gossip

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"

	"forage/identity"
	"forage/internal/expr"
	"forage/internal/version"
	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

const (
	profilesProtocol protocol.ID = "/forage/profiles/1"
	maxProfileBytes              = 512 << 10
)

// errNoProfile does not mean that the record is bad. The neighbour that forwarded it has gone, or already holds a
// newer profile.
var errNoProfile = errors.New("the summary's profile could not be fetched")

// profile is the part of a summary that rarely changes. Records name it by hash, so the record's
// signature covers it.
type profile struct {
	member       identity.Member
	kinds        []scheduling.Kind
	capabilities job.Capabilities
	version      string
	hash         hash
	// encoded is the profile as its site wrote it. These bytes are relayed, and are never encoded anew, so a peer
	// relays fields that it does not know and the hash still matches.
	encoded []byte
}

type profileBody struct {
	Chain        identity.Chain    `cbor:"1,keyasint"`
	Kinds        []scheduling.Kind `cbor:"2,keyasint,omitempty"`
	Capabilities job.Capabilities  `cbor:"3,keyasint,omitempty"`
	Version      string            `cbor:"4,keyasint,omitempty"`
}

func (p *profile) site() scheduling.SiteID { return scheduling.SiteID(p.member.Site().String()) }

func (p *profile) summary(load scheduling.Load) *scheduling.Summary {
	return &scheduling.Summary{
		Site: p.site(), Name: p.member.Name, Kinds: p.kinds, Capabilities: p.capabilities, Version: p.version, Load: load,
	}
}

// offline is the load of a site that has not been heard from.
func offline(kinds int) scheduling.Load { return scheduling.Load{Free: make([]job.Resources, kinds)} }

var ownVersion = sync.OnceValue(version.String)

func (g *Gossip) ownProfile(summary *scheduling.Summary) (*profile, error) {
	body := profileBody{
		Chain: g.self.Chain, Kinds: packKinds(summary.Kinds), Capabilities: summary.Capabilities,
		Version: ownVersion(),
	}
	encoded := wire.Marshal(body)
	p := &profile{
		member: g.self.Member, kinds: summary.Kinds, capabilities: summary.Capabilities, hash: sha256.Sum256(encoded), encoded: encoded,
	}
	return p, checkProfile(summary.Kinds, summary.Capabilities, len(encoded))
}

// openProfile checks that encoded is the profile that a record names, and that it is a member's.
func (g *Gossip) openProfile(r *record, encoded []byte) (*profile, error) {
	if sha256.Sum256(encoded) != r.profile {
		return nil, errNoProfile
	}
	body, err := wire.Unmarshal[profileBody](encoded)
	if err != nil {
		return nil, err
	}
	if err := checkProfile(body.Kinds, body.Capabilities, len(encoded)); err != nil {
		return nil, err
	}
	member, err := g.options.Admit(body.Chain)
	if err != nil {
		return nil, fmt.Errorf("the summary's site is not a member: %w", err)
	}
	if !isPlain(body.Version, maxNameBytes) {
		return nil, errors.New("its version is too long, or has control characters")
	}
	return &profile{
		member: member, kinds: unpackKinds(body.Kinds), capabilities: body.Capabilities, version: body.Version,
		hash: r.profile, encoded: encoded,
	}, nil
}

// packKinds makes a long list travel only once, since every kind of node repeats the site's modules. If an earlier
// kind has the same list, the list is left out, and the value's Number gives that kind's position, counted from 1.
func packKinds(kinds []scheduling.Kind) []scheduling.Kind {
	const long = 16
	packed := slices.Clone(kinds)
	for i, kind := range kinds {
		packed[i].Attributes = maps.Clone(kind.Attributes)
		for name, value := range kind.Attributes {
			sameList := func(earlier scheduling.Kind) bool { return slices.Equal(earlier.Attributes[name].List, value.List) }
			first := slices.IndexFunc(kinds[:i], sameList)
			if len(value.List) >= long && first >= 0 {
				packed[i].Attributes[name] = expr.Value{Type: value.Type, Number: float64(first + 1)}
			}
		}
	}
	return packed
}

// unpackKinds undoes packKinds in place, for kinds that have been checked. The kinds then share their lists.
func unpackKinds(kinds []scheduling.Kind) []scheduling.Kind {
	for i, kind := range kinds {
		for name, value := range kind.Attributes {
			if value.Type == expr.List(nil).Type && value.Number >= 1 && value.Number <= float64(i) {
				kind.Attributes[name] = kinds[int(value.Number)-1].Attributes[name]
			}
		}
	}
	return kinds
}

// resolve pairs verified records with their profiles, fetching those that are unknown from the
// neighbour that sent the records. It calls done once for each, with a profile that fits or an error.
func (g *Gossip) resolve(ctx context.Context, from peer.ID, records []*record, done func(*record, *profile, error)) {
	finish := func(r *record, p *profile, err error) {
		if err == nil {
			err = r.fits(p)
		}
		done(r, p, err)
	}
	var unknown []*record
	var sites []string
	for _, r := range records {
		if p := g.table.profile(r.site); p != nil && p.hash == r.profile {
			finish(r, p, nil)
		} else {
			unknown, sites = append(unknown, r), append(sites, string(r.site))
		}
	}
	if len(unknown) == 0 {
		return
	}
	err := g.ask(ctx, from, profilesProtocol, func(stream network.Stream) error {
		if err := wire.Write(stream, sites); err != nil {
			return err
		}
		for reader := bufio.NewReader(stream); len(unknown) > 0; unknown = unknown[1:] {
			encoded, err := wire.Read[[]byte](reader, maxProfileBytes+frameOverhead)
			if err != nil {
				return err
			}
			p, err := g.openProfile(unknown[0], encoded)
			finish(unknown[0], p, err)
		}
		return nil
	})
	for _, r := range unknown {
		done(r, nil, errors.Join(errNoProfile, err))
	}
}

// answerProfiles sends one frame for each site asked for, empty if the site is unknown.
func (g *Gossip) answerProfiles(stream network.Stream) error {
	sites, err := readList[string](stream, maxIDBytes)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(stream)
	for _, site := range sites {
		var encoded []byte
		if p := g.table.profile(peer.ID(site)); p != nil {
			encoded = p.encoded
		}
		if err := wire.Write(buffered, encoded); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// remembered is what a peer stores of another site. It keeps a record with the profile for two reasons: the
// record's signature vouches for the profile, and no older record may be accepted after a restart.
type remembered struct {
	Record  []byte `cbor:"1,keyasint"`
	Profile []byte `cbor:"2,keyasint"`
}

func remember(r *record, p *profile) []byte {
	return wire.Marshal(remembered{Record: r.encoded, Profile: p.encoded})
}

func (g *Gossip) openRemembered(encoded []byte) (*record, *profile, error) {
	stored, err := wire.Unmarshal[remembered](encoded)
	if err != nil {
		return nil, nil, err
	}
	r, err := decodeRecord(stored.Record)
	if err != nil {
		return nil, nil, err
	}
	if err := r.verify(g.self.Federation); err != nil {
		return nil, nil, err
	}
	p, err := g.openProfile(r, stored.Profile)
	if err != nil {
		return nil, nil, err
	}
	return r, p, r.fits(p)
}
