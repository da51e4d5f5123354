package service

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"forage/api"
	"forage/internal/peer/audit"
	"forage/internal/words"
	"forage/scheduling"
)

const maxBans, maxBannedUserBytes = 10_000, 256

// Bans lists those in force.
func (g *Guests) Bans(ctx context.Context, c Caller) ([]api.Ban, error) {
	if err := c.Require(Admin); err != nil {
		return nil, err
	}
	bans, err := g.engine.Bans(ctx)
	described := []api.Ban{}
	for _, ban := range bans {
		described = append(described, g.describeBan(ban))
	}
	return described, err
}

func (g *Guests) describeBan(ban scheduling.Ban) api.Ban {
	who := g.federation.Name(ban.Home)
	if ban.Owner != "" {
		who = words.UserAt(ban.Owner, who)
	}
	return api.Ban{Who: who, SiteID: string(ban.Home), Reason: ban.Reason, Since: time.Unix(ban.At, 0), By: ban.By}
}

// splitWho reads SITE or USER@SITE.
func splitWho(who string) (user, site string, err error) {
	user, site, hasUser := words.SplitUser(who)
	if site == "" || hasUser && user == "" || len(user) > maxBannedUserBytes || strings.Contains(user, "*") {
		err = Refuse(api.CodeBadRequest, "%.100q is neither SITE nor USER@SITE; for all of a site's users, give the site alone", who)
	}
	return user, site, err
}

// Ban refuses the tasks of a site or of a user@site, and evicts those that run. It replaces the reason of an earlier ban.
func (g *Guests) Ban(ctx context.Context, c Caller, who, reason string) (banned api.Banned, err error) {
	user, site, err := splitWho(who)
	if err := cmp.Or(c.Require(Admin), err, checkReason(reason)); err != nil {
		return banned, err
	}
	home, err := g.findMember(site)
	if err != nil {
		return banned, err
	} else if home == g.id {
		return banned, Refuse(api.CodeBadRequest, "a ban is for other sites; stop this site's own jobs with `forage cancel`")
	}
	guests, err := g.engine.Guests(ctx)
	if err != nil {
		return banned, err
	}
	ban := scheduling.Ban{Home: home, Owner: user, Reason: reason, At: time.Now().Unix(), By: c.user}
	if err := g.engine.ChangeSanctions(ctx, func(s *scheduling.Sanctions) error {
		s.Bans = slices.DeleteFunc(s.Bans, func(old scheduling.Ban) bool { return old.Home == home && old.Owner == user })
		if len(s.Bans) >= maxBans {
			return Refuse(api.CodeBadRequest, "the site has %d bans, which is the most; ban whole sites, or lift some", maxBans)
		}
		s.Bans = append(s.Bans, ban)
		return nil
	}); err != nil {
		return banned, err
	}
	g.recordBan(audit.Banned, ban, c)
	banned.Ban = g.describeBan(ban)
	for _, guest := range guests {
		if guest.Home == home && (user == "" || guest.Shape.Owner == user) {
			banned.Evicted++
		}
	}
	return banned, nil
}

// Unban lifts a ban, and returns those that remain. The site need no longer be a member.
func (g *Guests) Unban(ctx context.Context, c Caller, who string) ([]api.Ban, error) {
	user, site, err := splitWho(who)
	if err := cmp.Or(c.Require(Admin), err); err != nil {
		return nil, err
	}
	var lifted scheduling.Ban
	if err := g.engine.ChangeSanctions(ctx, func(s *scheduling.Sanctions) error {
		i := slices.IndexFunc(s.Bans, func(ban scheduling.Ban) bool {
			return ban.Owner == user && (string(ban.Home) == site || g.federation.Name(ban.Home) == site)
		})
		if i < 0 {
			return Refuse(api.CodeBadRequest, "%.100q is not banned; `forage bans` lists those that are", who)
		}
		lifted, lifted.Reason = s.Bans[i], ""
		s.Bans = slices.Delete(s.Bans, i, i+1)
		return nil
	}); err != nil {
		return nil, err
	}
	g.recordBan(audit.Unbanned, lifted, c)
	return g.Bans(ctx, c)
}

func (g *Guests) recordBan(event audit.Event, ban scheduling.Ban, c Caller) {
	line := audit.Line{Event: event, Site: g.federation.Name(ban.Home), SiteID: string(ban.Home), By: c.user, Reason: &ban.Reason}
	if ban.Owner != "" {
		line.User = words.UserAt(ban.Owner, line.Site)
	}
	g.audit.Record(line)
}
