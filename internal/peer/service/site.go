package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"forage/api"
	"forage/internal/files"
	"forage/internal/peer/describe"
	"forage/internal/peer/engine"
	"forage/internal/peer/store"
)

// Site shows the site and its federation (this file, nodes.go and usage.go), and lets the admin steer it (admin.go).
type Site struct {
	*thisSite
	find         *finder
	federationID string
	store        *store.Store
	cache        *files.Cache
	engine       *engine.Engine
	reloader     Reloader
	monitor      Monitor
	cluster      Cluster
	roster       Roster
	nodes        Nodes
	// detecting keeps two detections from writing the config at once.
	detecting sync.Mutex
}

// Peer describes this site, and says who the caller is taken for.
func (s *Site) Peer(ctx context.Context, c Caller) (api.Peer, error) {
	notLending, err := s.engine.NotLending(ctx)
	return s.describePeer(ctx, c, notLending), err
}

func (s *Site) describePeer(ctx context.Context, c Caller, notLending string) api.Peer {
	_, cacheLimit := s.cache.Usage()
	return api.Peer{
		Name: s.name, ID: string(s.id), Federation: s.federationID, User: c.user, Admin: c.admin,
		Warning: cmp.Or(s.find.shortfall(ctx, c.user), s.find.expiryWarning(ctx, c.user)), DefaultHome: s.settings.Current().Jobs.Home,
		NotMember: s.notMember(), NotLending: notLending, CacheLimit: cacheLimit,
	}
}

// Members lists the sites of the federation by name. A condition in CEL, if given, chooses among them.
func (s *Site) Members(ctx context.Context, c Caller, condition string) ([]api.Site, error) {
	members, err := s.engine.Members(ctx, condition, c.user)
	if _, bad := errors.AsType[*engine.ConditionError](err); bad {
		return nil, Refuse(api.CodeBadRequest, "bad --where: %v", err)
	}
	sites := make([]api.Site, len(members))
	for i := range members {
		sites[i] = describe.Site(&members[i])
		sites[i].NotApproved = s.roster.Unapproved(members[i].Site)
		if members[i].Self {
			sites[i].Name, sites[i].NotMember = s.federation.Name(s.id), s.notMember()
		}
	}
	slices.SortFunc(sites, func(a, b api.Site) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return sites, err
}

// Status gives the site's problems, and the work that it has in hand.
func (s *Site) Status(ctx context.Context, c Caller) (api.Status, error) {
	if err := c.Require(User); err != nil {
		return api.Status{}, err
	}
	return s.monitor.Status(ctx)
}

// CheckHealth refuses, with all of the site's problems, unless the site is healthy.
func (s *Site) CheckHealth(ctx context.Context, c Caller) error {
	if err := c.Require(User); err != nil {
		return err
	}
	if problems := s.monitor.Problems(ctx); len(problems) > 0 {
		return Refuse(api.CodeUnhealthy, "%s", strings.Join(problems, "; "))
	}
	return nil
}
