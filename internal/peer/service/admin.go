package service

import (
	"cmp"
	"context"
	"errors"

	"forage/api"
	"forage/identity"
	"forage/internal/net/mesh"
	"forage/internal/peer/audit"
	"forage/internal/peer/engine"
	"forage/scheduling"
)

// Reload has the peer read its config again. If it refuses, then nothing has changed.
func (s *Site) Reload(ctx context.Context, c Caller) (api.Reloaded, error) {
	if err := c.Require(Admin); err != nil {
		return api.Reloaded{}, err
	}
	warnings, err := s.reloader.Reload(ctx)
	if errors.Is(err, engine.ErrStopped) {
		return api.Reloaded{}, err
	} else if err != nil {
		return api.Reloaded{}, Refuse(api.CodeNotReloaded, "%v; the peer keeps its old settings", err)
	}
	return api.Reloaded{Warnings: append([]string{}, warnings...)}, nil
}

// Drain has the site start no more tasks of other sites, until Resume.
func (s *Site) Drain(ctx context.Context, c Caller, how api.Drain) (api.Peer, error) {
	return s.setDrain(ctx, c, scheduling.Drain{On: true, Own: how.All, Evict: how.Evict, Reason: how.Reason})
}

// Resume ends a drain.
func (s *Site) Resume(ctx context.Context, c Caller) (api.Peer, error) {
	return s.setDrain(ctx, c, scheduling.Drain{})
}

func (s *Site) setDrain(ctx context.Context, c Caller, order scheduling.Drain) (api.Peer, error) {
	if err := cmp.Or(c.Require(Admin), checkReason(order.Reason)); err != nil {
		return api.Peer{}, err
	}
	notLending, err := s.engine.Drain(ctx, order)
	if err == nil && order.On {
		s.audit.Record(audit.Line{Event: audit.Drained, By: c.user, Reason: &order.Reason})
	} else if err == nil {
		s.audit.Record(audit.Line{Event: audit.Resumed, By: c.user})
	}
	return s.describePeer(ctx, c, notLending), err
}

// Examine runs the doctor's checks.
func (s *Site) Examine(ctx context.Context, c Caller) (api.Examination, error) {
	if err := c.Require(Admin); err != nil {
		return api.Examination{}, err
	}
	return s.monitor.Examine(ctx), nil
}

// Invitees says what becomes of the sites that a departing site has invited. At most one field may be set.
type Invitees struct {
	// Keep names those that stay members.
	Keep              []string
	KeepAll, KeepNone bool
}

// Revoke ends the membership of another site, which is given by name or ID.
func (s *Site) Revoke(ctx context.Context, c Caller, site string, invitees Invitees) (api.Departure, error) {
	if site == "" || site == string(s.id) || site == s.federation.Name(s.id) {
		return api.Departure{}, Refuse(api.CodeBadRequest, "name another site to revoke; this one goes with `forage leave`")
	}
	return s.depart(ctx, c, site, invitees)
}

// Leave ends this site's own membership.
func (s *Site) Leave(ctx context.Context, c Caller, invitees Invitees) (api.Departure, error) {
	return s.depart(ctx, c, "", invitees)
}

func (s *Site) depart(ctx context.Context, c Caller, site string, invitees Invitees) (api.Departure, error) {
	if err := c.Require(Admin); err != nil {
		return api.Departure{}, err
	}
	if invitees.KeepAll && invitees.KeepNone || len(invitees.Keep) > 0 && (invitees.KeepAll || invitees.KeepNone) {
		return api.Departure{}, Refuse(api.CodeBadRequest, "give only one of --keep, --keep-all and --keep-none")
	}
	order := mesh.Order{Site: site, Keep: invitees.Keep, KeepAll: invitees.KeepAll, KeepNone: invitees.KeepNone}
	// The revocation must reach all members, even if the caller stops waiting.
	outcome, err := s.federation.Revoke(context.WithoutCancel(ctx), order)
	if err != nil {
		return api.Departure{}, Refuse(api.CodeNotRevoked, "%v", err)
	}
	if len(outcome.Undecided) == 0 {
		s.audit.Record(audit.Line{Event: audit.Revoked, Site: outcome.Site.Name, SiteID: outcome.Site.Site().String(), By: c.user})
	}
	return api.Departure{
		Member: describeMembers(outcome.Site)[0], Told: outcome.Told, Undecided: describeMembers(outcome.Undecided...),
		Kept: describeMembers(outcome.Kept...), Removed: describeMembers(outcome.Removed...),
	}, nil
}

func describeMembers(members ...identity.Member) []api.Member {
	described := make([]api.Member, len(members))
	for i, member := range members {
		described[i] = api.Member{Name: member.Name, ID: member.Site().String()}
	}
	return described
}
