package lookalike

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"forage/api"
	"forage/internal/client/jobfile/draft"
	"forage/internal/hostlist"
	"forage/job"
)

// place applies the options that say where a job may run, and after which others.
func (r *request) place(ctx context.Context, j *draft.Job) error {
	if p := r.left["partition"]; p.Value != "" && !slices.Contains(strings.Split(p.Value, ","), partition) {
		r.plan.AddRoute(j, p.At, "--partition", job.Route{Partition: p.Value})
	}
	if c := r.left["constraint"]; c.Value != "" {
		condition, err := featureCondition(c.Value)
		if err != nil {
			return c.At.Wrap(err)
		}
		j.Require = draft.All(j.Require, condition)
	}
	if r.has("singleton") {
		if err := r.awaitNamesakes(ctx, j); err != nil {
			return err
		}
	}
	return r.chooseSites(ctx, j)
}

var (
	featureList = draft.Pattern(`^\(*[\w.+-]+\)*([&|,]\(*[\w.+-]+\)*)*$`)
	featureName = draft.Pattern(`[\w.+-]+`)
)

// featureCondition turns a constraint like "intel&(ib|opa)" into a requirement.
func featureCondition(constraint string) (string, error) {
	if !featureList().MatchString(constraint) {
		return "", fmt.Errorf("--constraint=%.80s cannot be honoured; name features, joined by & and | and grouped by ( )", constraint)
	}
	joined := strings.NewReplacer("&", " && ", ",", " && ", "|", " || ").Replace(constraint)
	return featureName().ReplaceAllStringFunc(joined, func(name string) string { return strconv.Quote(name) + " in features" }), nil
}

// awaitNamesakes makes a job wait for the owner's other jobs of its name.
func (r *request) awaitNamesakes(ctx context.Context, j *draft.Job) error {
	peer, err := ask(ctx, r.Site, r.Client.Peer)
	if err != nil {
		return err
	}
	records, _, err := r.records(ctx, api.LedgerFilter{Owners: []string{peer.User}, Names: []string{j.Name}})
	for _, other := range records {
		if !slices.Contains(j.AfterAny, other.job.ID) {
			j.AfterAny = append(j.AfterAny, other.job.ID)
		}
	}
	return err
}

// chooseSites applies --nodelist, --exclude and --clusters. The nodes that they can name are the sites.
func (r *request) chooseSites(ctx context.Context, j *draft.Job) error {
	clusters := cmp.Or(r.left["clusters"].Value, r.left["cluster"].Value)
	if draft.OneOf(clusters, "all "+partition) {
		clusters = ""
	}
	wanted, unwanted := cmp.Or(r.left["nodelist"].Value, clusters), r.left["exclude"].Value
	if wanted+unwanted == "" {
		return nil
	}
	sites, err := r.sites(ctx)
	if err != nil {
		return err
	}
	isSite := func(name string) bool {
		return slices.ContainsFunc(sites, func(s api.Site) bool { return s.Name == name })
	}
	if j.Sites, err = hostlist.Expand(wanted); err != nil {
		return err
	} else if i := slices.IndexFunc(j.Sites, func(name string) bool { return !isSite(name) }); i >= 0 {
		return fmt.Errorf("no site is called %.40q, and Forage cannot be asked for a single node or cluster; `sinfo` lists the sites",
			j.Sites[i])
	}
	excluded, err := hostlist.Expand(unwanted)
	if err == nil && slices.ContainsFunc(excluded, func(name string) bool { return !isSite(name) }) && r.hasCluster(ctx) {
		return fmt.Errorf("--exclude=%.80s cannot be honoured in this site's cluster; exclude whole sites, which `sinfo` lists",
			unwanted)
	}
	for _, name := range excluded {
		if isSite(name) {
			j.Require = draft.All(j.Require, "site != "+strconv.Quote(name))
		}
	}
	return err
}
