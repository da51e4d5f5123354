package api

import (
	"context"
	"net/http"

	"forage/job"
)

// Nodes is what the site itself has to run tasks on.
type Nodes struct {
	Kinds []OwnKind `json:"kinds"`
	// Notes say where the batch system differs from the config. After a detection they say what has changed.
	Notes []string `json:"notes"`
}

// OwnKind is one of the site's own kinds of node. The resources are those of each node.
type OwnKind struct {
	Name string `json:"name"`
	job.Resources
	Nodes int `json:"nodes"`
	// Hosts lists the nodes of a batch system, like "c[1-16]". It is empty for a machine that has a standing worker.
	Hosts string `json:"hosts,omitempty"`
	// FreeCores are idle on all of the nodes together.
	FreeCores int    `json:"free_cores"`
	GPUModel  string `json:"gpu_model,omitempty"`
	// GPUMemory is that of each GPU, if it is known.
	GPUMemory int64    `json:"gpu_memory_bytes,omitempty"`
	Features  []string `json:"features,omitempty"`
	// Routes lead to a batch system's nodes, in the order in which they are tried.
	Routes []Route `json:"routes"`
}

// Route is one way to ask the batch system for a kind of node.
type Route struct {
	job.Route
	// Guests says that the route is for other sites' tasks. Otherwise it is for the site's own users.
	Guests         bool    `json:"guests"`
	MaxTimeSeconds float64 `json:"max_time_seconds"` // 0 for no limit
	// WholeNodes says that each batch job is allocated all of its nodes.
	WholeNodes bool `json:"whole_nodes"`
	// MinNodes, if set, is the fewest nodes that a job must have.
	MinNodes int `json:"min_nodes,omitempty"`
}

// Nodes lists the site's own kinds of node.
func (c *Client) Nodes(ctx context.Context) (Nodes, error) { return get[Nodes](ctx, c, "/nodes", nil) }

// DetectNodes has the peer read its batch system again, write the kinds of node into config.toml, and use them.
func (c *Client) DetectNodes(ctx context.Context) (Nodes, error) {
	return call[Nodes](ctx, c, http.MethodPost, "/nodes/detect", nil, nil)
}

// Machine is one that may join the site with a token.
type Machine struct {
	Name string `json:"name"`
	// Fleet is empty for a machine that has a token of its own.
	Fleet string `json:"fleet"`
	// Kind is empty while it is offline.
	Kind string `json:"kind"`
	// State is "lending", "in use" by its owner, or "offline".
	State string `json:"state"`
}

// Machines lists those that may join the site, by fleet and name.
func (c *Client) Machines(ctx context.Context) ([]Machine, error) {
	return get[[]Machine](ctx, c, "/machines", nil)
}
