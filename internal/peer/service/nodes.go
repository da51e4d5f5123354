package service

import (
	"context"
	"slices"
	"strings"

	"forage/api"
	"forage/internal/peer/describe"
	"forage/internal/site/setup"
	"forage/lrms"
)

// Cluster is the site's batch system. At a site without one, its methods return nothing.
type Cluster interface {
	// BatchKinds has what was idle at the last survey.
	BatchKinds() []lrms.Kind
	// Drift says where the batch system differs from the config.
	Drift() []string
}

// Nodes lists the site's own kinds of node.
func (s *Site) Nodes(ctx context.Context, c Caller) (api.Nodes, error) {
	if err := c.Require(User); err != nil {
		return api.Nodes{}, err
	}
	status, err := s.engine.Status(ctx)
	if err != nil {
		return api.Nodes{}, err
	}
	kinds := describe.OwnKinds(status.Self.Summary, s.cluster.BatchKinds())
	return api.Nodes{Kinds: kinds, Notes: append([]string{}, s.cluster.Drift()...)}, nil
}

// DetectNodes reads the batch system again, writes its kinds of node into config.toml, and reloads that.
func (s *Site) DetectNodes(ctx context.Context, c Caller) (api.Nodes, error) {
	if err := c.Require(Admin); err != nil {
		return api.Nodes{}, err
	}
	s.detecting.Lock()
	defer s.detecting.Unlock()
	notes, err := setup.DetectNodes(ctx, s.settings.Dir)
	if err != nil {
		return api.Nodes{}, Refuse(api.CodeNotReloaded, "%v", err)
	}
	reloaded, err := s.Reload(ctx, c)
	if err != nil {
		return api.Nodes{}, err
	}
	nodes, err := s.Nodes(ctx, c)
	// The reload warns of the same differences from the cluster as the detection does, and the admin needs them only once.
	drift := strings.Join(nodes.Notes, "; ")
	warnings := slices.DeleteFunc(reloaded.Warnings, func(w string) bool { return w == drift })
	nodes.Notes = append(append([]string{}, notes...), warnings...)
	return nodes, err
}

// Machines lists those that may join the site. Only the admin may, since the list shows who is at their desk.
func (s *Site) Machines(c Caller) ([]api.Machine, error) {
	if err := c.Require(Admin); err != nil {
		return nil, err
	}
	return s.nodes.Machines()
}
